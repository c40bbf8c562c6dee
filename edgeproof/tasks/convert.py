"""convert: the graph that `build` would be given, for `export --for` a runtime that no target has."""

from edgeproof.db.info import Info
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks import build
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Output, Place, StageKind


def _place(protocol: ResolvedStudy) -> Place:
    (pair,), (seed,), (target,) = protocol.only or [], protocol.seeds, protocol.targets
    model, config = pair.split("/")
    return Place(model, config, seed, target.name, target.precisions[0])


def _work(job: Job) -> Output:
    graph = build.graph_to_build(job, str(_place(job.protocol).precision))
    return Output(files={"graph": graph}, info=job.info("graph", Info))


STAGE = StageKind(
    version=1,
    work=_work,
    inputs=lambda protocol, _: {"graph": build.STAGE.inputs(protocol, _place(protocol))["graph"]},
    libraries=("onnx",),
    reusable=False,
    closing=True,
)
