"""What a stage's work can see and do."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from edgeproof.db import checkpoints
from edgeproof.db.connect import Database
from edgeproof.db.info import SomeInfo
from edgeproof.db.stages import ResolvedInput
from edgeproof.db.store import Store
from edgeproof.images.packs import Pack, PackIndex
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks.stage import Place


@dataclass(frozen=True)
class Job:
    db: Database  # to read; a stage writes through its Output
    artifacts: Store
    run_id: int
    attempt_id: int
    protocol: ResolvedStudy
    place: Place
    inputs: Mapping[str, ResolvedInput]
    scratch: Path  # an empty folder, removed afterwards
    log: Callable[[str], None]
    progress: Callable[[float, str], None]  # the fraction done, and a few words

    @cached_property
    def image_folder(self) -> Path:
        """Where the manifests' paths start, whatever form the dataset has."""
        from edgeproof.data.readers import image_folder

        return image_folder(self.protocol.dataset.path)

    def input(self, role: str) -> Path:
        """The input's file in this machine's cache: read it, never change it. Its name has no suffix."""
        return self.artifacts.fetch(self.inputs[role].sha256)

    def info(self, role: str, shape: type[SomeInfo]) -> SomeInfo:
        """The `Output.info` of the stage that made this input."""
        return shape.model_validate(self.inputs[role].info)

    def pack(self, role: str) -> Pack:
        return Pack(PackIndex.model_validate_json(self.input(role).read_bytes()), self.artifacts.fetch)

    def store(self, path: Path) -> str:
        """Upload a file now, so that it can be deleted. List the hash in `Output.stored`."""
        return self.artifacts.put(path)

    def save_checkpoint(self, path: Path) -> None:
        """Replace the file from which a later attempt at the same work resumes."""
        checkpoints.save(self.artifacts, self.attempt_id, path)

    def checkpoint(self) -> Path | None:
        return checkpoints.fetch(self.artifacts, self.attempt_id)
