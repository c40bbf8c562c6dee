"""A policy of two rounds: weigh every model, then judge the lightest."""

from dataclasses import replace

from edgeproof.tasks.weigh import Weight

from edgeproof.planning.judging import grid_candidates, judging
from edgeproof.planning.policy import Goal, Policy, Round
from edgeproof.tasks.stage import Place


def decide(protocol, findings):
    candidates = grid_candidates(protocol)
    goals = [Goal("weigh", Place(one.model, one.config, 0)) for one in candidates]
    if not findings.stages:
        return Round("Weigh them.", goals, candidates)
    lightest = min(goals, key=lambda goal: findings.info(goal, Weight).n_bytes).place.model
    kept = [one for one in candidates if one.model == lightest]
    dropped = [replace(one, reason="Heavier.") for one in candidates if one not in kept]
    return Round("Judge the lightest.", judging(protocol, findings, kept, with_reference=False), dropped)


POLICY = Policy("lightest", suits=lambda protocol: protocol.name == "light", decide=decide)
