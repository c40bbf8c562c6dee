"""The two things that make an accuracy vary: which test images we have, and the training seed."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from edgeproof.stats.classic import ALPHA, z_score

Array = NDArray[Any]

# Far in the tail, Student's t on two seeds allows for a true spread hundreds of times the one seen, and
# would fail to put 95% above 70%. We allow for 5 points or three times the one seen, whichever is more.
PLAUSIBLE_SEED_SD = 0.05
PLAUSIBLE_SD_RATIO = 3.0


class Sample:
    """Scores of shape (seeds, images), reduced once to what every comparison needs."""

    def __init__(self, scores: Array, weights: Array | None = None) -> None:
        self.scores = scores
        self.n_seeds, self.n_images = scores.shape
        self.weights = np.full(self.n_images, 1 / self.n_images) if weights is None else weights

    @cached_property
    def by_image(self) -> Array:
        return np.asarray(self.scores.mean(axis=0, dtype=np.float64))

    @cached_property
    def by_seed(self) -> Array:
        return np.asarray(self.scores @ self.weights)

    @cached_property
    def mean(self) -> float:
        return float(self.by_seed.mean())

    @cached_property
    def sd(self) -> float | None:
        return float(self.by_seed.std(ddof=1)) if self.n_seeds > 1 else None

    @cached_property
    def scatter(self) -> float:
        """The variance of one seed's score that comes from seeds disagreeing image by image."""
        return float(self.scores.var(axis=0, ddof=1) @ self.weights**2)


@dataclass(frozen=True)
class Noise:
    """The variance of a mean score, or of a difference of two, by its source."""

    images: float
    seeds: float = 0.0
    overlap: float = 0.0
    """The part that both `images` and `seeds` hold, and that must count once."""
    ceiling: float = 0.0
    """The most that `seeds` could plausibly be."""
    df: float = math.inf
    n_seeds: int = 1

    @classmethod
    def of(cls, images: float, *samples: Sample) -> "Noise":
        """Add the seed noise of independently trained samples. One seed stands for its checkpoint alone."""
        varied = [(sample, sample.sd**2) for sample in samples if sample.sd is not None]
        if not varied:
            return cls(images)
        n_seeds = min(sample.n_seeds for sample, _ in varied)
        seeds = sum(variance / sample.n_seeds for sample, variance in varied)
        spread = sum((variance / sample.n_seeds) ** 2 / (sample.n_seeds - 1) for sample, variance in varied)
        overlap = sum(min(sample.scatter, variance) / sample.n_seeds for sample, variance in varied)
        ceiling = sum(
            max(PLAUSIBLE_SEED_SD**2, PLAUSIBLE_SD_RATIO**2 * variance) / sample.n_seeds
            for sample, variance in varied
        )
        df = seeds**2 / spread if spread else n_seeds - 1
        return cls(images, seeds, min(overlap, images), ceiling, df, n_seeds)

    def seed_term(self, z: float) -> float:
        """What the seeds add to the square of a margin, under a t quantile of their own."""
        return _student(z, self.df) ** 2 * self.seeds - z * z * self.overlap if self.seeds else 0.0

    def seed_limit(self, z: float) -> float:
        """The most that they could plausibly add."""
        return z * z * (self.ceiling - self.overlap)

    def cautious_margin(self, z: float) -> float:
        """Holds its error rate however few the seeds, and however far in the tail."""
        return math.sqrt(z * z * self.images + min(self.seed_term(z), self.seed_limit(z)))

    def margin(self, z: float) -> float:
        """Satterthwaite's margin, which finds more real leads, where there are seeds enough to trust it."""
        cautious = self.cautious_margin(z)
        if self.n_seeds < 3 or not self.seeds:
            return cautious
        images = self.images - self.overlap
        # False winners in the tail come from seeds that happened to agree, which also inflates the degrees
        # of freedom. So the stricter the test, the larger the share that we assume the seeds to have.
        seeds = self.seeds * max(1.0, z / z_score(ALPHA / 2)) ** 2
        df = self.df * ((images + seeds) / seeds) ** 2
        return min(cautious, _student(z, df) * math.sqrt(images + self.seeds))

    def projected(self, image_factor: float, more_seeds: int) -> "Noise":
        """The noise to expect from `image_factor` times the images and `more_seeds` further seeds."""
        if self.n_seeds == 1:
            return replace(self, images=self.images / image_factor)
        n_seeds = self.n_seeds + more_seeds
        shrink = self.n_seeds / n_seeds
        overlap = self.overlap * shrink / image_factor
        return Noise(
            images=(self.images - self.overlap) / image_factor + overlap,
            seeds=(self.seeds - self.overlap) * shrink + overlap,
            overlap=overlap,
            ceiling=self.ceiling * shrink,
            df=self.df * (n_seeds - 1) / (self.n_seeds - 1),
            n_seeds=n_seeds,
        )


def unit_sums(values: Array, units: Array | None) -> Array:
    """Totals over each unit: a group of test images, or an image with its copies."""
    return values if units is None else np.bincount(units, weights=values)


def variance_of_mean(values: Array, units: Array | None) -> float:
    """The variance that a bootstrap over units converges to, without its sampling error."""
    n_units = len(values) if units is None else np.count_nonzero(np.bincount(units))
    sums = unit_sums(values - values.mean(), units)
    return float(sums @ sums) / len(values) ** 2 * n_units / max(n_units - 1, 1)


def effective_count(weights: Array, units: Array | None) -> float:
    """How many independent, equally weighted images a weighted mean is worth."""
    sums = unit_sums(weights, units)
    return 1 / float(sums @ sums)


def effective_images(sample: Sample, units: Array | None) -> float:
    """How many independent images an accuracy is worth, from how much it varies between units.

    The answer lies between the number of units, where each is right or wrong as a whole, and the number of
    images, where belonging to a unit makes no difference.
    """
    most = effective_count(sample.weights, None)
    if units is None:
        return most
    least, share = effective_count(sample.weights, units), sample.mean
    totals = [unit_sums((row - row.dot(sample.weights)) * sample.weights, units) for row in sample.scores]
    seen = float(np.mean([total @ total for total in totals]))
    # Forty videos may happen to hold none of the few that fail in every frame. So, as Agresti and Coull do
    # for images, we add two units that are all wrong and two that are all right.
    unseen = 2 * (share**2 + (1 - share) ** 2) / least**2
    padded = (share * least + 2) / (least + 4)
    return min(most, max(least, padded * (1 - padded) / (seen + unseen)))


def _student(z: float, df: float) -> float:
    """The t quantile with the tail that the normal has beyond `z`."""
    return float(-special.stdtrit(df, special.ndtr(-z)))
