"""predict: a shipped file's answer for each image. Unlike `evaluate`, it takes any label, or none."""

from __future__ import annotations

from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from edgeproof.db.tables.field import field_prediction
from edgeproof.errors import StageError
from edgeproof.metrics.decision import sureness
from edgeproof.stats.scores import predict
from edgeproof.tasks.prepare import FIELD
from edgeproof.tasks.stage import Input, Output, Place, StageKind

if TYPE_CHECKING:
    from edgeproof.metrics.rule import DecisionRule
    from edgeproof.study.resolved import ResolvedStudy
    from edgeproof.tasks.job import Job


def _rule(protocol: ResolvedStudy, place: Place) -> DecisionRule | None:
    """Only the field is scored with "not sure". On the test split, production is compared by top-1."""
    return protocol.production[str(place.target)].rule if place.split == FIELD else None


def _params(protocol: ResolvedStudy, place: Place) -> dict[str, Any]:
    rule = _rule(protocol, place)
    return {"split": place.split} | ({"rule": rule.model_dump()} if rule else {})


def _work(job: Job) -> Output:
    from edgeproof.tasks.rigs import rig_of

    classes, images = job.protocol.production[str(job.place.target)].classes, job.pack("images").images
    predicted, confidence, done = np.zeros(len(images), np.int32), np.zeros(len(images)), 0
    rule, answered = _rule(job.protocol, job.place), np.zeros(len(images), bool)
    with rig_of(job) as rig, closing(rig.outputs(job.input("engine"), job.input("images"))) as batches:
        for logits in batches:
            rows, done = slice(done, done + len(logits)), done + len(logits)
            predicted[rows], confidence[rows], _ = predict(logits, np.zeros(len(logits), np.int64))
            if rule:
                answered[rows] = sureness(logits, rule.score, rule.temperature) >= rule.threshold
            job.progress(done / len(images), f"{done:,} of {len(images):,} images")
    if done != len(images):
        raise StageError(f"The model gave {done} rows of logits for {len(images)} images.")
    with_rule: dict[str, Any] = {"answered": answered} if rule else {}
    np.savez_compressed(job.scratch / "answers.npz", predicted=predicted, confidence=confidence, **with_rule)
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
    params=_params,
    runs_on="target",
    sees_test_scores=True,
    kept_for_history=True,
)
