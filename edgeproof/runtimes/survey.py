"""The facts about a machine that `doctor` reports, gathered on that machine."""

import platform
import shutil
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from pydantic import BaseModel

from edgeproof.runtimes.jetson.board import Board
from edgeproof.runtimes.jetson.sensors import Reading, Sensors
from edgeproof.system import resources

LIBRARIES = (
    *("prefect", "sqlalchemy", "numpy", "pillow", "pydantic", "onnx", "onnxruntime", "pycuda"),
    *("torch", "torchvision", "timm"),
)


class Jetson(BaseModel):
    model: str | None
    release: str | None
    jetpack: str | None
    state: dict[str, str]
    reading: Reading


class Survey(BaseModel):
    python: str
    system: str
    cpus: int
    memory_bytes: int
    folder: str
    free_bytes: int
    libraries: dict[str, str]
    """The versions of those that are installed."""
    has_tensorrt: bool
    jetson: Jetson | None


def survey(folder: Path) -> Survey:
    """`folder` is where edgeproof keeps its files on this machine."""
    board, jetson = Board(), None
    if board.is_jetson():
        jetson = Jetson(
            model=board.model(),
            release=board.release(),
            jetpack=board.jetpack(),
            state=board.state(),
            reading=Sensors(board).read(),
        )
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in LIBRARIES}
    return Survey(
        python=platform.python_version(),
        system=platform.platform(),
        cpus=resources.cores(logical=True),
        memory_bytes=resources.memory_bytes(),
        folder=str(folder),
        free_bytes=shutil.disk_usage(folder).free,
        libraries={name: distribution.version for name, distribution in found.items() if distribution},
        has_tensorrt=find_spec("tensorrt") is not None,
        jetson=jetson,
    )
