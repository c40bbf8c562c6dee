"""Which line is trained next.

This is successive halving (Li et al., "A System for Massively Parallel Hyperparameter Tuning", 2020) in an
order that starts cheap: the leading line takes its next step, and other lines share a fixed part of the
effort. The order never depends on the budget, which only says where to stop: at the first step that does not
fit, the leader gets what is left. So a larger budget repeats the steps of a smaller one, and reuses them.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from edgeproof.db.info import Info
from edgeproof.planning.policy import Goal
from edgeproof.planning.search.lines import Line, Move, Step, Trainer
from edgeproof.planning.search.speed import Speed
from edgeproof.study.config import PRESETS
from edgeproof.study.search import OPEN_CONFIG
from edgeproof.tasks.stage import Place

EXPLORING_SHARE = 0.3  # of all effort, for lines other than the leader
MOST_LEVELS = 10
SHORTEST_LAST_STEP = 0.25  # of its full length
OPENING_SECONDS = 30  # to download and time another model, roughly


class Climb:
    def __init__(self, trainer: Trainer, closing_price: Callable[[Speed], float]) -> None:
        """`closing_price` is what must be left of the budget to finish a model of that speed."""
        self.trainer, self.ledger, self._closing_price = trainer, trainer.ledger, closing_price
        protocol = self.ledger.protocol
        self.lines: list[Line] = []
        self.unopened = [
            Line(model.name, config)
            for model, config in product(protocol.models, protocol.configs)
            if config.epochs and protocol.weights[model.name].library != "onnx"
        ]
        self.ran_out = False
        self._too_slow: list[tuple[float, Line]] = []
        self._effort = {"leading": 0.0, "exploring": 0.0}

    @property
    def leader(self) -> Line | None:
        lines = [line for line in self.lines if line.steps and line.role == "candidate"]
        return max(lines, key=lambda line: (line.best.score, len(line.steps)), default=None)

    @property
    def margin(self) -> float:
        """One standard error of the leader's validation score."""
        score = min(max(self.leader.best.score if self.leader else 0, 0.5), 0.99)
        return math.sqrt(score * (1 - score) / max(self.trainer.data.counts["val"], 1))

    def run(self) -> None:
        while choice := self._choose():
            purpose, move = choice
            if not self._fits(move, self._follow_up_price(move.line) if purpose == "exploring" else 0):
                self.ran_out = True
                self._last_step(move if purpose == "leading" else self._leading_move())
                return
            self._effort[purpose] += move.effort
            self._train(move)

    def _choose(self) -> tuple[str, Move] | None:
        if self.leader is None:
            return next((("leading", move) for move in self._first_steps()), None)
        leading = self._leading_move()
        allowed = (
            self._effort["leading"] * EXPLORING_SHARE / (1 - EXPLORING_SHARE) - self._effort["exploring"]
        )
        for move in self._explorations(self.leader):
            if leading is None or move.effort <= allowed or self._is_better_value(move, leading):
                return "exploring", move
        return ("leading", leading) if leading else None

    def _is_better_value(self, rival: Move, leading: Move) -> bool:
        """For a line that trails only because it started later. It need not wait for its share."""
        line, leader = rival.line, leading.line
        return (
            rival.effort <= leading.effort
            and self._may_overtake(line, leader)
            and self._lead_at_same_level(line, leader) > self.margin
        )

    def _train(self, move: Move) -> None:
        if move.line not in self.lines:
            self.lines.append(move.line)
        self.trainer.train(move)

    def _fits(self, move: Move, reserved: float = 0) -> bool:
        speeds = [move.speed] * (move.line.role == "candidate") + (
            [self.leader.best.speed] if self.leader else []
        )
        return self.trainer.price(move) + reserved + max(map(self._closing_price, speeds)) <= self.ledger.left

    def _follow_up_price(self, rival: Line) -> float:
        """The seconds that must be left after a rival's step: those of half the leader's next step.

        A step that cannot win by itself is useful only if there is time left to act on its result.
        """
        move = self._leading_move()
        if move is None or self._may_overtake(rival, move.line):
            return 0
        return self.trainer.price(replace(move, speed=move.line.steps[-1].speed, images=move.images // 2))

    def _may_overtake(self, rival: Line, leader: Line) -> bool:
        """Whether the rival's next step would lead, if it gained as much as the leader's did."""
        level = len(rival.steps)
        if rival.role != "candidate" or not 0 < level < len(leader.steps):
            return False
        gain = leader.steps[level].score - leader.steps[level - 1].score
        return rival.steps[-1].score + gain > leader.best.score

    def _last_step(self, move: Move | None) -> None:
        """Give the leader what is left. However small the budget, one step is trained."""
        if move is None:
            return
        steps = move.line.steps
        # A short step cannot adapt the network to a new size, so it keeps the size if that makes it longer.
        options = [(share, move.speed) for share in (1, 0.75, 0.5)]
        options += [
            (share, steps[-1].speed if steps else move.speed) for share in (0.5, 0.375, SHORTEST_LAST_STEP)
        ]
        for share, speed in options:
            shorter = replace(move, speed=speed, images=self.trainer.whole_epochs(share * move.images))
            # Cutting the only step further is pointless once it is a small part of what is spent anyway.
            is_short = share == SHORTEST_LAST_STEP or 2 * self.trainer.price(shorter) < self.ledger.spent
            if self._fits(shorter) or (self.leader is None and is_short):
                self._train(shorter)
                return

    def _leading_move(self) -> Move | None:
        leader = self.leader
        if leader is None:
            return None
        teacher = self._teacher(leader)
        is_news = teacher is not None and not leader.steps[-1].config.distill_from
        return self.trainer.next_move(leader, teacher) if is_news or self._improves(leader) else None

    def _improves(self, line: Line) -> bool:
        """False once two steps in a row have gained nothing that matters, or nothing is left to gain."""
        scores = [step.score for step in line.steps]
        if len(scores) < 3:
            return True
        gain = max(scores[-2:]) - max(scores[:-2])
        return len(scores) < MOST_LEVELS and max(scores) < 1 and gain > self.ledger.protocol.min_gain

    def _explorations(self, leader: Line) -> Iterator[Move]:
        """Most promising first."""
        others = [line for line in self.lines if line is not leader and line.steps and line.role != "half"]
        others = sorted(filter(self._improves, others), key=lambda line: -len(line.steps))
        yield from self._next_moves([line for line in others if self._keeps_up(line, leader)])
        yield from self._first_steps()
        if self.falls_short(leader) and (len(leader.steps) >= 3 or leader.is_over):
            yield from self._remedies(leader)
        # A model that starts slowly may end best, so each is kept within three steps of the leader.
        yield from self._next_moves(
            [line for line in others if not line.variant and len(line.steps) + 3 <= len(leader.steps)]
        )
        yield from self._other_recipes(leader)

    def _next_moves(self, lines: list[Line]) -> Iterator[Move]:
        return filter(None, map(self.trainer.next_move, lines))

    def _keeps_up(self, line: Line, leader: Line) -> bool:
        """Another recipe must beat the leader at the same level. Another model may trail it by the noise."""
        return self._lead_at_same_level(line, leader) > self.margin * (1 if line.variant else -1)

    def _lead_at_same_level(self, line: Line, leader: Line) -> float:
        return line.steps[-1].score - max(step.score for step in leader.steps[: len(line.steps)])

    def _first_steps(self) -> Iterator[Move]:
        """That of the next model and config that can be had, and can meet the limits."""
        while self.unopened and (
            self.leader is None
            or self.ledger.left > self._closing_price(self.leader.best.speed) + OPENING_SECONDS
        ):
            line = self.unopened[0]
            if line not in self.lines and self._is_available(line) and (move := self.trainer.next_move(line)):
                if move.speed.fault is None:
                    yield move
                    return
                self._too_slow.append((move.speed.effort, line))
            self.unopened.pop(0)

    def _is_available(self, line: Line) -> bool:
        fetch = Goal("fetch", Place(line.model))
        if self.ledger.protocol.weights[line.model].origin != "library" or self.ledger.get(fetch, Info):
            return True
        reason = "Its weights could not be downloaded, so it was skipped."
        self.ledger.note(line.model, line.base.name, self.ledger.target.precisions[0], reason=reason)
        return False

    def falls_short(self, line: Line) -> bool:
        floor = self.ledger.protocol.requirements.top1
        return floor is not None and line.best.score < floor + self.margin

    def _teacher(self, student: Line) -> Step | None:
        teachers = [line.best for line in self.lines if line.role == "teacher" and line.steps]
        best = max(teachers, key=lambda step: step.score, default=None)
        return best if best and best.score > student.best.score else None

    def _remedies(self, leader: Line) -> Iterator[Move]:
        """For a leader that is not accurate enough: a teacher, and a test of what more photographs bring."""
        if self._too_slow and not any(line.role == "teacher" for line in self.lines):
            largest = max(self._too_slow, key=lambda pair: pair[0])[1]
            yield from self._next_moves([Line(largest.model, largest.base, "teacher")])
        if leader.is_over and (teacher := self._teacher(leader)) and not self._has(leader, "distilled"):
            branch = Line(leader.model, leader.base, variant="distilled", steps=leader.steps[:-1])
            yield from filter(None, [self.trainer.next_move(branch, teacher)])
        half = next((line for line in self.lines if line.role == "half"), None)
        half = half or Line(leader.model, leader.base, "half", "half", {"train_fraction": 0.5})
        if len(half.steps) + 1 < len(leader.steps):
            yield from self._next_moves([half])

    def _other_recipes(self, leader: Line) -> Iterator[Move]:
        """Each repeats the leader's last step but one with one change, where the study leaves that open."""
        if len(leader.steps) < 3:
            return
        repeated = leader.steps[-2]
        recipes: dict[str, dict[str, Any]] = {}
        if leader.base.lr == "auto":
            recipes["lower-lr"] = {"lr": float(f"{repeated.lr / 3:.2g}")}
        if leader.base.name == OPEN_CONFIG:
            recipes["strong"] = {"augment": "strong", **PRESETS["strong"]}
        if leader.base.lr == "auto":
            recipes["higher-lr"] = {"lr": float(f"{repeated.lr * 2:.2g}")}
        yield from self._next_moves(
            [
                Line(
                    leader.model, leader.base, "candidate", name, leader.changes | changes, leader.steps[:-2]
                )
                for name, changes in recipes.items()
                if not self._has(leader, name)
            ]
        )

    def _has(self, line: Line, variant: str) -> bool:
        return any(
            (other.model, other.base, other.variant) == (line.model, line.base, variant)
            for other in self.lines
        )
