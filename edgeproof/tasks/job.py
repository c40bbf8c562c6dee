"""What a stage's work can see and do."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from edgeproof.data.readers import image_folder
from edgeproof.db import checkpoints
from edgeproof.db.connect import Database
from edgeproof.db.info import SomeInfo
from edgeproof.db.stages import ResolvedInput
from edgeproof.db.store import Store
from edgeproof.images.packs import Pack, PackIndex
from edgeproof.remote.rig import SshRig
from edgeproof.runtimes import engine_file
from edgeproof.runtimes.rig import Rig
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.system import settings
from edgeproof.tasks.stage import Place

if TYPE_CHECKING:
    import onnx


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

        return image_folder(self.protocol.dataset.path)

    def input(self, role: str) -> Path:
        """The input's file in this machine's cache: read it, never change it. Its name has no suffix."""
        return self.artifacts.fetch(self.inputs[role].sha256)

    def info(self, role: str, shape: type[SomeInfo]) -> SomeInfo:
        """The `Output.info` of the stage that made this input."""
        return shape.model_validate(self.inputs[role].info)

    def pack(self, role: str) -> Pack:
        return Pack(PackIndex.model_validate_json(self.input(role).read_bytes()), self.artifacts.fetch)

    def graph(self) -> "onnx.ModelProto":
        """The input `graph`, loaded."""
        import onnx

        return onnx.load_from_string(self.input("graph").read_bytes())

    def classes(self) -> list[str]:
        """Those of the input `engine`, in the order of its outputs."""
        return engine_file.read_header(self.input("engine")).classes

    def rig(self, *, alone: bool = False) -> AbstractContextManager[Rig]:
        """The target's device: this machine, or the board that it reaches by ssh.

        With `alone`, no other stage runs on a board meanwhile. For this machine, the scheduler decides.
        """

        def fetch(sha256: str) -> Path:
            unpublished = self.scratch / sha256
            return unpublished if unpublished.exists() else self.artifacts.fetch(sha256)

        target = self.protocol.target(self.place.target)
        if target.ssh:
            return closing(SshRig(target.runtime, target.ssh, fetch, self.log, self.progress, alone=alone))
        return nullcontext(Rig(target.runtime, fetch, settings.home() / target.runtime, self.progress))

    def save_checkpoint(self, path: Path) -> None:
        """Replace the file from which a later attempt at the same work resumes."""
        checkpoints.save(self.artifacts, self.attempt_id, path)

    def checkpoint(self) -> Path | None:
        return checkpoints.fetch(self.artifacts, self.attempt_id)
