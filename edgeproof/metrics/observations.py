"""All that is known of one file on some labelled images. Every metric is measured on this, on any split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgeproof.metrics.declared.answers import ANSWERED, ERROR, UNKNOWN_ACCEPTED
from edgeproof.metrics.declared.inspection import FALSE_REJECTS, MISSED
from edgeproof.metrics.figures import TimingSummary
from edgeproof.metrics.metric import Metric, Requirement
from edgeproof.metrics.outputs import Outputs
from edgeproof.metrics.rule import Answers, DecisionRule, Rates
from edgeproof.stats.bounds import Rate, Share, WorstClass, macro_share, subset_units
from edgeproof.stats.noise import Array
from edgeproof.stats.scores import predict


@dataclass(frozen=True)
class Paired:
    """Which images this file gets right, and which another does. Both are of shape (seeds, images)."""

    own: Array
    other: Array
    labels: Array
    units: Array | None
    is_same_file: bool = False


@dataclass(frozen=True)
class Observations:
    """Labels and named classes are positions in `classes`."""

    classes: Sequence[str]
    labels: Array
    label_rank: Array  # of shape (seeds, images), and 1 where the top class is right
    answers: Answers | None  # of one file; None where it needs a decision rule and has none
    units: Array | None = None  # equal for the photographs of one part: a group, or copies
    good: Sequence[str] = ()  # in an inspection
    has_top5: bool = False
    unknown: "Observations | None" = None  # on the objects of no class
    precision: str = "fp32"
    fp32: Paired | None = None
    baseline: Paired | None = None
    timing: TimingSummary | None = None
    includes_preprocessing: bool = True
    size_mb: float | None = None
    subject: str | None = None  # the class that a requirement is about

    @classmethod
    def of(
        cls, outputs: Outputs, classes: Sequence[str] = (), rule: DecisionRule | None = None
    ) -> "Observations":
        """From logits, whose columns `classes` names. Without a rule, it always answers."""
        classes = classes or [str(column) for column in range(outputs.logits.shape[1])]
        named, confidence, rank = predict(outputs.logits, outputs.labels)
        return cls(
            classes,
            outputs.labels,
            rank[None],
            rule.apply(outputs.logits) if rule else always_answering(named, confidence),
            outputs.units,
            good=[classes[column] for column in rule.good] if rule else (),
            has_top5=len(classes) > 5,
            unknown=cls.of(outputs.unknown, classes, rule) if outputs.unknown else None,
        )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def tested_classes(self) -> set[str]:
        return {self.classes[label] for label in np.unique(self.labels)}

    # Which images are what. Each gives one boolean for each image.

    @property
    def every_image(self) -> Array:
        return np.ones(len(self), bool)

    @property
    def is_good(self) -> Array:
        return np.isin(self.labels, self._positions(self.good))

    @property
    def is_of_subject(self) -> Array:
        """Every image, unless the requirement is about one class."""
        return np.isin(self.labels, self._positions([self.subject])) if self.subject else self.every_image

    @property
    def is_named_subject(self) -> Array:
        assert self.answers
        return np.isin(self.answers.named, self._positions([self.subject]))

    @property
    def is_named_rightly(self) -> Array:
        assert self.answers
        return np.asarray(self.answers.named == self.labels)

    @property
    def is_answered(self) -> Array:
        return ~self.decided("not_sure", "review")

    def decided(self, *decisions: str) -> Array:
        assert self.answers
        return np.isin(self.answers.decisions, decisions)

    def right(self, top: int = 1) -> Array:
        """For each seed and image, whether the label is among the `top` classes."""
        return self.label_rank <= top

    # Estimates, whose bounds allow for the units.

    def share(self, right: Array) -> Share:
        return Share.of(right, self.units)

    def mean_recall(self) -> Share:
        return macro_share(self.right(), self.labels, self.units)

    def worst_recall(self) -> WorstClass:
        return WorstClass.of(self.right(), self.labels, self.units)

    def rate(self, among: Array, events: Array) -> Rate | None:
        """A share of parts in an inspection or for one class, and otherwise of images. None of no image."""
        chosen = np.flatnonzero(among)
        count = Rate.of_parts if self.good or self.subject else Rate.of
        return count(events[chosen], subset_units(self.units, chosen)) if len(chosen) else None

    def rates(self) -> Rates:
        """What its decision rule does."""

        def value(metric: Metric) -> float | None:
            return getattr(Requirement(metric, 0).measure(self), "value", None)

        return Rates(
            n_images=len(self),
            answered=value(ANSWERED) or 0,
            error=value(ERROR),
            n_unknown=len(self.unknown or ()),
            unknown_accepted=value(UNKNOWN_ACCEPTED),
            missed=value(MISSED) if self.good else None,
            false_rejects=value(FALSE_REJECTS),
        )

    def joined(self, others: Sequence["Observations"]) -> "Observations":
        """With those of other folds, which have the same classes and no part in common with it."""
        folds, units, n_units = [self, *others], [], 0
        for fold in folds:
            units.append(n_units + (np.arange(len(fold)) if fold.units is None else fold.units))
            n_units += len(fold)
        answers = [fold.answers for fold in folds if fold.answers]
        columns = map(np.concatenate, zip(*answers, strict=True))
        return replace(
            self,
            labels=np.concatenate([fold.labels for fold in folds]),
            label_rank=np.concatenate([fold.label_rank for fold in folds], axis=1),
            answers=Answers(*columns) if len(answers) == len(folds) else None,
            units=subset_units(np.concatenate(units), np.arange(n_units)),
        )

    def _positions(self, names: Sequence[str | None]) -> list[int]:
        return [position for position, name in enumerate(self.classes) if name in names]


def always_answering(named: Array, confidence: Array) -> Answers:
    return Answers(named, np.full(len(named), "answer"), confidence)
