"""Scoring field photographs with a shipped file: no training, no timing and no candidates."""

from edgeproof.planning.policy import Findings, Goal, Policy, Round
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks.prepare import FIELD
from edgeproof.tasks.stage import Place


def _decide(protocol: ResolvedStudy, findings: Findings) -> Round:
    (file,) = protocol.production.values()
    return Round(
        f"Score the photographs with {file.name}.", [Goal("predict", Place(target=file.target, split=FIELD))]
    )


POLICY = Policy(
    "field", suits=lambda protocol: protocol.scores_the_field, decide=_decide, closing="field_report"
)
