"""predict: a shipped file's answer for each image. Unlike `evaluate`, it takes any label, or none."""

from __future__ import annotations

from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np

from edgeproof.db.tables.field import field_prediction
from edgeproof.errors import StageError
from edgeproof.stats.scores import predict
from edgeproof.tasks.prepare import FIELD
from edgeproof.tasks.stage import Input, Output, StageKind

if TYPE_CHECKING:
    from edgeproof.tasks.job import Job


def _work(job: Job) -> Output:
    from edgeproof.tasks.rigs import rig_of

    classes, images = job.protocol.production[str(job.place.target)].classes, job.pack("images").images
    predicted, confidence, done = np.zeros(len(images), np.int32), np.zeros(len(images)), 0
    with rig_of(job) as rig, closing(rig.outputs(job.input("engine"), job.input("images"))) as batches:
        for logits in batches:
            rows, done = slice(done, done + len(logits)), done + len(logits)
            predicted[rows], confidence[rows], _ = predict(logits, np.zeros(len(logits), np.int64))
            job.progress(done / len(images), f"{done:,} of {len(images):,} images")
    if done != len(images):
        raise StageError(f"The model gave {done} rows of logits for {len(images)} images.")
    np.savez_compressed(job.scratch / "answers.npz", predicted=predicted, confidence=confidence)
    answers = (
        {
            "path": image.path,
            "label": image.label or None,
            "predicted": classes[at],
            "confidence": float(sure),
        }
        for image, at, sure in zip(images, predicted, confidence, strict=True)
    )
    return Output(
        files={"answers": job.scratch / "answers.npz"},
        rows={field_prediction: answers} if job.place.split == FIELD else {},
    )


STAGE = StageKind(
    name="predict",
    version=1,
    scope=("target", "split"),
    work=_work,
    inputs=lambda _, place: {
        "engine": Input("recall", place, "engine"),
        "images": Input("prepare", place, "pack"),
    },
    params=lambda _, place: {"split": place.split},
    runs_on="target",
    sees_test_scores=True,
    kept_for_history=True,
)
