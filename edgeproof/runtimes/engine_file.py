"""The engine artifact: a small JSON file that says where the engine may run, and names its payload by hash.

The payload is what the runtime itself loads: an ONNX graph or a TensorRT plan. It is an artifact of its own,
so a graph that is also an engine is stored once. Format 0001 kept both in one zip, which is still read.
"""

import hashlib
import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from edgeproof.errors import StageError
from edgeproof.study.application import PROBABILITIES, takes_bytes
from edgeproof.study.runtimes import RUNTIMES

HEADER = "engine.json"  # inside a zip of format 0001

Fetch = Callable[[str], Path]  # from a hash to the local file with those bytes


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

    @property
    def application(self) -> str | None:
        name: str | None = json.loads(self.preprocessing).get("application")
        return name

    @property
    def input_type(self) -> str:
        return "uint8" if takes_bytes(self.application) else "float32"

    @property
    def output(self) -> str:
        return PROBABILITIES if self.application else "logits"


class Index(BaseModel):
    """What the artifact holds. Its own hash therefore covers both the header and the payload."""

    header: Header
    payload: str


def write(path: Path, header: Header, payload: bytes) -> Path:
    """Returns the payload's file, which lies beside `path` and is named by its hash."""
    index = Index(header=header, payload=hashlib.sha256(payload).hexdigest())
    path.write_bytes(index.model_dump_json().encode())
    path.with_name(index.payload).write_bytes(payload)
    return path.with_name(index.payload)


def read(path: Path, fetch: Fetch | None = None) -> tuple[Header, bytes]:
    """The header and the payload. Without `fetch`, the payload lies beside `path`."""
    header = read_header(path)
    if zipfile.is_zipfile(path):
        with _intact(path), zipfile.ZipFile(path) as archive:
            return header, archive.read(RUNTIMES[header.runtime].payload)
    sha256 = Index.model_validate_json(path.read_bytes()).payload
    return header, (fetch or path.with_name)(sha256).read_bytes()


def read_header(path: Path) -> Header:
    with _intact(path):
        if not zipfile.is_zipfile(path):
            return Index.model_validate_json(path.read_bytes()).header
        with zipfile.ZipFile(path) as archive:
            return Header.model_validate_json(archive.read(HEADER))


@contextmanager
def _intact(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, KeyError, ValidationError) as error:
        raise StageError(
            f"{path.name} is not an intact engine ({error}). Run `edgeproof check`, then the study again."
        ) from error
