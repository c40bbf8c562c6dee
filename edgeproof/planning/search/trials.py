"""A trial is one network at one input size. What it has shown at each rung, and what its next would cost."""

import math
from dataclasses import dataclass, field
from enum import IntEnum

from edgeproof.db.tables.audit import AuditInfo
from edgeproof.db.tables.search import ValidationScore
from edgeproof.db.tables.training import TrainingInfo
from edgeproof.planning.search.speed import Network, Speed, n_pixels
from edgeproof.study.config import Config
from edgeproof.study.preprocessing import Size, in_pixels
from edgeproof.tasks import costs
from edgeproof.tasks.stage import Place


class Rung(IntEnum):
    """How much a trial is given. Each rung keeps only the best of the one before."""

    PROBE = 0  # a head that is fitted on its frozen features
    SHORT = 1  # a short training, where there is time to compare several
    FULL = 2  # the training that is meant to ship


@dataclass(frozen=True)
class Training:
    config: Config
    info: TrainingInfo
    score: ValidationScore


@dataclass(eq=False)
class Trial:
    network: Network
    size: Size
    data: AuditInfo
    is_held_back: bool = False  # a limit on speed keeps it below the size that the pictures call for
    is_timed_in_full: bool = False  # and met the limit on p99, so its trained file needs no timing of its own
    shrunk_from: "Trial | None" = None  # which proved too slow, and whose training this one continues
    probe: ValidationScore | None = None
    trainings: dict[Rung, Training] = field(default_factory=dict)
    has_failed: bool = False

    def __str__(self) -> str:
        return f"{self.model} at {in_pixels(self.size)}"

    @property
    def model(self) -> str:
        return self.network.model

    @property
    def speed(self) -> Speed:
        return self.network.speed(self.size)

    @property
    def timed_p99_ms(self) -> float | None:
        return self.speed.p99_ms if self.speed.is_timed else None

    @property
    def reduction(self) -> float:
        """How many times smaller than they are it sees the pictures."""
        return usual_side(self.data) / math.sqrt(n_pixels(self.size))

    @property
    def training(self) -> Training:
        """Its longest so far."""
        return self.trainings[max(self.trainings)]

    @property
    def original(self) -> "Trial":
        """Itself, before any shrinking."""
        return self.shrunk_from.original if self.shrunk_from else self

    @property
    def main_training(self) -> TrainingInfo:
        """The one in which it learned the task."""
        return self.original.training.info

    def workload(self, precision: str | None = None) -> costs.Workload:
        budget, network = self.network.budget, self.network
        config, speed = network.at(network.first_size), self.speed
        place = Place(
            self.model,
            config.name,
            budget.protocol.seeds[0],
            budget.target.name,
            precision or network.precision,
        )
        is_known = speed.is_timed or builds_slowly(network)
        engine_seconds = speed.p50_ms / 1000 if is_known else None
        return costs.Workload(
            budget.protocol, place, self.data.counts, network.costs(self.size), engine_seconds
        )

    @property
    def precisions(self) -> list[str]:
        """The files to make of it. A lower precision is only ever faster or smaller."""
        budget = self.network.budget
        lower = budget.protocol.prefer != "accuracy" and "int8" in budget.target.precisions
        return list(dict.fromkeys([self.network.precision, *["int8"] * lower]))

    def closing_seconds(self, is_timed: bool = True) -> float:
        """To build and judge those files."""
        seconds = costs.closing_seconds([self.workload(name) for name in self.precisions], is_timed)
        if is_timed and self.is_timed_in_full:
            seconds -= costs.COSTS["benchmark"](self.workload()).core_seconds
        return seconds

    @property
    def seconds(self) -> float:
        """For its training, if it were the only one left on its trainer. Every fold trains it again."""
        budget = self.network.budget
        turns = math.ceil(((budget.protocol.dataset.folds or 1) - 1) / budget.n_trainers)
        closing = self.closing_seconds() + turns * self.closing_seconds(is_timed=False)
        return (budget.left - closing) / (1 + turns)

    @property
    def images(self) -> float:
        """How many it would train on in those seconds."""
        return self.images_in(self.seconds)

    def images_in(self, seconds: float) -> float:
        """How many it trains on in that time."""
        return (
            max(seconds - costs.around_training(self.workload()), 1) / self.workload().seconds_to_train_on_one
        )


def enough_images(data: AuditInfo) -> int:
    """A network needs about this many, repeats included, to adapt at all."""
    return min(max(6 * data.counts["train"], 4000), 12_000)


def usual_side(data: AuditInfo) -> float:
    """Of a square with the median picture's area."""
    return math.sqrt(math.prod(data.sizes[1])) if data.sizes else data.short_side


def builds_slowly(network: Network) -> bool:
    return costs.build_seconds(network.budget.target) > 0


def errors(score: ValidationScore) -> float:
    """One smooth figure, where lower is better: the mean of what is required and of the balanced loss."""
    return math.sqrt((1.01 - score.value + score.error) * (score.loss + 0.02))


def ranked(trials: list[Trial]) -> list[Trial]:
    """Trained ones, best first: by what is required, and by the balanced loss where that cannot tell."""
    if not trials:
        return []
    top = max((trial.training.score for trial in trials), key=lambda score: score.value)

    def rank(trial: Trial) -> tuple[float, float]:
        score = trial.training.score
        return max(top.value - 2 * top.error - score.value, 0), score.loss

    return sorted(trials, key=rank)
