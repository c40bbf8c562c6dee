"""How fast and how large an engine is on its device."""

from __future__ import annotations

from typing import TYPE_CHECKING

from edgeproof.metrics.metric import Interval, Metric, Obstacle

if TYPE_CHECKING:
    from edgeproof.metrics.observations import Observations


def _latency(seen: Observations) -> Interval | Obstacle:
    if seen.timing is None:
        return "not_timed"
    if seen.includes_preprocessing and seen.timing.preprocess_ms is None:
        return "preprocessing_not_timed"
    timing = seen.timing.with_preprocessing(seen.includes_preprocessing)
    facts = {"preprocess_ms": timing.preprocess_ms, "includes_preprocessing": seen.includes_preprocessing}
    return Interval(timing.p99_ms, timing.p99_low_ms, timing.p99_ceiling, facts)


def _throughput(seen: Observations) -> Interval | Obstacle:
    rate = seen.timing.images_per_s if seen.timing else None
    return Interval(rate.value, rate.low, rate.high) if rate else "not_timed"


def _size(seen: Observations) -> Interval | Obstacle:
    return Interval(seen.size_mb, seen.size_mb, seen.size_mb) if seen.size_mb else "no_size"


LATENCY = Metric(
    "p99_ms",
    "p99 latency",
    "The most milliseconds from a frame to its answer, at the 99th percentile.",
    "speed",
    is_ceiling=True,
    unit="ms",
    measure=_latency,
)
THROUGHPUT = Metric(
    "images_per_s",
    "throughput",
    "The least throughput, at the best of the target's batch sizes.",
    "speed",
    unit="images/s",
    measure=_throughput,
)
SIZE = Metric(
    "size_mb",
    "size",
    "The most that the engine may take on disk, in millions of bytes.",
    "size",
    is_ceiling=True,
    unit="MB",
    measure=_size,
)
