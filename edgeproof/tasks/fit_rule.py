"""fit_rule: an engine's decision rule, from its outputs for the validation images."""

import json
from dataclasses import replace
from typing import Any

from edgeproof.db.tables.threshold import RuleInfo
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Input, Output, Place, StageKind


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

    protocol, needs = job.protocol, job.protocol.requirements.listed
    validation = Outputs.read(job.input("logits"), json.loads(job.input("units").read_bytes()))
    if good := protocol.dataset.good:
        has_folds = bool(protocol.dataset.folds)
        fitted = pass_reject.fit(validation, job.classes(), good, needs, protocol.application, has_folds)
    else:
        unknown = Outputs.read(job.input("unknown")) if "unknown" in job.inputs else None
        fitted = not_sure.fit(replace(validation, unknown=unknown), needs, protocol.application)
    rule = fitted.rule.model_dump_json() if fitted.rule else "null"
    return Output(files={"rule": rule.encode()}, info=RuleInfo(fitted=fitted))


STAGE = StageKind(
    version=1,
    scope=("model", "config", "seed", "target", "precision"),
    work=_work,
    inputs=_inputs,
    params=_params,
    libraries=("scipy",),
    kept_for_history=True,
)
