"""What a file loses against another: its own FP32 version, or what ships today."""

from __future__ import annotations

from typing import TYPE_CHECKING

from edgeproof.metrics.metric import Estimate, Interval, Metric, Obstacle

if TYPE_CHECKING:
    from edgeproof.metrics.observations import Observations


def _kept(seen: Observations) -> Estimate | Obstacle | None:
    from edgeproof.stats.bounds import Kept

    if seen.precision == "fp32":
        return None
    if seen.fp32 is None or not seen.fp32.other.any():
        return "no_fp32"
    return Kept.of(seen.fp32.own, seen.fp32.other, seen.fp32.units)


def _largest_drop(seen: Observations) -> Estimate | None:
    from edgeproof.stats.bounds import LargestDrop

    if (pair := seen.baseline) is None:
        return None
    if pair.is_same_file:
        return Interval(0, 0, 0)
    return LargestDrop.of(pair.own, pair.other, pair.labels, pair.units)


FP32_KEPT = Metric(
    "fp32_kept",
    "FP32 accuracy kept",
    "The least share of FP32's top-1 that FP16 and INT8 must keep, such as 0.99.",
    "conversion",
    measure=_kept,
)
CLASS_DROP = Metric(
    "max_class_drop",
    "largest drop of a class",
    "The most recall that any class may lose against the baseline, such as 0.1.",
    "baseline",
    is_ceiling=True,
    measure=_largest_drop,
)
