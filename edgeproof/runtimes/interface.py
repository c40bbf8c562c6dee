"""What every runtime offers, and the checks that are the same for all."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from edgeproof.errors import StageError
from edgeproof.runtimes import engine_file
from edgeproof.runtimes.engine_file import Fetch, Header
from edgeproof.study.application import PROBABILITIES

if TYPE_CHECKING:
    import onnx

INPUT, OUTPUT = "images", "logits"
Floats = NDArray[np.float32]


def as_logits(outputs: Floats, name: str) -> Floats:
    """A copy of the output of that name. Probabilities become logarithms, whose softmax gives them back."""
    return np.log(np.maximum(outputs, np.finfo(np.float32).tiny)) if name == PROBABILITIES else outputs.copy()


class Device(BaseModel):
    """The machine that an engine is built for and timed on."""

    model_config = ConfigDict(frozen=True)

    name: str
    """For people."""

    identity: dict[str, str]
    """All that an engine is tied to: chip and library versions. It enters every key from `build` on."""

    state: dict[str, str]
    """Settings that change speed but not results: power mode, clock limits. They enter `benchmark`'s key."""


@dataclass(frozen=True)
class BuildOptions:
    """What TensorRT's builder needs to know. ONNX Runtime needs none of it."""

    batch_sizes: tuple[int, ...] = (1,)
    workspace_mb: int = 1024
    cache_folder: Path | None = None


class EngineLayer(NamedTuple):
    """A layer of an engine, after fusion. Its precision is that of the data it reads."""

    name: str
    kind: str
    precision: str | None


@dataclass(frozen=True)
class Built:
    header: Header
    payload: bytes
    shape: str
    """A digest that is equal for engines that are equally fast."""
    layers: list[EngineLayer]
    log: str
    emulated: bool = False
    """The device has no arithmetic in this precision: the accuracy holds, the speed says nothing."""


class Pass(NamedTuple):
    """One inference. `logits` is the graph's raw output, perhaps a view that the next pass overwrites."""

    logits: Floats
    total_ms: float
    device_ms: float
    enqueue_ms: float | None = None
    """On a GPU: how long the CPU took to launch the work."""


class Engine(ABC):
    max_batch: int
    scoring_batch: int
    """The batch size at which accuracy is scored."""

    def __init__(self, header: Header) -> None:
        self.header = header
        self.classes, self.input_type, self.output = header.classes, header.input_type, header.output

    @abstractmethod
    def run(self, batch: Floats) -> Pass:
        """Infer and time a contiguous batch, unchecked. Evaluation and timing share this one path."""

    def device_bytes(self) -> int | None:
        """The GPU memory that it holds, if the engine runs on a GPU."""
        return None

    def infer(self, batch: Floats) -> Floats:
        """Logits for 1 to `max_batch` images, as `Preprocessing.feed` gives them."""
        if batch.shape[1:] != self.header.image_shape or not 1 <= len(batch) <= self.max_batch:
            raise StageError(
                f"The engine takes 1 to {self.max_batch} images of shape {self.header.image_shape}, "
                f"but was given a batch of shape {batch.shape}."
            )
        logits = as_logits(self.run(np.ascontiguousarray(batch, dtype=self.input_type)).logits, self.output)
        self.check(logits)
        return logits

    def check(self, logits: Floats) -> None:
        if not np.isfinite(logits).all():
            cause = (
                "Its weights are probably not finite: look at the training loss, and lower the learning rate."
                if self.header.precision == "fp32"
                else "If the fp32 engine is sound, a value passed FP16's limit of 65,504: ship fp32."
            )
            raise StageError(f"The {self.header.precision} engine gave NaN or infinite outputs. {cause}")


class Runtime(ABC):
    name: ClassVar[str]

    @abstractmethod
    def describe(self) -> Device:
        """This machine as the runtime sees it, or a StageError that says what to install."""

    @abstractmethod
    def build(self, model: onnx.ModelProto, precision: str, options: BuildOptions) -> Built:
        """An engine for this device. The graph carries its own precision: `precision` only names it."""

    @abstractmethod
    def _open(
        self, header: Header, payload: bytes, threads: int | None, cuda_graphs: bool
    ) -> AbstractContextManager[Engine]: ...

    @contextmanager
    def load(
        self, path: Path, fetch: Fetch | None = None, *, threads: int | None = None, cuda_graphs: bool = False
    ) -> Iterator[Engine]:
        """Open an engine that was built on a device like this one. Use it on one thread."""
        header, payload = engine_file.read(path, fetch)
        there = {"runtime": header.runtime, **header.identity}
        here = {"runtime": self.name, **self.describe().identity}
        if there != here:
            differences = "".join(
                f"  {key}: built with {there.get(key, 'none')}, here {here.get(key, 'none')}\n"
                for key in there | here
                if there.get(key) != here.get(key)
            )
            raise StageError(
                f"This engine was built for another device.\n{differences}"
                "Run the study again to build one here, and keep only identical devices in one pool."
            )
        with self._open(header, payload, threads, cuda_graphs) as engine:
            del payload  # The runtime has its own copy, and this one would count in the peak memory.
            yield engine

    def _header(self, model: onnx.ModelProto, precision: str, profiles: list[int]) -> Header:
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        images = next(value for value in model.graph.input if value.name == INPUT)
        first, second, third = (dim.dim_value for dim in images.type.tensor_type.shape.dim[1:])
        return Header(
            runtime=self.name,
            identity=self.describe().identity,
            precision=precision,
            classes=json.loads(metadata["classes"]),
            image_shape=(first, second, third),
            preprocessing=metadata["preprocessing"],
            profiles=profiles,
        )
