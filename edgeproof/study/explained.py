"""What a run of `edgeproof explain` looks at, and the part of its findings that travels with the file."""

from pathlib import Path

from pydantic import BaseModel

from edgeproof.study.requirements import Requirements


class Explained(BaseModel):
    n_images: int  # at most; they are drawn at random
    n_stressed: int  # the first of those, which are scored under each condition
    on_validation: bool  # or else on the photographs at the run's `dataset.path`
    requirements: Requirements
    masks: Path | None = None
    # Of the run that made the file. They are empty for a bundle from another database.
    image_folder: Path | None = None
    manifests: dict[str, str] = {}  # by split
    units: str | None = None


class Range(BaseModel):
    """How much of one condition, such as blur, a file can stand."""

    name: str
    level: float | None
    """The harshest level up to which the limits hold. None if they fail at the mildest."""
    fails_at: float | None
    breaks_at: float | None = None
    """The first that fails by more than sampling noise."""
    is_weak: bool
    """It breaks before the last level."""
    fp32_level: float | None = None
    measure: str | None = None
    bound: float | None = None
    """At `level`, that measure of the pictures' appearance is this many times what it was."""
    text: str = ""

    def is_left(self, measure: str, ratio: float) -> bool:
        """Whether pictures are beyond it, if that measure of theirs is `ratio` times the test images'."""
        if measure != self.measure or self.bound is None:
            return False
        return ratio < self.bound if self.name in ("darker", "blurred") else ratio > self.bound
