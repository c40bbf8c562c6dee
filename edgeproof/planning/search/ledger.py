"""What a search has asked for and spent.

The search is written as if it ran each stage itself. In fact it is replayed from its beginning in every
round: `need` returns at once for stages that have ended, and raises `Pending` at the first that has not. So
the same findings always lead to the same choices, whether they were computed now, before a crash or in an
earlier run.
"""

from dataclasses import replace
from typing import Any

from edgeproof.db.info import SomeInfo
from edgeproof.db.plans import PlannedCandidate
from edgeproof.planning.policy import Findings, Goal
from edgeproof.study.config import Config
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks import stage_kind

# What no stage's seconds include: starting the run, and Prefect's record of each stage.
START_SECONDS, SECONDS_PER_STAGE = 10.0, 0.7


class Pending(Exception):
    """The search cannot go on before these stages have ended."""

    def __init__(self, goals: tuple[Goal, ...]) -> None:
        self.goals = goals


class Ledger:
    def __init__(self, protocol: ResolvedStudy, findings: Findings) -> None:
        assert protocol.search
        self.protocol, self.findings = protocol.model_copy(update={"added_configs": []}), findings
        self.target = protocol.targets[0]
        self.budget, self.spent = 60 * protocol.search.minutes, START_SECONDS
        self.candidates: dict[tuple[str, ...], PlannedCandidate] = {}
        self.failed: list[Goal] = []
        self._seen: set[Goal] = set()
        self._charged: set[int | None] = set()

    @property
    def left(self) -> float:
        return self.budget - self.spent

    def add_config(self, base: Config, name: str, **changes: Any) -> Config:
        config = base.model_copy(update={"name": name, **changes})
        self.protocol = self.protocol.with_configs([config])
        return config

    def note(self, model: str, config: str, precision: str, **facts: Any) -> None:
        """Record a candidate on the first target, or change what is known of it."""
        blank = PlannedCandidate(model, config, self.target.name, precision, self.protocol.seeds[:1])
        self.candidates[blank.key] = replace(self.candidates.get(blank.key, blank), **facts)

    def need(self, *goals: Goal) -> None:
        if any(self.findings.ended(goal) is None for goal in goals):
            raise Pending(goals)
        for goal in goals:
            self._charge(goal.narrowed())

    def get(self, goal: Goal, shape: type[SomeInfo]) -> SomeInfo | None:
        """The stage's facts, or None if it failed."""
        self.need(goal)
        return self.findings.info(goal, shape)

    def seconds(self, goal: Goal) -> float:
        """A training that was resumed counts in full, though its last attempt ran only some epochs."""
        ended = self.findings.ended(goal)
        return max(ended.seconds, ended.info.get("epoch_seconds", 0)) if ended else 0

    def cause(self, goal: Goal) -> str:
        """Why a stage has no result: the first line of its own error, or of one that it waited for."""
        ended = self.findings.ended(goal)
        if ended and ended.error:
            return ended.error.splitlines()[0]
        causes = (self.cause(source) for source in self._sources(goal.narrowed()) if source in self.failed)
        return next(causes, "")

    def _charge(self, goal: Goal) -> None:
        if goal in self._seen or (ended := self.findings.ended(goal)) is None:
            return
        self._seen.add(goal)
        self.spent += SECONDS_PER_STAGE
        if ended.state != "done":
            self.failed.append(goal)  # its seconds would differ from run to run, so they do not count
        elif ended.result_id not in self._charged:
            self._charged.add(ended.result_id)
            self.spent += self.seconds(goal)
        for source in self._sources(goal):
            self._charge(source)

    def _sources(self, goal: Goal) -> list[Goal]:
        inputs = stage_kind(goal.kind).inputs(self.protocol, goal.place).values()
        return [Goal(one.kind, one.place).narrowed() for one in inputs]
