"""Scoring field photographs with a shipped file: no training, no timing and no candidates."""

from edgeproof.planning.policy import Policy, Round

POLICY = Policy(
    "field",
    suits=lambda protocol: protocol.scores_the_field,
    decide=lambda protocol, _: Round(f"Score the photographs with {protocol.field_file.name}.", []),
    closing="field_report",
)
