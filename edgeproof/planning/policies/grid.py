"""The grid: every model under every config and seed, on every target and in each of its precisions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from edgeproof.db.plans import PlannedCandidate
from edgeproof.planning.policy import Findings, Goal, Policy, Round
from edgeproof.study.protocol import Protocol
from edgeproof.tasks.stage import Place


def judging(protocol: Protocol, candidates: Sequence[PlannedCandidate]) -> Iterator[Goal]:
    """All that the verdict needs to know of these candidates."""
    # Seeds vary slowest, so that a study stopped half-way has something to say about every model.
    engines = [
        Place(one.model, one.config, seed, one.target, one.precision, "test")
        for seed in protocol.seeds
        for one in candidates
        if seed in one.seeds
    ]
    for engine in engines:
        if protocol.weights[str(engine.model)].library != "onnx":
            yield Goal("reference", engine)
        yield Goal("validate", replace(engine, split="val"))
        yield Goal("evaluate", engine)
    # Timings come last, because each needs the machine to itself.
    for engine in engines:
        yield Goal("benchmark", engine)


def _decide(protocol: Protocol, findings: Findings) -> Round:
    candidates = [
        PlannedCandidate(model.name, config.name, target.name, precision, protocol.seeds)
        for model, config, target in product(protocol.models, protocol.configs, protocol.targets)
        for precision in target.precisions
        if protocol.only is None or f"{model.name}/{config.name}" in protocol.only
    ]
    goals = [Goal("audit"), *judging(protocol, candidates)]
    return Round("Every combination in the study.", goals, candidates)


POLICY = Policy("grid", suits=lambda protocol: True, decide=_decide)
