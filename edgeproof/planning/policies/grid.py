"""The grid: every model under every config and seed, on every target and in each of its precisions."""

from edgeproof.planning.judging import grid_candidates, judging
from edgeproof.planning.policy import Findings, Goal, Policy, Round
from edgeproof.study.resolved import ResolvedStudy


def _decide(protocol: ResolvedStudy, findings: Findings) -> Round:
    candidates = grid_candidates(protocol)
    goals = [Goal("audit"), *judging(protocol, findings, candidates)]
    if any(goal.kind == "retime" for goal in goals):
        return Round(
            "The first timings leave p99 open, so those engines are timed once more, for longer.", goals
        )
    return Round("Every combination in the study.", goals, candidates)


POLICY = Policy("grid", suits=lambda protocol: True, decide=_decide)
