"""Estimates with one-sided bounds: of an accuracy, a rate of events, and a loss against another file."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from edgeproof.stats.classic import ALPHA, wilson, z_score
from edgeproof.stats.compare import Contrast
from edgeproof.stats.noise import Array, Noise, Sample, effective_count, effective_images, variance_of_mean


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
        classes = members_by_class(labels)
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


@dataclass(frozen=True)
class Rate:
    """A share with exact (Clopper-Pearson) bounds. Wilson's are too bold where a few errors decide."""

    value: float
    n_units: float
    n_parts: int | None = None  # where it is a share of parts

    @classmethod
    def of(cls, events: Array, units: Array | None = None) -> "Rate":
        """A share of the images, worth as many independent ones as their units allow."""
        return cls(float(events.mean()), Share.of(events[None], units).n_units)

    @classmethod
    def of_parts(cls, events: Array, units: Array | None = None) -> "Rate":
        """A share of the units. One with several images counts once, by the share of them with the event."""
        weights = part_weights(units, len(events))
        n_parts = round(weights.sum())
        return cls(min(1.0, float(events @ weights) / n_parts), n_parts, n_parts)

    def bounds(self, tail: float) -> tuple[float, float]:
        yes, no = self.value * self.n_units, (1 - self.value) * self.n_units
        low = float(special.betaincinv(yes, no + 1, tail)) if yes else 0.0
        return low, float(special.betaincinv(yes + 1, no, 1 - tail)) if no else 1.0

    def projected(self, image_factor: float, more_seeds: int) -> "Rate":
        return replace(self, n_units=self.n_units * image_factor)


def fewest_trials(limit: float, tail: float = ALPHA) -> int:
    """How many independent trials can show a rate to be within `limit`, if not one of them fails."""
    return math.ceil(math.log(tail) / math.log1p(-limit)) if limit < 1 else 1


@dataclass(frozen=True)
class LargestDrop:
    """The most recall that any class loses against another file."""

    changes: Sequence[Contrast]

    @classmethod
    def of(cls, now: Array, before: Array, labels: Array, units: Array | None) -> "LargestDrop":
        return cls(
            [
                Contrast.of(Sample(now[:, members]), Sample(before[:, members]), subset_units(units, members))
                for members in members_by_class(labels)
            ]
        )

    @property
    def value(self) -> float:
        return max(0.0, *(-change.difference for change in self.changes))

    def bounds(self, tail: float) -> tuple[float, float]:
        # As for the worst class: all must be within the limit, but a single unlucky one could seem beyond it.
        low = max(0.0, *(-change.bounds(tail / len(self.changes))[1] for change in self.changes))
        # A class has few images. Without a correction for continuity, this bound is too low 8% of the time.
        return low, max(0.0, *(1 / change.n_units - change.bounds(tail)[0] for change in self.changes))

    def projected(self, image_factor: float, more_seeds: int) -> "LargestDrop":
        return LargestDrop([change.projected(image_factor, more_seeds) for change in self.changes])


def members_by_class(labels: Array) -> list[Array]:
    """The positions of each class's images, for the classes that have any, in order."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def part_weights(units: Array | None, n_images: int) -> Array:
    """For each image, one over the number of images in its unit."""
    return np.ones(n_images) if units is None else 1 / np.bincount(units)[units]


def subset_units(units: Array | None, chosen: Array) -> Array | None:
    """The units of the chosen images, numbered from zero, or None if no two of them share a unit."""
    if units is None:
        return None
    distinct, renumbered = np.unique(units[chosen], return_inverse=True)
    return renumbered if len(distinct) < len(renumbered) else None
