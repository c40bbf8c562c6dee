"""The engine artifact: a zip of the runtime's own file and a JSON header that says where it may run."""

import zipfile
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from edgeproof.errors import StageError
from edgeproof.study.runtimes import RUNTIMES

HEADER = "engine.json"


class Header(BaseModel):
    model_config = ConfigDict(frozen=True)

    runtime: str
    identity: dict[str, str]
    precision: str
    classes: list[str]
    image_shape: tuple[int, int, int]
    preprocessing: str
    """The model's `Preprocessing`, as JSON."""
    profiles: list[int]
    """TensorRT: profile i is tuned for the batch size profiles[i], and takes all above the one before."""


def write(path: Path, header: Header, payload: bytes) -> None:
    # A bare ZipInfo has a fixed date, so equal engines give equal bytes.
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), header.model_dump_json())
        archive.writestr(zipfile.ZipInfo(RUNTIMES[header.runtime].payload), payload)


def read(path: Path) -> tuple[Header, bytes]:
    """The header, and the bytes that the runtime itself loads: an ONNX graph or a TensorRT plan."""
    try:
        with zipfile.ZipFile(path) as archive:
            header = Header.model_validate_json(archive.read(HEADER))
            return header, archive.read(RUNTIMES[header.runtime].payload)
    except (zipfile.BadZipFile, KeyError, ValidationError) as error:
        raise StageError(
            f"{path.name} is not an intact engine ({error}). Run `edgeproof check`, then the study again."
        ) from error
