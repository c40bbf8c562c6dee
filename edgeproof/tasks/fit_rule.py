"""fit_rule: an engine's decision rule, from its outputs for the validation images."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from edgeproof.db.tables.threshold import RuleInfo
from edgeproof.tasks.stage import Input, Output, Place, StageKind

if TYPE_CHECKING:
    from edgeproof.study.resolved import ResolvedStudy
    from edgeproof.tasks.job import Job


def _inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    inputs = {
        "logits": Input("validate", replace(place, split="val"), "logits"),
        "engine": Input("build", place, "engine"),
        "units": Input("audit", place, "units"),
    }
    if protocol.scores_unknown_objects:
        inputs["unknown"] = Input("unknown", replace(place, split="unknown_val"), "logits")
    return inputs


def _params(protocol: ResolvedStudy, place: Place) -> dict[str, Any]:
    return {
        "requirements": [
            need.as_json
            for need in protocol.requirements.listed
            if need.metric.tally or need.metric.needs_rule
        ],
        "good": protocol.dataset.good,
        "has_folds": bool(protocol.dataset.good and protocol.dataset.folds),
        "application": protocol.application,
    }


def _work(job: Job) -> Output:
    from edgeproof.metrics import not_sure, pass_reject
    from edgeproof.metrics.outputs import Outputs
    from edgeproof.runtimes import engine_file

    protocol, needs = job.protocol, job.protocol.requirements.listed
    validation = Outputs.read(job.input("logits"), json.loads(job.input("units").read_bytes()))
    if good := protocol.dataset.good:
        classes = engine_file.read_header(job.input("engine")).classes
        fitted = pass_reject.fit(
            validation, classes, good, needs, protocol.application, bool(protocol.dataset.folds)
        )
    else:
        unknown = Outputs.read(job.input("unknown")) if "unknown" in job.inputs else None
        fitted = not_sure.fit(replace(validation, unknown=unknown), needs, protocol.application)
    rule = fitted.rule.model_dump_json() if fitted.rule else "null"
    return Output(files={"rule": rule.encode()}, info=RuleInfo(fitted=fitted))


STAGE = StageKind(
    name="fit_rule",
    version=1,
    scope=("model", "config", "seed", "target", "precision"),
    work=_work,
    inputs=_inputs,
    params=_params,
    libraries=("scipy",),
    kept_for_history=True,
)
