"""Choosing when a model says "not sure": a temperature, a score and a threshold, from validation images."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import special

from edgeproof.stats.bounds import Share
from edgeproof.stats.classic import ALPHA, z_score
from edgeproof.stats.noise import Array

HOLDS = z_score(ALPHA)
MARGIN = z_score(0.01)
"""In standard errors. A threshold that only just held on validation would often stay open on the test."""
LEAST_ANSWERED = 0.1
"""Refusing nearly everything meets any limit on errors, and does not count as working."""
DRAWS, CLEAR_WINS = 200, 0.9

Fit = Literal["holds", "thin", "none"]
Limits = Mapping[str, float]
"""By the requirement's name: max_error, min_answered and max_unknown_accepted, as far as they are set."""


@dataclass(frozen=True)
class Rate:
    """A share with exact (Clopper-Pearson) bounds. Wilson's are too bold where a few errors decide."""

    value: float
    n_units: float

    @classmethod
    def of(cls, events: Array, units: Array | None = None) -> "Rate":
        share = Share.of(events[None], units)
        return cls(float(events.mean()), share.n_units)

    def bounds(self, tail: float) -> tuple[float, float]:
        yes, no = self.value * self.n_units, (1 - self.value) * self.n_units
        low = float(special.betaincinv(yes, no + 1, tail)) if yes else 0.0
        return low, float(special.betaincinv(yes + 1, no, 1 - tail)) if no else 1.0

    def projected(self, image_factor: float, more_seeds: int) -> "Rate":
        return replace(self, n_units=self.n_units * image_factor)


@dataclass(frozen=True)
class Sweep:
    """What every distinct threshold would do, from the strictest to the one that answers everything."""

    thresholds: Array
    shares: dict[str, Array]  # by the name of the requirement on each
    counts: dict[str, Array]  # the images that each share is of


class Ranked:
    """Known images and unknown objects in the order of one score."""

    def __init__(self, known: Array, wrong: Array, unknown: Array) -> None:
        scores = np.concatenate([known, unknown])
        self._order = np.argsort(-scores, kind="stable")
        self._known = self._order < len(known)
        self._wrong = np.concatenate([wrong, np.zeros(len(unknown), bool)])[self._order]
        ordered = scores[self._order]
        self._cuts = np.flatnonzero(np.diff(ordered, append=-np.inf) < 0)  # a tie is never divided
        # Half-way to the next score, so that rounding in the application changes no validation answer.
        self._thresholds = (ordered + np.append(ordered[1:], ordered[-1] - 1e-3))[self._cuts] / 2

    def sweep(self, weights: Array | None = None) -> Sweep:
        """`weights` says how often a resampling drew each known image, and then each unknown one."""
        drawn = np.ones(len(self._order)) if weights is None else weights[self._order]
        answered, errors, accepted = (
            np.cumsum(drawn * mask)[self._cuts] for mask in (self._known, self._wrong, ~self._known)
        )
        events = {"max_error": errors, "min_answered": answered, "max_unknown_accepted": accepted}
        counts = {
            "max_error": answered,
            "min_answered": np.full_like(answered, answered[-1]),
            "max_unknown_accepted": np.full_like(accepted, accepted[-1]),
        }
        shares = {name: events[name] / np.maximum(count, 1) for name, count in counts.items()}
        return Sweep(self._thresholds, shares, counts)


@dataclass(frozen=True)
class Choice:
    threshold: float
    fit: Fit
    """It holds with 95% confidence, or only by the figures themselves (thin), or no threshold does."""
    shares: dict[str, float]
    growth: dict[str, float]
    """For each limit that holds only thinly, how many times the images would give it the full margin."""


def choose_score(scores: Sequence[Ranked], limits: Limits, units: Array) -> int:
    """The first, unless another answers more within the limits in nine resamplings out of ten.

    On a few hundred images the best of several scores is mostly the luckiest.
    """
    ceilings = {name: limit for name, limit in limits.items() if name != "min_answered"}
    if len(scores) == 1 or not ceilings:
        return 0

    def most_answered(sweep: Sweep) -> float:
        within = np.all([sweep.shares[name] <= limit for name, limit in ceilings.items()], axis=0)
        return float(sweep.shares["min_answered"][within].max(initial=0))

    rng = np.random.default_rng(0)
    draws = (rng.poisson(1, units.max() + 1)[units] for _ in range(DRAWS))
    answered = np.array([[most_answered(one.sweep(weights)) for one in scores] for weights in draws])
    clear = (answered > answered[:, :1]).mean(axis=0) >= CLEAR_WINS
    return int(np.where(clear, answered.mean(axis=0), -1).argmax())


def choose_threshold(sweep: Sweep, limits: Limits, worth: Mapping[str, float]) -> Choice:
    """The one that answers most with the full margin on every limit, or else the one with most margin.

    `worth` is what one image counts for in each share: less than 1 where images come in groups.
    """
    answered = sweep.shares["min_answered"]
    useful = answered >= min(LEAST_ANSWERED, limits.get("min_answered", 1))
    margins = {name: _margin(sweep, name, limit, worth[name]) for name, limit in limits.items()}
    ceilings = [name for name in limits if name != "min_answered"]

    def best(names: Sequence[str]) -> tuple[int, float]:
        least = np.where(useful, np.min([margins[name] for name in names], axis=0), -np.inf)
        safe = np.flatnonzero(least >= min(MARGIN, least.max()))
        # Of those that answer as many, the strictest. With no ceiling, the strictest of all.
        at = int(safe[answered[safe].argmax()] if ceilings else safe[0])
        return at, float(least[at])

    at, margin = best(list(limits))
    fit: Fit = "holds" if margin >= HOLDS else "thin" if margin >= 0 else "none"
    if margin < -HOLDS and ceilings:
        at = best(ceilings)[0]  # The limits clearly conflict. A wrong answer costs more than none.
    growth = {
        name: (MARGIN / max(float(values[at]), 1e-3)) ** 2
        for name, values in margins.items()
        if fit == "thin" and values[at] < HOLDS
    }
    shares = {name: float(values[at]) for name, values in sweep.shares.items()}
    return Choice(float(sweep.thresholds[at]), fit, shares, growth)


def fewest_images(limit: float) -> int:
    """How many give the full margin on a ceiling, if not one of them counts against it."""
    return math.ceil(MARGIN**2 * (1 - limit) / max(limit, 1e-6))


def _margin(sweep: Sweep, name: str, limit: float, worth: float) -> Array:
    """How many standard errors lie between each threshold's share and the limit, on the good side."""
    gap = (limit - sweep.shares[name]) * (-1 if name == "min_answered" else 1)
    if limit == (0 if name == "min_answered" else 1):
        return np.full_like(gap, np.inf)
    return np.asarray(gap * np.sqrt(sweep.counts[name] * worth / max(limit * (1 - limit), 1e-6)))
