"""The search: find the file to ship within a budget. `planning/search/` has its parts."""

from edgeproof.planning.policy import Policy
from edgeproof.planning.search.run import decide

POLICY = Policy("search", suits=lambda protocol: protocol.search is not None, decide=decide)
