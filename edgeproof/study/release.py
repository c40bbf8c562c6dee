"""The exact file that ships, with all that is needed to run it again. Hashes name stored artifacts."""

from pydantic import BaseModel

from edgeproof.metrics.rule import DecisionRule, Rates
from edgeproof.study.model import Weights
from edgeproof.study.preprocessing import Preprocessing

PRODUCTION = "production"


class Lessons(BaseModel):
    """The images that one training learned from, or was steered by."""

    manifests: list[str]  # of its training and validation splits
    miniatures: str | None = None  # by which their copies are recognized, after the images have gone


class ShippedFile(BaseModel):
    study: str
    run_id: int
    release: int | None = None  # its number, if it was promoted
    candidate: str
    seed: int
    target: str
    runtime: str
    precision: str
    classes: list[str]  # in the order of its outputs
    preprocessing: Preprocessing
    sha256: str  # of the bytes that the runtime loads
    engine: str | None  # the header that says where they may run; None for a bundle's ONNX file
    graph: str  # what an engine for another device is built from
    profile: str  # what it made of its test images: a `Profile`
    top1: float
    rule: DecisionRule | None = None  # without one, it always answers
    rates: Rates | None = None  # of that rule, on its own test split
    p50_ms: float | None = None
    p99_ms: float | None = None
    preprocess_ms: float = 0
    images_per_s: float | None = None
    size_mb: float | None = None
    checkpoint: str | None = None  # PyTorch's weights; an ONNX file has none
    weights: Weights | None = None  # what its training started from
    lessons: list[Lessons] = []  # its own, then those of each release that it was warm-started from

    @property
    def name(self) -> str:
        origin = f"release {self.release}" if self.release else f"run {self.run_id}'s file"
        return f"{origin} of {self.study}"

    @property
    def identity(self) -> tuple[int, str, int]:
        return self.run_id, self.candidate, self.seed

    @property
    def artifacts(self) -> set[str]:
        learned = (sha256 for one in self.lessons for sha256 in (*one.manifests, one.miniatures))
        return set(
            filter(None, (self.sha256, self.engine, self.graph, self.profile, self.checkpoint, *learned))
        )
