"""The `requirements` section: what a candidate must meet to ship."""

from typing import Literal

from pydantic import PositiveFloat, field_validator

from edgeproof.study.section import Fraction, Section

COLLAPSE_BELOW = 0.9
"""Whatever a study requires, a precision that keeps less than this share of FP32's top-1 has collapsed."""
ON_ANSWERS = ("max_error", "min_answered", "max_unknown_accepted")
"""With any of these, a file gets a threshold below which it says "not sure"."""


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
    max_error: Fraction | None = None
    """The most that may be wrong among the images that the model answers. It says "not sure" to the rest."""
    min_answered: Fraction | None = None
    """The least share of the images that the model must answer."""
    max_unknown_accepted: Fraction | None = None
    """The largest share of the objects in `dataset.unknown` that may get an answer."""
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

    @field_validator("max_error", "max_unknown_accepted")
    @classmethod
    def _can_be_shown(cls, limit: float | None) -> float | None:
        if limit == 0:
            raise ValueError("No number of images can show a share of 0. Write a small one, such as 0.01.")
        return limit

    @property
    def limits_on_answers(self) -> dict[str, float]:
        return {name: limit for name in ON_ANSWERS if (limit := getattr(self, name)) is not None}
