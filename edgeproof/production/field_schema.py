"""What `edgeproof score` finds, as it is stored and as `--json` prints it. Accuracies are fractions."""

from typing import Literal

from pydantic import BaseModel

from edgeproof.metrics.figures import Figure
from edgeproof.metrics.rule import Rates
from edgeproof.stats.drift import TOLERANCE


class FieldRate(BaseModel):
    """One metric of the file's decisions, on the labelled photographs and on the test split."""

    metric: str
    label: str
    field: Figure
    test: float | None
    change: Figure | None
    clearly_worse: bool = False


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
    at_most: float | None = None
    """The upper bound on that gap."""
    examples: list[str] = []
    """The paths of the photographs that have gone furthest that way."""


class Answer(BaseModel):
    path: str
    label: str | None
    predicted: str
    confidence: float
    decision: str | None = None
    defect: str | None = None
    """The likeliest kind, for a part that an inspection does not pass."""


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
    drift_ruled_out: bool = True
    """Whether there are enough images on both sides to show that no measure has moved far."""
    out_of_range: list[str] = []
    """The conditions, such as "darker", in which they have drifted beyond the range that `explain` found."""
    picked: bool = False
    """The photographs were picked for being hard, so they are not held against the test split."""
    shifts: list[Shift]
    to_label: list[Answer]
    mistakes: list[Answer]
    rates: list[FieldRate] = []
    """For a file with a decision rule. An inspection's miss rate and false-reject rate come first."""
    decisions: dict[str, float] = {}
    """The share of all the photographs that gets each decision."""
    not_sure: Rates | None = None
    """What the file's rule does here. Photographs of `unknown_classes` are its unknown objects."""
    test_not_sure: Rates | None = None
    n_unknown_accepted: int = 0
    """The photographs of `unknown_classes` that were named as another class or, in an inspection, passed."""

    @property
    def tone(self) -> Literal["bad", "open", "good"]:
        if self.picked:
            return "open"
        n_labelled = self.n_labelled + sum(self.unknown_classes.values())
        is_worse = self.clearly_worse or any(rate.clearly_worse for rate in self.rates)
        is_worse |= any(part.clearly_worse for part in (*self.classes, *self.slices))
        if self.drifted or is_worse or self.n_unknown_accepted > TOLERANCE * n_labelled:
            return "bad"
        return "good" if self.drift_ruled_out and not self.n_unknown_accepted else "open"


class FieldReport(FieldFindings):
    format: int = 2
    """1 has no rows in the view `field_measures`."""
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
