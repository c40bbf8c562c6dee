"""What a policy is given, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from edgeproof.db.info import SomeInfo
from edgeproof.db.plans import PlannedCandidate
from edgeproof.study.config import Config
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks import stage_kind
from edgeproof.tasks.stage import Place


@dataclass(frozen=True)
class Goal:
    """A stage that a run wants. The planner adds the stages that it needs."""

    kind: str
    place: Place = field(default_factory=Place)

    def narrowed(self) -> "Goal":
        """With only the parts of its place that tell two stages of its kind apart."""
        scope = stage_kind(self.kind).scope
        return Goal(self.kind, Place(**{name: getattr(self.place, name) for name in scope}))


@dataclass(frozen=True)
class Ended:
    """How a stage ended."""

    stage_id: int
    state: str  # done, failed, blocked or dropped
    seconds: float = 0  # of the attempt that made its result, in whichever run
    info: Mapping[str, Any] = field(default_factory=dict)
    error: str | None = None
    started: float = 0  # when that attempt began, in seconds on the database's clock
    result_id: int | None = None


@dataclass(frozen=True)
class Findings:
    """The evidence so far. Stages that score the test split are left out, so no policy can use them."""

    stages: Mapping[Goal, Ended] = field(default_factory=dict)

    def ended(self, goal: Goal) -> Ended | None:
        return self.stages.get(goal.narrowed())

    def info(self, goal: Goal, shape: type[SomeInfo]) -> SomeInfo | None:
        """None unless that stage is done."""
        ended = self.ended(goal)
        return shape.model_validate(ended.info) if ended and ended.state == "done" else None


@dataclass(frozen=True)
class Round:
    """A policy's answer. Goals and candidates that the run already has are ignored."""

    summary: str  # one sentence, for the terminal and the view `rounds`
    goals: Sequence[Goal]
    candidates: Sequence[PlannedCandidate] = ()  # one with a `reason` is dropped
    configs: Sequence[Config] = ()  # those that the policy made up, and that its goals name
    forgiven: Sequence[Goal] = ()  # failed stages that it has gone on without
    ran_out: bool | None = None  # once a search has ended, whether its budget stopped it


@dataclass(frozen=True)
class Policy:
    """`decide` is called when a run starts, and again whenever all its stages have ended.

    It must be a pure function, so that a resumed run makes the same choices. Once it asks for no new stage,
    the run's `closing` stage follows.
    """

    name: str
    suits: Callable[[ResolvedStudy], bool]
    decide: Callable[[ResolvedStudy, Findings], Round]
    closing: str = "verdict"
