"""evaluate: an engine's prediction for every image of a split, and the scores that follow."""

from contextlib import closing

from edgeproof.db.tables.timing import EngineInfo
from edgeproof.runtimes import engine_file
from edgeproof.tasks.job import Job
from edgeproof.tasks.rigs import rig_of
from edgeproof.tasks.scoring import score
from edgeproof.tasks.stage import Input, Output, StageKind


def work(job: Job) -> Output:
    emulated = job.info("engine", EngineInfo).emulated
    classes = engine_file.read_header(job.input("engine")).classes
    keep_logits = job.protocol.needs_rule or job.place.split == "val"
    with rig_of(job) as rig, closing(rig.outputs(job.input("engine"), job.input("images"))) as logits:
        return score(job, job.pack("images"), classes, logits, rig.runtime, emulated, keep_logits)


STAGE = StageKind(
    name="evaluate",
    version=3,
    scope=("model", "config", "seed", "target", "precision", "split"),
    work=work,
    inputs=lambda _, place: {
        "engine": Input("build", place, "engine"),
        "images": Input("pack", place, "pack"),
    },
    params=lambda protocol, _: {"logits": True} if protocol.needs_rule else {},
    runs_on="target",
    sees_test_scores=True,
    kept_for_history=True,
)
