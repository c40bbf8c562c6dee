"""From an engine's logits under each condition to the range in which its requirements hold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from edgeproof.explain.schema import Level, Limit, Stressed
from edgeproof.images.appearance import MEASURES, appearance
from edgeproof.images.conditions import CONDITIONS, LEVELS, UNCHANGED
from edgeproof.metrics import Requirement
from edgeproof.metrics.declared.accuracy import TOP1
from edgeproof.metrics.declared.inspection import FALSE_REJECTS, MISSED
from edgeproof.metrics.figures import Figure
from edgeproof.metrics.observations import Observations
from edgeproof.metrics.outputs import Outputs
from edgeproof.metrics.rule import Answers, DecisionRule
from edgeproof.stats.bounds import subset_units
from edgeproof.stats.noise import Array
from edgeproof.study.explained import Range

SLACK = 0.03
"""Where no requirement sets a limit, a figure may be this much worse than on the unchanged images."""
LEAST_SAME_ANSWERS = 0.95
"""What must hold for images without labels."""


@dataclass(frozen=True)
class Scorer:
    """The images' labels, and how the file decides."""

    classes: Sequence[str]
    rule: DecisionRule | None
    labels: Array | None
    units: Array | None = None

    @property
    def good(self) -> list[int]:
        return self.rule.good if self.rule else []

    def take(self, rows: Array) -> "Scorer":
        labels = None if self.labels is None else self.labels[rows]
        return replace(self, labels=labels, units=subset_units(self.units, rows))

    def observe(self, logits: Array) -> Observations:
        labels = logits.argmax(axis=1) if self.labels is None else self.labels
        return Observations.of(Outputs(logits, labels, self.units), self.classes, self.rule)

    def answers(self, logits: Array) -> Answers:
        answers = replace(self, labels=None, units=None).observe(logits).answers
        assert answers
        return answers

    def finds(self, logits: Array, labels: Array) -> Array:
        """Whether each image gets its label or, in an inspection, is stopped for a defect of any kind."""
        answers = self.answers(logits)
        return np.asarray(answers.decisions != "pass" if self.good else answers.named == labels)


def under_conditions(
    scorer: Scorer, required: Sequence[Requirement], logits: Array, fp32: Array | None
) -> tuple[list[Limit], list[Level]]:
    """`logits` and `fp32` are (levels, images, classes): the unchanged images, then each of `LEVELS`."""
    needs = _needs(scorer.observe(logits[0]), required) if scorer.labels is not None else []
    limits = [
        Limit(
            requirement=need.metric.key,
            class_name=need.class_name,
            label=need.label,
            limit=need.limit,
            is_ceiling=need.metric.is_ceiling,
            is_required=need in required,
        )
        for need in needs
    ]
    return limits, [
        Level(
            name=name,
            level=level,
            **dict(_stressed(scorer, needs, logits[0], logits[at])),
            fp32=None if fp32 is None else _stressed(scorer, needs, fp32[0], fp32[at]),
        )
        for at, (name, level) in enumerate([(UNCHANGED, 0), *LEVELS])
    ]


def ranges(levels: Sequence[Level], crops: Sequence[Array]) -> list[Range]:
    found, unchanged = [], _looks(crops)
    for name, condition in CONDITIONS.items():
        own = [level for level in levels if level.name == name]
        held = [level.level for level in takewhile(lambda level: level.holds, own)]
        in_fp32 = [level.level for level in takewhile(lambda level: level.fp32 and level.fp32.holds, own)]
        bound = None
        if condition.measure:
            at = MEASURES.index(condition.measure)
            bound = _looks(condition.applied(crops, held[-1]))[at] / max(unchanged[at], 1e-6) if held else 1
        found.append(
            Range(
                name=name,
                level=held[-1] if held else None,
                fails_at=own[len(held)].level if len(held) < len(own) else None,
                breaks_at=next((level.level for level in own if level.breaks), None),
                is_weak=any(level.breaks for level in own[:-1]),
                fp32_level=in_fp32[-1] if in_fp32 else None,
                measure=condition.measure,
                bound=bound,
            )
        )
    return found


def _looks(crops: Iterable[Array]) -> Array:
    return np.asarray(np.median([*map(appearance, crops)], axis=0))


def _needs(unchanged: Observations, required: Sequence[Requirement]) -> list[Requirement]:
    """The limits that each level is held to. One that the unchanged images already miss is relaxed."""

    def from_here(need: Requirement) -> Requirement | None:
        if (figure := _figure(need, unchanged)) is None:
            return None
        if need in required and _holds(need, figure):
            return need
        limit = figure.value + (SLACK if need.metric.is_ceiling else -SLACK)
        return replace(need, limit=min(max(limit, 0), 1))

    of_images = [need for need in required if need.metric.is_about_outputs and not need.metric.needs_unknown]
    needs = list(filter(None, map(from_here, of_images)))
    # Rejecting every part misses no defect. And a class at 0% cannot get worse, however the others do.
    is_enough = needs and all(need in required for need in needs)
    always = (MISSED, FALSE_REJECTS) if unchanged.good else () if is_enough else (TOP1,)
    covered = {need.metric for need in needs if need.class_name is None}
    return needs + list(filter(None, (from_here(Requirement(m, -1)) for m in always if m not in covered)))


def _stressed(scorer: Scorer, needs: Sequence[Requirement], unchanged: Array, logits: Array) -> Stressed:
    seen, before, after = scorer.observe(logits), scorer.answers(unchanged), scorer.answers(logits)
    same = float(((before.decisions == after.decisions) & (before.named == after.named)).mean())
    figures = [_figure(need, seen) for need in needs]
    missed = [need for need, figure in zip(needs, figures, strict=True) if not _holds(need, figure)]
    holds = not missed if needs else same >= LEAST_SAME_ANSWERS
    return Stressed(
        top1=None if scorer.labels is None else float(seen.right().mean()),
        same_answers=same,
        figures=figures,
        holds=holds,
        breaks=any(_is_worse(scorer, need, unchanged, logits) for need in missed) if needs else not holds,
    )


def _is_worse(scorer: Scorer, need: Requirement, unchanged: Array, logits: Array) -> bool:
    """Whether it is worse than unchanged beyond noise. The parts are the same, so each image counts."""
    before, after = (_figure(need, replace(scorer, units=None).observe(own)) for own in (unchanged, logits))
    if before is None or after is None:
        return True
    return after.low > before.value if need.metric.is_ceiling else after.high < before.value


def _figure(need: Requirement, seen: Observations) -> Figure | None:
    estimate = need.measure(seen)
    return None if estimate is None or isinstance(estimate, str) else Figure.of(estimate)


def _holds(need: Requirement, figure: Figure | None) -> bool:
    return figure is not None and need.status(figure.value, figure.value) != "missed"
