"""evaluate: an engine's prediction for every image of a split, and the scores that follow."""

from contextlib import closing

import numpy as np

from edgeproof.db.tables.timing import EngineInfo
from edgeproof.tasks.job import Job
from edgeproof.tasks.scoring import score
from edgeproof.tasks.stage import Input, Output, StageKind

NEVER = -1e9


def work(job: Job) -> Output:
    emulated = job.info("engine", EngineInfo).emulated
    keep_logits = job.protocol.needs_rule or job.place.split == "val"
    pack, classes = job.pack("images"), job.classes()
    # The dataset may have gained classes since a release. The file gets an output for each, which never wins.
    is_released = job.protocol.released(job.place.config)
    new = sorted({image.label for image in pack.images} - set(classes)) if is_released else []
    with job.rig() as rig, closing(rig.outputs(job.input("engine"), job.input("images"))) as batches:
        logits = (np.pad(batch, [(0, 0), (0, len(new))], constant_values=NEVER) for batch in batches)
        return score(job, pack, [*classes, *new], logits, rig.runtime, emulated, keep_logits)


STAGE = StageKind(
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
