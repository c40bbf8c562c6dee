"""objective: validation logits, scored by what the study requires.

It is a stage of its own, so that a change to the requirements trains nothing again.
"""

import json
from collections import Counter
from dataclasses import replace

from edgeproof.db.tables.search import ValidationScore
from edgeproof.images.manifest import Manifest
from edgeproof.metrics import Requirement
from edgeproof.metrics.declared.accuracy import MACRO_TOP1
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Input, Output, Place, StageKind


def aims(protocol: ResolvedStudy) -> list[Requirement]:
    """The requirements on the model's answers. Without any, every class counts alike."""
    needs = [need for need in protocol.requirements.listed if need.metric.is_about_outputs]
    return needs if needs or protocol.dataset.good else [Requirement(MACRO_TOP1, 0)]


def _inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    """A place with a precision is a file's. One with only a seed is a training's."""
    kind = "validate" if place.precision else "linear_probe" if place.seed is None else "fine_tune"
    return {
        "logits": Input(kind, replace(place, split="val"), "logits"),
        "train": Input("audit", Place(), "train"),
        "units": Input("audit", Place(), "units"),
    }


def _work(job: Job) -> Output:
    from scipy.special import log_softmax

    from edgeproof.metrics.objective import objective
    from edgeproof.metrics.outputs import Outputs
    from edgeproof.stats.temperature import fit_temperature

    train, units = Manifest.read(job.input("train")), json.loads(job.input("units").read_bytes())
    outputs = Outputs.read(job.input("logits"), units)
    aimed = objective(outputs, train.classes, aims(job.protocol), job.protocol.dataset.good)
    losses = -log_softmax(outputs.logits / fit_temperature(outputs.logits, outputs.labels), axis=1)
    members = {label: outputs.labels == label for label in sorted(set(outputs.labels.tolist()))}
    parts = {(item.label, units.get(item.path, item.sha256)) for item in train.images}
    return Output(
        info=ValidationScore(
            value=aimed.value,
            error=aimed.error,
            label=aimed.label,
            loss=sum(losses[among, label].mean() for label, among in members.items()) / len(members),
            top1=1 - outputs.wrong.mean(),
            recalls={
                train.classes[label]: 1 - outputs.wrong[among].mean() for label, among in members.items()
            },
            training_parts=dict(sorted(Counter(label for label, _ in parts).items())),
        )
    )


STAGE = StageKind(
    version=1,
    scope=("model", "config", "seed", "target", "precision"),
    work=_work,
    inputs=_inputs,
    params=lambda protocol, place: [[need.as_json for need in aims(protocol)], protocol.dataset.good],
    libraries=("scipy",),
)
