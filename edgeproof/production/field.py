"""How a shipped file does on field photographs, against how it did on its test split."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgeproof.images.appearance import MEASURES
from edgeproof.metrics import Requirement
from edgeproof.metrics.declared.answers import ANSWERED, ERROR
from edgeproof.metrics.declared.inspection import FALSE_REJECTS, MISSED
from edgeproof.metrics.figures import Figure
from edgeproof.metrics.observations import Observations
from edgeproof.metrics.rule import Answers, Rates
from edgeproof.production.field_schema import Answer, FieldFindings, FieldRate, Part, Shift
from edgeproof.stats.bounds import Rate, Share, subset_units
from edgeproof.stats.classic import ALPHA
from edgeproof.stats.drift import FALSE_ALARMS, distribution_gap, share_gap, varied_choice
from edgeproof.stats.noise import Array, effective_count
from edgeproof.stats.scores import surest_by_turns
from edgeproof.stats.units import units_of
from edgeproof.study.model_file import Profile

TO_LABEL = 48
MISTAKES = 24
EXAMPLES = 6
SLACK = 0.005
"""A measure may move this far unnoticed. A fixed camera's frames are so alike that any trifle would show."""
LARGE_DRIFT = 0.3
"""As a share of the images. "No drift" is said only where every measure is shown to have moved less."""


@dataclass(frozen=True)
class Field:
    """One entry for each photograph. The arrays of names hold Python strings."""

    paths: Sequence[str]
    labels: Array  # empty where there is none
    predicted: Array
    confidence: Array
    looks: Array  # a row of `images.appearance` each
    units: Array | None
    slices: Mapping[str, Array]
    decisions: Array | None = None  # None where the file has no rule
    picked: bool = False  # for being hard
    named: Array | None = None  # the class that the rule names

    def answer(self, at: int) -> Answer:
        decision = None if self.decisions is None else str(self.decisions[at])
        return Answer(
            path=self.paths[at],
            label=self.labels[at] or None,
            predicted=self.predicted[at],
            confidence=float(self.confidence[at]),
            decision=decision,
            defect=self.named[at] if self.named is not None and decision in ("reject", "review") else None,
        )


def judge_field(
    field: Field, test: Profile, classes: Sequence[str], good: Sequence[str] = ()
) -> FieldFindings:
    """`classes` are those of the file's outputs. In an inspection, `good` are those that should pass."""
    known, labelled = np.isin(field.labels, classes), field.labels != ""
    right, unknown = np.asarray(field.predicted == field.labels), labelled & ~known
    test_labels, test_units = np.array(test.labels, object), units_of(test.groups)
    test_right = test_labels == np.array(test.predicted, object)
    on_test = Share.of(test_right[None], test_units)

    names = sorted(set(field.labels[known]))
    values = [
        (column, name) for column, cells in field.slices.items() for name in sorted(set(cells[known]) - {""})
    ]

    def part(column: str, name: str, chosen: Array, on_test: Array, family: int) -> Part:
        now = _share(right, field.units, chosen)
        then = _share(test_right, test_units, on_test) if on_test.any() and not field.picked else None
        figure, change, is_worse = _compared(now, then, family)
        return Part(
            column=column,
            name=name,
            n_images=int(chosen.sum()),
            top1=figure,
            test_top1=then and then.value,
            change=change,
            clearly_worse=is_worse,
        )

    every, family = np.ones_like(test_right), len(names) + len(values)
    by_class = [part("class", name, field.labels == name, test_labels == name, family) for name in names]
    by_slice = [
        part(column, name, known & (field.slices[column] == name), every, family) for column, name in values
    ]
    whole = part("", "", known, every, 1) if names else None
    shifts = [] if field.picked else _shifts(field, test, good)
    unlabelled = np.flatnonzero(~labelled)
    scores, answers, looks = (own[unlabelled] for own in (field.confidence, field.predicted, field.looks))
    picked = varied_choice(scores, answers, looks, TO_LABEL) if len(unlabelled) else []
    decisions = np.full(len(right), "answer") if field.decisions is None else field.decisions
    accepted = np.isin(decisions, ("answer", "pass"))
    is_good = np.isin(field.labels, good)
    wrong = labelled & (np.where(is_good, decisions == "reject", accepted) if good else ~right)
    mistakes = surest_by_turns(np.flatnonzero(wrong), field.confidence, field.labels)
    findings = FieldFindings(
        n_images=len(field.paths),
        n_labelled=int(known.sum()),
        top1=whole.top1.value if whole else None,
        top1_low=whole.top1.low if whole else None,
        top1_high=whole.top1.high if whole else None,
        test_top1=on_test.value,
        change=whole.change if whole else None,
        clearly_worse=bool(whole and whole.clearly_worse),
        classes=sorted(by_class, key=_worst_first),
        slices=sorted(by_slice, key=_worst_first),
        unknown_classes=dict(Counter(field.labels[unknown]).most_common()),
        n_unknown_accepted=int((unknown & accepted).sum()),
        drifted=any(shift.drifted for shift in shifts),
        drift_ruled_out=bool(shifts) and all((shift.at_most or 0) < LARGE_DRIFT for shift in shifts),
        picked=field.picked,
        shifts=shifts,
        to_label=[field.answer(unlabelled[at]) for at in picked],
        mistakes=[field.answer(at) for at in mistakes[:MISTAKES]],
    )
    if field.decisions is None:
        return findings

    def observed(chosen: Array) -> Observations:
        columns = (column[chosen] for column in (field.labels, field.predicted, decisions))
        return _observations(*columns, units=subset_units(field.units, chosen), good=good)

    # In an inspection, a class that the file has never seen is one more kind of defect.
    now = replace(observed(labelled if good else known), unknown=observed(unknown))
    then = None
    if test.decisions and not field.picked:
        then = _observations(test_labels, test.predicted, test.decisions, units=test_units, good=good)
    findings.rates = list(_rates(now, then))
    findings.decisions = {
        name: count / len(right) for name, count in Counter(decisions.tolist()).most_common()
    }
    # Photographs with no label count towards the share that is answered, and towards nothing else.
    answered: Rates = observed(~unknown).rates()
    findings.not_sure = now.rates().model_copy(update=answered.model_dump(include={"n_images", "answered"}))
    return findings


def _observations(*columns: Sequence[str] | Array, units: Array | None, good: Sequence[str]) -> Observations:
    """From labels, predicted classes and decisions, all as text."""
    labels, predicted, decisions = (np.array(column, str) for column in columns)
    classes, positions = np.unique(np.concatenate([labels, predicted]), return_inverse=True)
    truth, named = np.split(positions, 2)
    answers = Answers(named, decisions, np.zeros(len(named)))
    return Observations(classes.tolist(), truth, np.where(truth == named, 1, 2)[None], answers, units, good)


def _rates(now: Observations, then: Observations | None) -> Iterator[FieldRate]:
    metrics = [MISSED, FALSE_REJECTS] if now.good else [ERROR]
    metrics += [ANSWERED] * any(not seen.is_answered.all() for seen in (now, then) if seen)
    for metric in metrics:
        field, test = (Requirement(metric, 0).measure(seen) if seen else None for seen in (now, then))
        if isinstance(field, Rate):
            test = test if isinstance(test, Rate) else None
            figure, change, is_worse = _compared(field, test, len(metrics), metric.is_ceiling)
            yield FieldRate(
                metric=metric.key,
                label=metric.label,
                field=figure,
                test=test and test.value,
                change=change,
                clearly_worse=is_worse,
            )


def _share(right: Array, units: Array | None, chosen: Array) -> Share:
    return Share.of(right[None, chosen], subset_units(units, chosen))


def _compared(
    now: Share | Rate, then: Share | Rate | None, family: int, less_is_better: bool = False
) -> tuple[Figure, Figure | None, bool]:
    """The figure, its change, and whether it is clearly worse, allowing for `family` such comparisons."""
    if then is None:
        return Figure.of(now), None, False
    gap, strict = (
        share_gap(now.value, now.n_units, then.value, then.n_units, ALPHA / 2 / n) for n in (1, family)
    )
    return Figure.of(now), Figure(**vars(gap)), strict.low > 0 if less_is_better else strict.high < 0


def _worst_first(part: Part) -> tuple[bool, float]:
    return not part.clearly_worse, part.change.value if part.change else 1.0


def _shifts(field: Field, test: Profile, good: Sequence[str]) -> list[Shift]:
    """No field label has a say. The chance of a false alarm is shared among the measures and the class mix.

    A test split is rich in defects, and a sound line is not. So an inspection may also look like the test's
    good parts alone, and fewer defects are no drift.
    """
    alpha = FALSE_ALARMS / (sum(name in test.appearance for name in MEASURES) + 2)
    references = [reference for reference in (test, test.of_classes(good)) if reference.labels]
    looks = min(
        (list(_shifts_in_look(field, reference, alpha)) for reference in references),
        key=lambda shifts: sum(shift.drifted for shift in shifts),
    )
    return [*looks, *_shifts_in_shares(field, test, alpha, good)]


def _effective_counts(field: Field, test: Profile) -> Iterator[float]:
    for n, units in ((len(field.paths), field.units), (len(test.labels), units_of(test.groups))):
        yield effective_count(np.full(n, 1 / n), units)


def _shifts_in_look(field: Field, test: Profile, alpha: float) -> Iterator[Shift]:
    n_field, n_test = _effective_counts(field, test)
    columns = {
        name: (field.looks[:, at], np.array(test.appearance[name], np.float32))
        for at, name in enumerate(MEASURES)
        if name in test.appearance
    } | {"confidence": (field.confidence, np.array(test.confidence))}
    for measure, columns_of_both in columns.items():
        # Both are rounded alike, or a value that most images share would seem to have moved.
        now, then = (values.astype(np.float64).round(4) for values in columns_of_both)
        gap = distribution_gap(now, n_field, then, n_test, alpha)
        beyond = distribution_gap(now - np.sign(gap.value) * SLACK, n_field, then, n_test, alpha)
        is_harmless = measure == "confidence" and gap.value > 0
        drifted = beyond.matters and beyond.value * gap.value > 0 and not is_harmless
        # Every measure must pass this bound, so it needs no allowance for their number.
        moved = min(gap.value, beyond.value, key=abs) if beyond.value * gap.value > 0 else 0
        noise = distribution_gap(now, n_field, then, n_test, ALPHA).high - gap.value
        furthest = np.argsort(-np.sign(gap.value) * now, kind="stable")[: EXAMPLES * drifted]
        yield Shift(
            measure=measure,
            test=float(np.median(then)),
            field=float(np.median(now)),
            distance=gap.value,
            drifted=drifted,
            at_most=min(1, (0 if is_harmless else abs(moved)) + noise),
            examples=[field.paths[at] for at in furthest],
        )


def _shifts_in_shares(field: Field, test: Profile, alpha: float, good: Sequence[str]) -> Iterator[Shift]:
    n_field, n_test = _effective_counts(field, test)
    in_field, in_test = Counter(field.predicted), Counter(test.predicted)
    shares = {
        name: (in_field[name] / len(field.paths), in_test[name] / len(test.labels))
        for name in sorted({*in_field, *in_test})
    }
    for rank, name in enumerate(sorted(shares, key=lambda name: -abs(shares[name][0] - shares[name][1]))):
        share_now, share_then = shares[name]
        gap = share_gap(share_now, n_field, share_then, n_test, alpha / 2 / len(shares))
        drifted = gap.matters and not (good and (name in good or gap.value < 0))
        if drifted or rank == 0:
            yield Shift(
                measure="share",
                name=name,
                test=share_then,
                field=share_now,
                distance=gap.value,
                drifted=drifted,
            )
