"""validate: an engine's predictions for the validation images. Every choice is made on these."""

from dataclasses import replace

import numpy as np

from edgeproof.db.tables.scores import ValidationInfo
from edgeproof.tasks import evaluate
from edgeproof.tasks.job import Job
from edgeproof.tasks.scoring import logits_file
from edgeproof.tasks.stage import Output


def _work(job: Job) -> Output:
    if not len(pack := job.pack("images")):
        nothing = logits_file(job, pack, [np.zeros((0, len(job.classes())), np.float32)], np.zeros(0, int))
        return Output(files={"logits": nothing}, info=ValidationInfo())
    output = evaluate.work(job)
    with np.load(output.files["predictions"]) as arrays:
        right, loss = arrays["label_rank"] == 1, arrays["loss"]
    return replace(output, info=ValidationInfo(n_images=len(right), top1=right.mean(), loss=loss.mean()))


STAGE = replace(evaluate.STAGE, work=_work, params=lambda protocol, place: {}, sees_test_scores=False)
