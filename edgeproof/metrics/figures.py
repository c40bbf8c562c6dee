"""Measured figures, as a verdict stores them. Add fields with defaults, and remove none."""

import math
from typing import Literal

from pydantic import BaseModel

from edgeproof.metrics.metric import Estimate


class Figure(BaseModel):
    """A value and its 95% interval. Over several seeds it is their mean, and `sd` is their spread."""

    value: float
    low: float
    high: float
    sd: float | None = None

    @classmethod
    def of(cls, estimate: Estimate, tail: float = 0.025) -> "Figure":
        """Each bound is wrong with probability `tail`."""
        low, high = estimate.bounds(tail)
        return cls(value=estimate.value, low=low, high=high, sd=getattr(estimate, "sd", None))


class TimingSummary(BaseModel):
    """A batch of one with its copies, but for the throughput, which is at the best batch size."""

    p50_ms: float
    p99_ms: float
    p99_low_ms: float
    p99_upper_ms: float | None
    """None where there are too few timings to bound it."""
    preprocess_ms: float | None = None
    """The p99 of resizing and normalizing a frame. No other figure here includes it."""
    images_per_s: Figure
    best_batch_size: int = 1
    percentiles_ms: dict[str, float] = {}
    joules_per_image: float | None = None
    power_mode: str | None = None
    gpu_mhz: float | None = None
    flags: list[Literal["emulated", "noisy", "throttled"]] = []

    @property
    def p99_ceiling(self) -> float:
        return math.inf if self.p99_upper_ms is None else self.p99_upper_ms

    def with_preprocessing(self, included: bool) -> "TimingSummary":
        """With `preprocess_ms` added to each time, if the study includes it."""
        extra = (self.preprocess_ms or 0) * included
        times = {name: ms + extra for name, ms in self if name.startswith(("p50", "p99")) and ms is not None}
        spread = {name: ms + extra for name, ms in self.percentiles_ms.items()}
        return self.model_copy(update={**times, "percentiles_ms": spread})
