"""A metric is one declaration. A requirement is a metric, a limit and perhaps a class."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:
    from edgeproof.metrics.observations import Observations
    from edgeproof.stats.noise import Array

Topic = Literal["inspection", "accuracy", "conversion", "answers", "speed", "size", "baseline"]
"""What a metric is about. That decides what it needs, what a search aims at, and the advice when it is unmet.

- inspection: the decisions to pass or reject. It needs `dataset.good` and a decision rule.
- accuracy: the classes that the file names.
- conversion: what a lower precision loses against FP32.
- answers: what the file does when it may say "not sure". It needs a decision rule.
- speed, size: the engine on its device.
- baseline: what the file loses against what ships today.
"""
Status = Literal["met", "missed", "not_established"]
Obstacle = Literal[
    "too_close",
    "one_seed_left",
    "no_fp32",
    "not_timed",
    "preprocessing_not_timed",
    "few_timings",
    "no_size",
    "no_threshold",
    "nothing_answered",
    "few_class_images",
    "no_images",
    "untested_class",
    "never_named",
    "folds_unfinished",
    "file_misses",
]
RETRY_HELPS: tuple[Obstacle, ...] = ("not_timed", "one_seed_left", "folds_unfinished")


class Estimate(Protocol):
    """A figure that can be bounded now, and as it would be with more images or seeds."""

    @property
    def value(self) -> float: ...

    def bounds(self, tail: float) -> tuple[float, float]:
        """A lower and an upper bound, each of which is wrong with probability `tail`."""

    def projected(self, image_factor: float, more_seeds: int) -> Estimate: ...


@dataclass(frozen=True)
class Interval:
    """A figure whose bounds came with it, such as a timing. More images or seeds would not move them."""

    value: float
    low: float
    high: float
    facts: Mapping[str, Any] = field(default_factory=dict)  # to be stored beside it

    def bounds(self, tail: float) -> tuple[float, float]:
        return self.low, self.high

    def projected(self, image_factor: float, more_seeds: int) -> Interval:
        return self


@dataclass(frozen=True)
class Metric:
    """Declare one in any file of `metrics/declared/`, with either `measure` or `tally`."""

    key: str  # in the study file, as a flag of `find`, and in SQL
    label: str  # in sentences and tables
    help: str  # in the form, and in `--help`
    topic: Topic
    is_ceiling: bool = False  # the limit is the most that is allowed, and not the least
    unit: str = ""  # empty for a fraction
    scope: Literal["study", "class", "both"] = "study"
    # None where the metric does not apply, and an obstacle where it applies but cannot be measured.
    measure: Callable[[Observations], Estimate | Obstacle | None] | None = None
    # For a share of the file's decisions, which gets exact bounds: the images that it is a share of, and
    # those that count. An inspection's rule is fitted to every such requirement.
    tally: Callable[[Observations], tuple[Array, Array]] | None = None
    if_none: Obstacle = "no_images"  # where the tally is of no image
    evidence: str = "test image"  # what more of would settle it
    n_evidence: Callable[[Observations], int] = len  # how many of those there are
    needs_unknown: bool = False  # pictures of objects of no class

    @property
    def is_about_outputs(self) -> bool:
        """Whether it is measured on one file's outputs alone, so that a better model would help."""
        return self.topic in ("inspection", "accuracy", "answers")

    @property
    def side(self) -> str:
        return "at most" if self.is_ceiling else "at least"

    @property
    def needs_rule(self) -> bool:
        return self.topic in ("inspection", "answers")


@dataclass(frozen=True)
class Requirement:
    metric: Metric
    limit: float
    class_name: str | None = None

    @property
    def label(self) -> str:
        return f"{self.metric.label} of {self.class_name}" if self.class_name else self.metric.label

    @property
    def as_json(self) -> tuple[str, float, str | None]:
        """For a stage's key."""
        return self.metric.key, self.limit, self.class_name

    def tally(self, seen: Observations) -> tuple[Array, Array]:
        assert self.metric.tally
        return self.metric.tally(replace(seen, subject=self.class_name))

    def measure(self, seen: Observations) -> Estimate | Obstacle | None:
        seen = replace(seen, subject=self.class_name)
        if self.metric.measure:
            return self.metric.measure(seen)
        if seen.answers is None:
            return "no_threshold"
        return seen.rate(*self.tally(seen)) or self.metric.if_none

    def status(self, low: float, high: float) -> Status:
        """Met means shown: even the worse bound is within the limit."""
        worst, best = (-high, -low) if self.metric.is_ceiling else (low, high)
        floor = -self.limit if self.metric.is_ceiling else self.limit
        # A sum of weights can end just short of 1, and a perfect score must not miss a floor of 1.
        return "met" if worst >= floor else "missed" if best < floor - 1e-9 else "not_established"

    def shortfall(self, value: float | None) -> float:
        """The logarithm of the factor by which the time, the size or the errors must fall, or else 0."""
        if value is None:
            return 1.0  # like a figure that is nearly three times off
        if self.metric.is_ceiling:
            factor = value / (self.limit or 0.001)
        elif self.metric.unit:
            factor = self.limit / value
        else:
            factor = (1.001 - value) / (1.001 - self.limit)  # a floor of 100% allows no errors to divide by
        return math.log(max(factor, 1.0))
