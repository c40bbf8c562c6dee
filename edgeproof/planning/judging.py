"""The candidates that a study lists, and the stages from which a verdict on candidates is made."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from edgeproof.db.plans import PlannedCandidate
from edgeproof.planning.latency import retiming
from edgeproof.planning.policy import Findings, Goal
from edgeproof.study.dataset import UNKNOWN_PARTS
from edgeproof.study.folds import further_folds, in_fold
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks import conventions
from edgeproof.tasks.build import place_of
from edgeproof.tasks.stage import Place


def grid_candidates(protocol: ResolvedStudy) -> list[PlannedCandidate]:
    return [
        PlannedCandidate(model.name, config.name, target.name, precision, protocol.seeds)
        for model, config, target in product(protocol.models, protocol.configs, protocol.targets)
        for precision in protocol.weights[model.name].precisions(target.precisions)
        if protocol.only is None or f"{model.name}/{config.name}" in protocol.only
    ]


def judging(
    protocol: ResolvedStudy,
    findings: Findings,
    candidates: Sequence[PlannedCandidate],
    with_reference: bool = True,
) -> list[Goal]:
    # Seeds vary slowest, so that a study stopped half-way has something to say about every model.
    engines = [
        Place(one.model, one.config, seed, one.target, one.precision, "test")
        for seed in protocol.seeds
        for one in candidates
        if seed in one.seeds
    ]
    goals = []
    for engine in engines:
        if with_reference and not protocol.adapted and protocol.weights[str(engine.model)].library != "onnx":
            goals.append(Goal("reference", engine))
        if conventions.applies(protocol, engine):
            goals.append(Goal("conventions", engine))
        goals += [Goal("validate", replace(engine, split="val")), Goal("evaluate", engine)]
        if protocol.needs_rule:
            goals.append(Goal("fit_rule", engine))
        if protocol.scores_unknown_objects:
            goals += [Goal("unknown", replace(engine, split=part)) for part in UNKNOWN_PARTS]
    goals += [Goal("recognize")] * bool(protocol.lessons)
    # The file in production is scored and timed like any other. It has its rule already.
    for file in filter(None, (protocol.incumbent(target.name) for target in protocol.targets)):
        engines.append(engine := place_of(file, "test"))
        goals.append(Goal("evaluate", engine))
        if protocol.scores_unknown_objects:
            goals.append(Goal("unknown", replace(engine, split=UNKNOWN_PARTS[1])))
        if file.fp32_graph and "conversion" in protocol.requirements.topics:
            goals.append(Goal("evaluate", replace(engine, precision="fp32")))
    for candidate, fold in product(candidates, further_folds(protocol.dataset.folds)):
        config = in_fold(candidate.config, fold)
        engine = Place(
            candidate.model, config, candidate.seeds[0], candidate.target, candidate.precision, "test"
        )
        goals += [Goal("evaluate", engine), *[Goal("fit_rule", engine)] * protocol.needs_rule]
    return [
        *goals,
        *(Goal("benchmark", engine) for engine in engines),
        *retiming(protocol, findings, engines),
    ]
