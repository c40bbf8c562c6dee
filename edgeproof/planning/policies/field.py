"""Scoring field photographs with a shipped file: no training, no timing and no candidates."""

from edgeproof.planning.policy import Findings, Goal, Policy, Round
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks.build import place_of
from edgeproof.tasks.pack import FIELD


def _decide(protocol: ResolvedStudy, findings: Findings) -> Round:
    (file,) = protocol.production.values()
    return Round(f"Score the photographs with {file.name}.", [Goal("predict", place_of(file, FIELD))])


POLICY = Policy(
    "field", suits=lambda protocol: protocol.scores_the_field, decide=_decide, closing="field_report"
)
