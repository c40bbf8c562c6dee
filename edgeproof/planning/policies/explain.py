"""Explaining a shipped file. It needs no goals: the planner adds all that its closing stage reads."""

from edgeproof.planning.policy import Policy, Round

POLICY = Policy(
    "explain",
    suits=lambda protocol: protocol.explained is not None,
    decide=lambda protocol, _: Round(f"Explain {protocol.field_file.name}.", []),
    closing="explanation",
)
