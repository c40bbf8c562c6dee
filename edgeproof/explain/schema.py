"""What `edgeproof explain` finds, as it is stored and as `--json` prints it. Add fields with defaults."""

from typing import Literal

from pydantic import BaseModel

from edgeproof.metrics.figures import Figure
from edgeproof.study.explained import Range

Method = Literal["class_activation", "occlusion"]


class Limit(BaseModel):
    """What must hold under a condition."""

    requirement: str
    class_name: str | None = None
    label: str
    limit: float
    is_ceiling: bool
    is_required: bool
    """False where the study has no such limit, or the unchanged images miss it. It then lies near those."""


class Stressed(BaseModel):
    """One engine under one condition."""

    top1: float | None
    """None without labels."""
    same_answers: float
    """The share of the images that get the answer and the decision that they got unchanged."""
    figures: list[Figure | None]
    """One for each limit."""
    holds: bool
    breaks: bool = False
    """It misses a limit, and is worse than unchanged beyond sampling noise. Between the two is borderline."""


class Level(Stressed):
    """The shipped engine at one level of one condition."""

    name: str
    level: float
    fp32: Stressed | None = None


class Deletion(BaseModel):
    """Covering the hottest tenth of each map, against covering the same shape at a random place."""

    n_images: int
    hottest_drop: float
    random_drop: float
    """By how much the class's probability falls, on average."""
    hottest_wins: Figure
    """The share of the images in which the hottest part lowers the score more."""

    @property
    def passed(self) -> bool:
        return self.hottest_wins.low > 0.5


class Marked(BaseModel):
    """On the images with a mask."""

    n_images: int
    n_cut_off: int
    """Their mark lies outside the crop that the file sees."""
    near: float
    near_by_chance: float
    on: float
    on_by_chance: float
    n_right: int
    """Those that were named rightly or, in an inspection, not passed."""
    n_survived: int
    """Those of them that still are, with the mark painted out."""
    survive_by_chance: float
    """How often an image with no mark, painted alike, gets that answer. Without any, one in the classes."""
    partly_ignores_marks: bool = False
    """More survive than chance explains."""
    ignores_marks: bool


class Shown(BaseModel):
    """A picture on the page."""

    kind: Literal["typical", "mistake", "close_call", "survivor"]
    picture: str  # its key among the stored pictures
    path: str
    named: str
    decision: str
    confidence: float
    """In an inspection, the probability of any defect."""


class ClassMaps(BaseModel):
    name: str
    n_images: int
    n_mistakes: int
    mean_picture: str
    shown: list[Shown]


class Explanation(BaseModel):
    format: int = 1
    edgeproof_version: str
    run_id: int
    study: str
    file_run_id: int
    release: int | None
    candidate: str
    seed: int
    sha256: str
    precision: str
    runtime: str
    device: str | None
    """Where the engine ran. Class activation maps come from its graph, on `maps_device` with ONNX Runtime."""
    maps_device: str | None
    photographs: str | None
    """None for the validation images."""
    inspects: bool
    n_images: int
    n_mapped: int
    n_stressed: int
    frame_scale: float
    """How many pixels of the camera's frame make one of the input."""

    method: Method
    deletion: Deletion
    pointing: float | None
    """The share of the marked images whose peak is on the mark or near it. None without masks."""
    marked: Marked | None
    classes: list[ClassMaps]
    survivors: list[Shown]
    limits: list[Limit]
    conditions: list[Level]
    ranges: list[Range]

    headline: str = ""
    warnings: list[str] = []
    findings: list[str] = []
    notes: list[str] = []
    next_study: str | None = None
    """The study, as YAML, that trains against the weaknesses."""
