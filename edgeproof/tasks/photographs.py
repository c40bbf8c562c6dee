"""photographs: list the field photographs as they are now, with their hashes and any labels."""

from __future__ import annotations

from typing import TYPE_CHECKING

from edgeproof.db.info import Info
from edgeproof.tasks.stage import Output, StageKind

if TYPE_CHECKING:
    from edgeproof.tasks.job import Job


def _work(job: Job) -> Output:
    from edgeproof.data.photographs import read_photographs

    (file,) = job.protocol.production.values()
    found, warnings = read_photographs(
        job.protocol.dataset.path, file.classes, job.progress, job.protocol.dataset.every
    )
    return Output(files={"field": found.model_dump_json().encode()}, info=Info(warnings=warnings))


STAGE = StageKind(
    name="photographs",
    version=1,
    scope=(),
    work=_work,
    params=lambda protocol, place: {"path": protocol.dataset.path},
    reusable=False,
    reads_dataset=True,
)
