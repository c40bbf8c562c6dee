"""The file that ships, with all that is needed to run it again. Hashes name stored artifacts."""

from collections.abc import Sequence
from itertools import compress

from pydantic import BaseModel

from edgeproof.metrics.rule import DecisionRule, Rates
from edgeproof.study.camera import Camera
from edgeproof.study.explained import Range
from edgeproof.study.model import Weights
from edgeproof.study.preprocessing import Preprocessing

PRODUCTION = "production"


class TrainingImages(BaseModel):
    """The images that one training learned from, or was validated on."""

    manifests: list[str]  # of its training and validation splits
    miniatures: str | None = None  # by which their copies are recognized, after the images have gone


class FrameSizes(BaseModel):
    """The least and the most, among the pictures that a file was judged on."""

    short_side: tuple[float, float]
    aspect: tuple[float, float] | None = None  # width over height


class Profile(BaseModel):
    """A file's answers on its test images, without the leaked ones. Field results are compared with it."""

    labels: list[str]
    predicted: list[str]
    confidence: list[float]
    groups: list[str]  # images with the same one count as one; an empty one stands alone
    decisions: list[str] = []  # of its rule, if it has one
    appearance: dict[str, list[float]] = {}  # by measure

    def of_classes(self, names: Sequence[str]) -> "Profile":
        """That of the images with one of these labels."""
        kept = [label in names for label in self.labels]
        columns = {name: list(compress(cells, kept)) for name, cells in self if name != "appearance"}
        looks = {measure: list(compress(cells, kept)) for measure, cells in self.appearance.items()}
        return Profile(**columns, appearance=looks)


class ModelFile(BaseModel):
    """A candidate's file, a release and a bundle are each one of these. Releases store it as JSON."""

    study: str
    run_id: int
    release: int | None = None  # its number, if it was promoted
    candidate: str
    seed: int
    target: str
    runtime: str
    precision: str
    classes: list[str]  # in the order of its outputs
    camera: Camera = Camera()
    preprocessing: Preprocessing
    frame_sizes: FrameSizes | None = None
    rule: DecisionRule | None = None  # without one, it answers with its most likely class
    sha256: str  # of the bytes that the runtime loads
    engine: str | None  # the header that says where they may run; None for a graph with no engine
    graph: str  # what an engine is built from
    fp32_graph: str | None = None  # the same network before its precision was lowered

    # How it did in its own run. A graph that was never measured has none of these.
    profile: str | None = None  # a `Profile`
    top1: float | None = None
    rates: Rates | None = None
    ranges: list[Range] = []  # once `explain` has found them

    checkpoint: str | None = None  # PyTorch's weights; an ONNX file has none
    weights: Weights | None = None  # what its training started from
    lessons: list[TrainingImages] = []  # its own, then those of each release that it was warm-started from

    @property
    def name(self) -> str:
        origin = f"release {self.release}" if self.release else f"run {self.run_id}'s file"
        return f"{origin} of {self.study}"

    @property
    def config(self) -> str:
        """It names the file's stages in a later run. No config of a study has an @ in its name."""
        return f"{f'release-{self.release}' if self.release else f'run-{self.run_id}'}@{self.target}"

    @property
    def identity(self) -> tuple[int, str, int]:
        return self.run_id, self.candidate, self.seed

    @property
    def artifacts(self) -> set[str]:
        learned = (sha256 for images in self.lessons for sha256 in (*images.manifests, images.miniatures))
        own = self.sha256, self.engine, self.graph, self.fp32_graph, self.profile, self.checkpoint
        return set(filter(None, (*own, *learned)))
