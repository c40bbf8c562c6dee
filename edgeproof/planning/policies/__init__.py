"""One file per policy. Each defines `POLICY`."""

import importlib

from edgeproof.planning.policy import Policy
from edgeproof.study.resolved import ResolvedStudy

# A run follows the first that suits its protocol.
POLICIES = ("explain", "field", "convert", "search", "grid")


def policy_for(protocol: ResolvedStudy) -> Policy:
    policies: list[Policy] = [importlib.import_module(f"{__name__}.{name}").POLICY for name in POLICIES]
    return next(policy for policy in policies if policy.suits(protocol))
