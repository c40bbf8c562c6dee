"""recall: the engine of a file that has shipped, ready to load on the target's device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from edgeproof.study.runtimes import RUNTIMES
from edgeproof.tasks.stage import Output, Place, StageKind

if TYPE_CHECKING:
    from edgeproof.study.resolved import ResolvedStudy
    from edgeproof.tasks.job import Job


def _params(protocol: ResolvedStudy, place: Place) -> dict[str, Any]:
    target, file = protocol.target(place.target), protocol.production[str(place.target)]
    settings = target.model_dump(include=set(RUNTIMES[target.runtime].built_with))
    return file.model_dump(include={"engine", "graph", "precision"}) | settings


def _work(job: Job) -> Output:
    from edgeproof.db.info import Info
    from edgeproof.runtimes import engine_file
    from edgeproof.tasks.rigs import rig_of

    target, file = job.protocol.target(job.place.target), job.protocol.production[str(job.place.target)]
    fetch = job.artifacts.fetch
    header = engine_file.read_header(fetch(file.engine)) if file.engine else None
    with rig_of(job, alone=RUNTIMES[target.runtime].loads_cuda) as rig:
        identity = rig.describe().identity
        if file.engine and header and (header.runtime, header.identity) == (target.runtime, identity):
            return Output(stored={"engine": file.engine, "payload": file.sha256})
        built = rig.build(fetch(file.graph), file.precision, target.batch_sizes, target.workspace_mb)
    path = job.scratch / "engine"
    payload = engine_file.write(path, built.header, built.payload)
    warning = (
        "The shipped engine was built for another device, or another version of its runtime, and cannot be "
        "loaded here. An engine built anew from the same graph was scored in its place."
    )
    # ONNX Runtime's engine is the graph itself, so there it is the same file on any machine.
    warnings = [warning] if payload.name != file.sha256 else []
    return Output(files={"engine": path, "payload": payload}, info=Info(warnings=warnings))


STAGE = StageKind(name="recall", version=1, scope=("target",), work=_work, params=_params, runs_on="target")
