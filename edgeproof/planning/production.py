"""The stages that a study gains once one of its files is in production."""

from collections.abc import Iterator

from edgeproof.planning.policy import Goal
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks.stage import Place


def production_goals(protocol: ResolvedStudy) -> Iterator[Goal]:
    if protocol.lessons:
        yield Goal("recognize")
    for target in protocol.targets:
        if protocol.incumbent(target.name):
            yield Goal("predict", Place(target=target.name, split="test"))
