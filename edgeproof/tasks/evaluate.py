"""evaluate: an engine's prediction for every image of a split, and the scores that follow."""

from contextlib import closing

import numpy as np

from edgeproof.db.tables.timing import EngineInfo
from edgeproof.runtimes import engine_file
from edgeproof.tasks.job import Job
from edgeproof.tasks.rigs import rig_of
from edgeproof.tasks.scoring import score
from edgeproof.tasks.stage import Input, Output, StageKind

NEVER = -1e9


def work(job: Job) -> Output:
    emulated = job.info("engine", EngineInfo).emulated
    classes = engine_file.read_header(job.input("engine")).classes
    keep_logits = job.protocol.needs_rule or job.place.split == "val"
    pack = job.pack("images")
    # The dataset may have gained classes since a release. The file gets an output for each, which never wins.
    new = sorted({image.label for image in pack.images} - set(classes)) * bool(
        job.protocol.released(job.place.config)
    )
    with rig_of(job) as rig, closing(rig.outputs(job.input("engine"), job.input("images"))) as batches:
        logits = (np.pad(batch, [(0, 0), (0, len(new))], constant_values=NEVER) for batch in batches)
        return score(job, pack, [*classes, *new], logits, rig.runtime, emulated, keep_logits)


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
