"""validate: an engine's predictions for the validation images. Every choice is made on these."""

from dataclasses import replace

import numpy as np

from edgeproof.db.tables.scores import ValidationInfo
from edgeproof.tasks import evaluate
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Output


def _work(job: Job) -> Output:
    if not len(job.pack("images")):
        return Output(info=ValidationInfo())
    output = evaluate.work(job)
    with np.load(output.files["predictions"]) as arrays:
        right, loss = arrays["label_rank"] == 1, arrays["loss"]
    return replace(output, info=ValidationInfo(n_images=len(right), top1=right.mean(), loss=loss.mean()))


STAGE = replace(evaluate.STAGE, name="validate", work=_work, sees_test_scores=False)
