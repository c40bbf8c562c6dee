"""Where a device's stage does its work: on this machine, or on the board that its target reaches by ssh."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from edgeproof.system import settings

if TYPE_CHECKING:
    from edgeproof.runtimes.rig import Rig
    from edgeproof.tasks.job import Job


@contextmanager
def rig_of(job: "Job", *, alone: bool = False) -> Iterator["Rig"]:
    """With `alone`, no other stage runs on a board meanwhile. For this machine, the scheduler decides."""
    from edgeproof.remote.rig import SshRig
    from edgeproof.runtimes.rig import Rig

    def fetch(sha256: str) -> Path:
        unpublished = job.scratch / sha256
        return unpublished if unpublished.exists() else job.artifacts.fetch(sha256)

    target = job.protocol.target(job.place.target)
    if target.ssh is None:
        yield Rig(target.runtime, fetch, settings.home() / target.runtime, job.progress)
        return
    rig = SshRig(target.runtime, target.ssh, fetch, job.log, job.progress, alone=alone)
    with closing(rig):
        yield rig
