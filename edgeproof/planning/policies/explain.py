"""Explaining a shipped file: its maps, their checks, and its outputs under each condition."""

from edgeproof.planning.policy import Findings, Goal, Policy, Round
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks import stage_kind
from edgeproof.tasks.stage import Place


def _decide(protocol: ResolvedStudy, findings: Findings) -> Round:
    (file,) = protocol.production.values()
    needed = stage_kind(POLICY.closing).inputs(protocol, Place()).values()
    return Round(f"Explain {file.name}.", [Goal(output.kind, output.place) for output in needed])


POLICY = Policy(
    "explain", suits=lambda protocol: protocol.explained is not None, decide=_decide, closing="explanation"
)
