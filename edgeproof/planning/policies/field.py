"""Scoring field photographs with a shipped file: no training, no timing and no candidates."""

from edgeproof.planning.policy import Findings, Policy, Round
from edgeproof.study.resolved import ResolvedStudy


def _decide(protocol: ResolvedStudy, findings: Findings) -> Round:
    (file,) = protocol.production.values()
    return Round(f"Score the photographs with {file.name}.", [])


POLICY = Policy(
    "field", suits=lambda protocol: protocol.scores_the_field, decide=_decide, closing="field_report"
)
