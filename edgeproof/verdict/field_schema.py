"""What `edgeproof score` finds, as it is stored and as `--json` prints it. Accuracies are fractions."""

from pydantic import BaseModel

from edgeproof.metrics.rule import Rates
from edgeproof.verdict.schema import Figure


class Profile(BaseModel):
    """What a file made of its test images, without the leaked ones. The field is held against this."""

    labels: list[str]
    predicted: list[str]
    confidence: list[float]
    groups: list[str]  # images with the same one count as one; an empty one stands alone
    appearance: dict[str, list[float]] = {}  # by measure


class Part(BaseModel):
    """The labelled photographs of one class, or with one value in a slice's column."""

    column: str  # "class", or the slice's
    name: str
    n_images: int
    top1: Figure
    test_top1: float | None
    """The class's own test score. For a slice, the whole test split's."""
    change: Figure | None
    clearly_worse: bool = False
    """Allowing for the number of parts that were looked at."""


class Shift(BaseModel):
    measure: str  # brightness and so on, confidence, or "share" of one predicted class
    name: str | None = None  # that class
    test: float
    field: float
    """Medians, or shares of the images."""
    distance: float
    """The largest gap between the distributions, as a share of the images. Below 0, the field is lower."""
    drifted: bool
    examples: list[str] = []
    """The paths of the photographs that have gone furthest that way."""


class Answer(BaseModel):
    path: str
    label: str | None
    predicted: str
    confidence: float


class FieldFindings(BaseModel):
    n_images: int
    n_labelled: int
    """Those whose label is a class that the file knows. `top1` is on these."""
    top1: float | None
    top1_low: float | None
    top1_high: float | None
    test_top1: float
    change: Figure | None
    clearly_worse: bool
    classes: list[Part]
    slices: list[Part]
    unknown_classes: dict[str, int]
    """The labels that the file has no output for, with their numbers of photographs."""
    drifted: bool
    shifts: list[Shift]
    to_label: list[Answer]
    mistakes: list[Answer]
    not_sure: Rates | None = None
    """What the file's threshold does here. Photographs of `unknown_classes` are its unknown objects."""
    test_not_sure: Rates | None = None

    @property
    def is_alarming(self) -> bool:
        parts = (*self.classes, *self.slices)
        return self.drifted or self.clearly_worse or any(part.clearly_worse for part in parts)


class FieldReport(FieldFindings):
    format: int = 1
    edgeproof_version: str
    run_id: int
    photographs: str  # the folder or the manifest
    folder: str  # where the paths start
    study: str
    file_run_id: int
    release: int | None
    candidate: str
    sha256: str
    runtime: str
    device: str | None
    headline: str
    reason: str
    notes: list[str]
    unreadable: dict[str, str]
