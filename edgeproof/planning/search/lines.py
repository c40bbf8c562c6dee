"""The trainings of a search.

A *line* is one model with one recipe. It is trained in *steps*: each goes on from the weights of the one
before, sees twice as many images, and is one size larger as long as the limits allow. A step's number in its
line is its *level*, from 0.
"""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any, Literal

from edgeproof.db.tables.audit import AuditInfo
from edgeproof.db.tables.training import TrainingInfo
from edgeproof.planning.policy import Goal
from edgeproof.planning.search.ledger import Ledger
from edgeproof.planning.search.speed import Speed, measure, size_name
from edgeproof.study.config import Config
from edgeproof.study.preprocessing import Size
from edgeproof.tasks.stage import Place

SIZES = (32, 48, 64, 96, 128, 160, 192, 224, 256, 320)
FIRST_SIZE, LARGEST_TRAINED = 96, 256
FIRST_IMAGES = (1000, 2000)  # a first step sees one epoch, but no fewer and no more images than these
MOST_ENLARGED = 5  # times the images' own size; the first step enlarges them at most twice
STARTING_SECONDS = 8.0  # of a step, before any has been timed: loading weights and decoding images


@dataclass(frozen=True, eq=False)
class Step:
    model: str
    config: Config
    speed: Speed
    images: int  # seen in this step
    score: float = 0  # top-1 on the validation images
    lr: float = 0
    seconds: float = 0
    epoch_seconds: float = 0

    @property
    def effort(self) -> float:
        return self.images * self.speed.effort

    def __str__(self) -> str:
        return f"{self.model}/{self.config.name}"


@dataclass(eq=False)
class Line:
    model: str
    base: Config
    # A teacher is too slow to ship. "half" has half the photographs, to show what more of them would bring.
    role: Literal["candidate", "teacher", "half"] = "candidate"
    variant: str = ""  # how its recipe differs from `base`
    changes: dict[str, Any] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    is_over: bool = False  # it failed, or has had all the epochs that its config allows

    @property
    def best(self) -> Step:
        return max(reversed(self.steps), key=lambda step: step.score)


@dataclass(frozen=True)
class Move:
    """The next step of a line, before it is trained."""

    line: Line
    speed: Speed
    images: int
    teacher: Step | None = None

    @property
    def effort(self) -> float:
        """A teacher only runs forwards, which is a third of training."""
        return self.images * (self.speed.effort + (self.teacher.speed.effort / 3 if self.teacher else 0))


class Trainer:
    """Plans, prices and runs steps."""

    def __init__(self, ledger: Ledger, data: AuditInfo) -> None:
        self.ledger, self.data = ledger, data
        self.trained: list[Step] = []
        self._numbers = itertools.count(1)

    def sizes(self, model: str, base: Config) -> list[Size]:
        """Those that the line may have, smallest first. A config that sets its size keeps it."""
        weights = self.ledger.protocol.weights[model]
        if base.image_size or base.train_size or base.resize or weights.sizes != "any":
            return [base.preprocessing(weights).image_size]
        most = max(MOST_ENLARGED * self.data.short_side, SIZES[2], weights.min_size)
        return [size for size in SIZES if weights.min_size <= size <= most]

    def first_speed(self, model: str, base: Config) -> Speed | None:
        """At the size of a first step or, if that is too slow, at the largest smaller one that is not."""
        sizes, most = self.sizes(model, base), min(FIRST_SIZE, 2 * self.data.short_side)
        speed = None
        for size in reversed([size for size in sizes if isinstance(size, int) and size <= most] or sizes[:1]):
            speed = measure(self.ledger, model, base, size)
            if speed is None or speed.fault is None:
                break
        return speed

    def larger(self, line: Line, speed: Speed, most: int) -> Speed | None:
        """One size up, if there is one that the limits allow."""
        sizes = self.sizes(line.model, line.base)
        for size in sizes[sizes.index(speed.size) + 1 :][:1]:
            found = (
                measure(self.ledger, line.model, line.base, size)
                if isinstance(size, int) and size <= most
                else None
            )
            if found and (found.fault is None or line.role == "teacher"):
                return found
        return None

    def next_move(self, line: Line, teacher: Step | None = None) -> Move | None:
        n_train, epochs = self.data.counts["train"], line.base.epochs
        allowed = epochs * n_train - sum(step.images for step in line.steps)
        if line.is_over or allowed < min(n_train, FIRST_IMAGES[0]):
            line.is_over = True
            return None
        # If the config allows few epochs, the first step takes a seventh, so that three steps fit.
        first = min(max(n_train, FIRST_IMAGES[0]), FIRST_IMAGES[1], math.ceil(epochs / 7) * n_train)
        if line.steps:
            speed: Speed | None = (
                self.larger(line, line.steps[-1].speed, LARGEST_TRAINED) or line.steps[-1].speed
            )
        else:
            speed = self.first_speed(line.model, line.base)
        if speed is None:
            line.is_over = True
            return None
        return Move(line, speed, self.whole_epochs(min(first << len(line.steps), allowed)), teacher)

    def whole_epochs(self, images: float) -> int:
        n_train = self.data.counts["train"]
        return int(images // n_train * n_train if images >= n_train else max(images, 2))

    def price(self, move: Move) -> float:
        """The seconds that it should take, going by this model's last step, or else by another's."""
        alike = [step for step in self.trained if step.model == move.line.model]
        if not self.trained:
            return STARTING_SECONDS + 3 * move.images * move.speed.cpu_seconds
        last = (alike or self.trained)[-1]
        around = (last.seconds - last.epoch_seconds) * max(1.0, move.speed.effort / last.speed.effort)
        return around + last.epoch_seconds * move.effort / last.effort * (1 if alike else 1.5)

    def train(self, move: Move) -> None:
        line, ledger = move.line, self.ledger
        n_train = self.data.counts["train"] * line.changes.get("train_fraction", 1)
        epochs = max(1, round(move.images / n_train))
        config = ledger.add_config(
            line.base,
            "-".join(
                filter(
                    None,
                    [
                        f"step{next(self._numbers)}",
                        size_name(move.speed.size),
                        line.variant,
                    ],
                )
            ),
            image_size=move.speed.size,
            epochs=epochs,
            warmup_epochs=line.base.filled().model_dump()["warmup_epochs"] * epochs / line.base.epochs,
            epoch_images=move.images if move.images < n_train else None,
            continue_from=line.steps[-1].config.name if line.steps else None,
            distill_from=str(move.teacher) if move.teacher else None,
            qat_epochs=0,
            **line.changes,
        )
        goal = Goal("fine_tune", Place(line.model, config.name, ledger.protocol.seeds[0]))
        ledger.note(line.model, config.name, move.speed.precision, p99_ms=move.speed.p99_ms)
        found = ledger.get(goal, TrainingInfo)
        if found is None:
            line.is_over = True
            ledger.note(
                line.model,
                config.name,
                move.speed.precision,
                reason=f"Its training failed: {ledger.cause(goal)}",
            )
            return
        step = Step(
            line.model,
            config,
            move.speed,
            move.images,
            found.val_top1 or 0,
            found.lr or 0,
            ledger.seconds(goal),
            found.epoch_seconds,
        )
        line.steps.append(step)
        self.trained.append(step)
        ledger.note(line.model, config.name, move.speed.precision, val_top1=step.score)
