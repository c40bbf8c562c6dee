"""unknown: an engine's outputs for one part of the objects that belong to no class."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from edgeproof.tasks import evaluate
from edgeproof.tasks.job import Job
from edgeproof.tasks.scoring import checked, logits_file
from edgeproof.tasks.stage import Output


def _work(job: Job) -> Output:
    pack, classes = job.pack("images"), job.classes()
    with job.rig() as rig, closing(rig.outputs(job.input("engine"), job.input("images"))) as batches:
        logits = [batch.copy() for batch in checked(job, pack, classes, batches)]
    return Output(files={"logits": logits_file(job, pack, logits, np.full(len(pack), -1))})


STAGE = replace(evaluate.STAGE, version=1, work=_work)
