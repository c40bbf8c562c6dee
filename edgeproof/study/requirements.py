"""The `requirements` section: what a candidate must meet to ship."""

from typing import Literal

from pydantic import PositiveFloat

from edgeproof.study.section import Fraction, Section

COLLAPSE_BELOW = 0.9
"""Whatever a study requires, a precision that keeps less than this share of FP32's top-1 has collapsed."""


class Requirements(Section):
    top1: Fraction | None = None
    """The least top-1 accuracy, as a fraction."""
    top5: Fraction | None = None
    """The least top-5 accuracy. It is not judged with five classes or fewer."""
    macro_top1: Fraction | None = None
    """The least mean recall over the classes."""
    worst_class_recall: Fraction | None = None
    """The least recall of every class."""
    fp32_kept: Fraction | None = None
    """The least share of FP32's top-1 that FP16 and INT8 must keep, such as 0.99."""
    max_class_drop: Fraction | None = None
    """The most recall that a class may clearly lose against the baseline, such as 0.05."""
    p99_ms: PositiveFloat | None = None
    """The most for the 99th percentile of a batch of one, with the copies to and from the device."""
    include_preprocessing: bool = False
    """Count the resizing and normalizing of a frame in `p99_ms`."""
    images_per_s: PositiveFloat | None = None
    """The least throughput, at the best of the target's batch sizes."""
    size_mb: PositiveFloat | None = None
    """The most that the engine may take on disk, in millions of bytes."""
    judge: Literal["file", "recipe"] = "file"
    """Judge the one file that ships or, if you will retrain without checking, the mean over the seeds."""
