"""Making a graph for a runtime that none of the study's targets has, so that nothing can measure it."""

from edgeproof.planning.policy import Policy, Round

POLICY = Policy(
    "convert",
    suits=lambda protocol: protocol.adapted is not None and protocol.adapted.graph_only,
    decide=lambda protocol, _: Round(f"Make the graph for {protocol.targets[0].runtime}.", []),
    closing="convert",
)
