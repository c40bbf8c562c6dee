"""Bounds on one candidate's scores, and whether they clear a floor."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Protocol

import numpy as np

from edgeproof.stats.classic import ALPHA, wilson, z_score
from edgeproof.stats.noise import Array, Noise, Sample, effective_count, effective_images, variance_of_mean

Status = Literal["met", "missed", "not_established"]


class Estimate(Protocol):
    """A figure that can be bounded now, and as it would be with more images or seeds."""

    @property
    def value(self) -> float: ...

    def bounds(self, tail: float) -> tuple[float, float]:
        """A lower and an upper bound, each of which is wrong with probability `tail`."""

    def projected(self, image_factor: float, more_seeds: int) -> "Estimate": ...


@dataclass(frozen=True)
class Share:
    """An accuracy: Wilson's bounds for the images, widened by the noise of the seeds."""

    value: float
    sd: float | None
    n_units: float
    noise: Noise

    @classmethod
    def of(cls, right: Array, units: Array | None = None, weights: Array | None = None) -> "Share":
        sample = Sample(right, weights)
        value = min(1.0, sample.mean)
        n_units = effective_images(sample, units)
        return cls(value, sample.sd, n_units, Noise.of(value * (1 - value) / n_units, sample))

    def bounds(self, tail: float) -> tuple[float, float]:
        z = z_score(tail)
        low, high = wilson(self.value, self.n_units, z)
        seeds, spread = self.noise.seed_term(z), self.value * (1 - self.value)
        if seeds <= 0 or spread <= 0:
            return low, high
        # Near 100% the seeds are skewed as the images are: bad ones fall further than good ones rise. A
        # symmetric margin misses that, so the seeds' noise goes through Wilson too, as fewer images.
        wide_low, wide_high = wilson(self.value, 1 / (1 / self.n_units + seeds / (z * z * spread)), z)
        below, above = (
            math.sqrt((edge - self.value) ** 2 + self.noise.seed_limit(z)) for edge in (low, high)
        )
        return max(wide_low, self.value - below), min(wide_high, self.value + above)

    def projected(self, image_factor: float, more_seeds: int) -> "Share":
        noise = self.noise.projected(image_factor, more_seeds)
        return replace(self, n_units=self.n_units * image_factor, noise=noise)


def macro_share(right: Array, labels: Array, units: Array | None = None) -> Share:
    """The mean recall of the classes that have test images."""
    support = np.bincount(labels)
    return Share.of(right, units, 1 / (support[labels] * np.count_nonzero(support)))


@dataclass(frozen=True)
class WorstClass:
    """The lowest recall of any class."""

    recalls: Sequence[Share]
    n_classes: int

    @classmethod
    def of(cls, right: Array, labels: Array, units: Array | None = None) -> "WorstClass":
        order = np.argsort(labels, kind="stable")
        classes = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
        return cls(
            [Share.of(right[:, members], subset_units(units, members)) for members in classes], len(classes)
        )

    @property
    def value(self) -> float:
        return min(recall.value for recall in self.recalls)

    def bounds(self, tail: float) -> tuple[float, float]:
        # Every class must clear a floor, so the lower bound needs no correction for their number. One
        # unlucky class among many would be enough to miss it, so the upper bound does.
        low = min(recall.bounds(tail)[0] for recall in self.recalls)
        return low, min(recall.bounds(tail / self.n_classes)[1] for recall in self.recalls)

    def projected(self, image_factor: float, more_seeds: int) -> "WorstClass":
        return WorstClass(
            [recall.projected(image_factor, more_seeds) for recall in self._decisive], self.n_classes
        )

    @cached_property
    def _decisive(self) -> list[Share]:
        """The worst and the least sure. A search for a remedy need not project a thousand classes."""
        worst = heapq.nsmallest(10, self.recalls, key=lambda recall: recall.value)
        return worst + heapq.nsmallest(10, self.recalls, key=lambda recall: recall.bounds(ALPHA)[0])


@dataclass(frozen=True)
class Kept:
    """The share of a reference's accuracy that is kept, where row i of both comes from one checkpoint."""

    value: float
    reference: float
    n_units: float
    noise: Noise

    @classmethod
    def of(cls, right: Array, reference: Array, units: Array | None = None) -> "Kept":
        """The reference must get something right."""
        base = float(reference.mean())
        ratio = float(right.mean()) / base
        residual = Sample(right - ratio * reference)
        noise = Noise.of(variance_of_mean(residual.by_image, units), residual)
        return cls(ratio, base, effective_count(residual.weights, units), noise)

    def bounds(self, tail: float) -> tuple[float, float]:
        z = z_score(tail)
        margin = max(self.noise.cautious_margin(z), z * z / (self.n_units + z * z)) / self.reference
        return max(0.0, self.value - margin), self.value + margin

    def projected(self, image_factor: float, more_seeds: int) -> "Kept":
        noise = self.noise.projected(image_factor, more_seeds)
        return replace(self, n_units=self.n_units * image_factor, noise=noise)


def against_floor(low: float, high: float, floor: float) -> Status:
    # A sum of weights can end just short of 1, and a perfect score must not miss a floor of 1.
    return "met" if low >= floor else "missed" if high < floor - 1e-9 else "not_established"


def subset_units(units: Array | None, chosen: Array) -> Array | None:
    """The units of the chosen images, numbered from zero, or None if no two of them share a unit."""
    if units is None:
        return None
    distinct, renumbered = np.unique(units[chosen], return_inverse=True)
    return renumbered if len(distinct) < len(renumbered) else None
