"""What a search has asked for, and the time that it has spent.

The search is written as if it ran each stage itself. In fact it is replayed from its beginning in every
round: `need` returns at once for stages that have ended, and raises `Pending` at the first that have not. So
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

START_SECONDS = 12.0  # before the first stage: imports, the list of images, and resolving the weights
LONGEST_PAUSE = 20.0  # between two stages. A longer one was an interruption, or the time between two runs.


class Pending(Exception):
    """The search cannot go on before these stages have ended. They may run side by side."""

    def __init__(self, goals: tuple[Goal, ...]) -> None:
        self.goals = goals


class Budget:
    def __init__(self, protocol: ResolvedStudy, findings: Findings) -> None:
        assert protocol.search
        self.protocol, self.findings = protocol.model_copy(update={"added_configs": []}), findings
        self.target = protocol.targets[0]
        self.seconds, self.n_trainers = 60 * protocol.search.minutes, protocol.search.n_trainers
        self.candidates: dict[tuple[str, ...], PlannedCandidate] = {}
        self.failed: list[Goal] = []
        self._seen: set[Goal] = set()
        self._spans: set[tuple[float, float]] = set()

    @property
    def spent(self) -> float:
        """The time on the clock while the stages so far were computed, in whichever run that was."""
        total, spans = START_SECONDS, sorted(self._spans)
        until = spans[0][0] if spans else 0
        for start, end in spans:
            total += max(end - (start if start - until > LONGEST_PAUSE else until), 0)
            until = max(until, end)
        return total

    @property
    def left(self) -> float:
        return self.seconds - self.spent

    @property
    def has_limits(self) -> bool:
        """Whether a file's speed or size matters."""
        return (
            bool(self.protocol.requirements.topics & {"speed", "size"}) or self.protocol.prefer != "accuracy"
        )

    def add_config(self, base: Config, name: str, **changes: Any) -> Config:
        config = base.model_copy(update={"name": name, **changes})
        if name not in [added.name for added in self.protocol.added_configs]:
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
        if ended.state == "done":
            # A training that was resumed counts in full, though its last attempt ran only some epochs.
            end = ended.started + ended.seconds
            self._spans.add((end - max(ended.seconds, ended.info.get("epoch_seconds", 0)), end))
        else:
            self.failed.append(goal)  # its time would differ from run to run, so it does not count
        for source in self._sources(goal):
            self._charge(source)

    def _sources(self, goal: Goal) -> list[Goal]:
        inputs = stage_kind(goal.kind).inputs(self.protocol, goal.place).values()
        return [Goal(source.kind, source.place).narrowed() for source in inputs]
