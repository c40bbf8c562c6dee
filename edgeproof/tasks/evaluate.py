"""evaluate: an engine's prediction for every image of a split, and the scores that follow."""

from edgeproof import runtimes
from edgeproof.db.tables.timing import EngineInfo
from edgeproof.runtimes.onnxruntime import cpu
from edgeproof.tasks.job import Job
from edgeproof.tasks.scoring import score
from edgeproof.tasks.stage import Input, Output, StageKind


def work(job: Job) -> Output:
    runtime = job.protocol.target(job.place.target).runtime
    emulated = job.info("engine", EngineInfo).emulated
    threads = cpu.granted_threads()
    with runtimes.get(runtime).load(job.input("engine"), job.artifacts.fetch, threads=threads) as engine:
        pack = job.pack("images")
        logits = map(engine.infer, pack.batches(engine.max_batch))
        return score(job, pack, engine.classes, logits, runtime, emulated)


STAGE = StageKind(
    name="evaluate",
    version=2,
    scope=("model", "config", "seed", "target", "precision", "split"),
    work=work,
    inputs=lambda _, place: {
        "engine": Input("build", place, "engine"),
        "images": Input("pack", place, "pack"),
    },
    runs_on="target",
    sees_test_scores=True,
    kept_for_history=True,
)
