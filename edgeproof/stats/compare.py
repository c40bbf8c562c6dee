"""Is A more accurate than B, on the same test images?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from edgeproof.errors import InputError
from edgeproof.stats.classic import ALPHA, holm, mcnemar, mcnemar_bounds, z_score
from edgeproof.stats.noise import Array, Noise, Sample, effective_count, unit_sums, variance_of_mean

Outcome = Literal["better", "ahead", "equivalent", "worse", "inconclusive"]
LARGEST_Z = 8.0


@dataclass(frozen=True)
class Comparison:
    """A's accuracy minus B's, with its 95% interval.

    `outcome` is "better" (by at least `min_gain`), "ahead" (better, but not shown to be by that much),
    "equivalent" (within `min_gain` either way), "worse" or "inconclusive".
    """

    difference: float
    low: float
    high: float
    outcome: Outcome
    p_value: float


@dataclass(frozen=True)
class Contrast:
    """A difference in accuracy with its noise, to be judged at any level of confidence."""

    difference: float
    noise: Noise
    n_units: float
    discordant: tuple[float, float] | None = None
    """For two fixed checkpoints: the units that only A and only B get right, and then the test is exact."""

    @classmethod
    def of(cls, a: Sample, b: Sample, units: Array | None = None, *, paired: bool = False) -> "Contrast":
        """`paired` says that row i of both comes from one checkpoint. Equal seed numbers pair nothing."""
        # One draw of images for both models: separate draws would count the images' difficulty twice.
        gaps = a.by_image - b.by_image
        samples = [Sample(a.scores.astype(np.float32) - b.scores)] if paired else [a, b]
        noise = Noise.of(variance_of_mean(gaps, units), *samples)
        discordant = _discordant(gaps, units) if a.n_seeds == b.n_seeds == 1 else None
        return cls(float(gaps.mean()), noise, effective_count(a.weights, units), discordant)

    @classmethod
    def of_leads(
        cls, before: Sequence[Sample], after: Sequence[Sample], units: Array | None = None
    ) -> "Contrast":
        """How much the first of two models' lead over the second has grown."""
        gaps = (after[0].by_image - after[1].by_image) - (before[0].by_image - before[1].by_image)
        noise = Noise.of(variance_of_mean(gaps, units), *before, *after)
        return cls(float(gaps.mean()), noise, effective_count(before[0].weights, units))

    @property
    def value(self) -> float:
        return self.difference

    def bounds(self, tail: float) -> tuple[float, float]:
        margin = self._margin(z_score(tail))
        low, high = self.difference - margin, self.difference + margin
        if self.discordant and (excess := self.discordant[0] - self.discordant[1]):
            exact_low, exact_high = mcnemar_bounds(*self.discordant, tail)
            unit = self.difference / excess
            low, high = min(low, exact_low * unit), max(high, exact_high * unit)
        return max(low, -1.0), min(high, 1.0)

    def p_value(self) -> float:
        if self.discordant:
            return mcnemar(*self.discordant)
        size = abs(self.difference)
        z = LARGEST_Z
        if self._margin(z) > size:
            z = optimize.brentq(lambda z: self._margin(z) - size, 0, z, xtol=1e-6) if size > 1e-9 else 0.0
        return float(2 * special.ndtr(-z))

    def judge(self, min_gain: float = 0.0, *, p_value: float | None = None) -> Comparison:
        """`p_value` is the one corrected for a family of comparisons, if this belongs to one."""
        p_value = self.p_value() if p_value is None else p_value
        low, high = self.bounds(ALPHA / 2)
        near_low, near_high = self.bounds(ALPHA)
        outcome: Outcome = "inconclusive"
        if -min_gain < near_low and near_high < min_gain:
            outcome = "equivalent"
        elif p_value < ALPHA and high < 0:
            outcome = "worse"
        elif p_value < ALPHA and low > 0:
            outcome = "better" if near_low >= min_gain else "ahead"
        return Comparison(self.difference, low, high, outcome, p_value)

    def not_behind_by(self, margin: float) -> bool:
        return self.bounds(ALPHA)[0] > -margin

    def projected(self, image_factor: float, more_seeds: int) -> "Contrast":
        counts = self.discordant and (self.discordant[0] * image_factor, self.discordant[1] * image_factor)
        noise = self.noise.projected(image_factor, more_seeds)
        return Contrast(self.difference, noise, self.n_units * image_factor, counts)

    def _margin(self, z: float) -> float:
        # Two models that agree on every image may still differ on the next: Wilson's bound for no events.
        floor = z * z / (self.n_units + z * z)
        return max(self.noise.margin(z), floor) if z > 0 else 0.0


def compare(
    a: ArrayLike,
    b: ArrayLike,
    *,
    min_gain: float = 0.0,
    paired: bool = False,
    groups: ArrayLike | None = None,
) -> Comparison:
    """Compare two boolean arrays of shape (seeds, images), true where a prediction is right.

    Both must hold the same images in the same order; the numbers of seeds may differ. With one seed each, the
    answer is about those two checkpoints and not about their recipes. `paired` says that row i of both comes
    from one checkpoint, as FP32 and INT8 do. Images with the same value in `groups` count as one.
    """
    first, second = _sample("a", a), _sample("b", b)
    if first.n_images != second.n_images:
        raise InputError(
            f"a has {first.n_images} images and b has {second.n_images}. "
            "Pass arrays of shape (seeds, images), scored on the same images in the same order."
        )
    if paired and first.n_seeds != second.n_seeds:
        raise InputError(
            f"paired needs equal numbers of seeds: a has {first.n_seeds}, b has {second.n_seeds}."
        )
    if not 0 <= min_gain < 1:
        raise InputError(f"min_gain is a fraction, such as 0.005 for half a point, and cannot be {min_gain}.")
    units = None
    if groups is not None:
        if np.shape(groups) != (first.n_images,):
            raise InputError(f"groups needs one value for each of the {first.n_images} images.")
        units = np.unique(np.asarray(groups), return_inverse=True)[1]
    return Contrast.of(first, second, units, paired=paired).judge(min_gain)


def judge_family(contrasts: Sequence[Contrast], min_gain: float = 0.0) -> list[Comparison]:
    """Judge comparisons together, so that the chance of any false winner among them stays at 5%."""
    adjusted = holm([contrast.p_value() for contrast in contrasts])
    return [contrast.judge(min_gain, p_value=p) for contrast, p in zip(contrasts, adjusted, strict=True)]


def _discordant(gaps: Array, units: Array | None) -> tuple[float, float]:
    """Counts are divided by the design effect: doubling every image leaves them as they were."""
    only_a, only_b = int((gaps > 0).sum()), int((gaps < 0).sum())
    sums = unit_sums(gaps, units)
    effect = max(1.0, float(sums @ sums) / max(only_a + only_b, 1))
    return only_a / effect, only_b / effect


def _sample(name: str, values: ArrayLike) -> Sample:
    shape = "an array of shape (seeds, images), true where a prediction is right"
    try:
        scores = np.atleast_2d(np.asarray(values))
    except ValueError:
        raise InputError(f"The rows of {name} differ in length. Pass {shape}.") from None
    if scores.ndim != 2 or not math.prod(scores.shape):
        raise InputError(f"{name} has the shape {np.shape(values)}. Pass {shape}.")
    if scores.dtype != bool and not ((scores == 0) | (scores == 1)).all():
        raise InputError(f"{name} holds values other than true and false. Pass {shape}: predicted == label.")
    return Sample(scores.astype(bool, copy=False))
