"""How a shipped file does on field photographs, against how it did on its test split."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edgeproof.images.appearance import MEASURES
from edgeproof.metrics.rule import Rates
from edgeproof.stats.bounds import Share, subset_units
from edgeproof.stats.classic import ALPHA
from edgeproof.stats.drift import FALSE_ALARMS, distribution_gap, share_gap, varied_choice
from edgeproof.stats.noise import Array, effective_count
from edgeproof.stats.units import units_of
from edgeproof.verdict.field_schema import Answer, FieldFindings, Part, Profile, Shift
from edgeproof.verdict.schema import Figure

TO_LABEL = 48
MISTAKES = 24
EXAMPLES = 6
SLACK = 0.005
"""A measure may move this far unnoticed. A fixed camera's frames are so alike that any trifle would show."""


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
    answered: Array | None = None  # None where the file has no threshold

    @cached_property
    def right(self) -> Array:
        return np.asarray(self.predicted == self.labels)

    def answer(self, at: int) -> Answer:
        return Answer(
            path=self.paths[at],
            label=self.labels[at] or None,
            predicted=self.predicted[at],
            confidence=float(self.confidence[at]),
        )


def judge_field(field: Field, test: Profile, classes: Sequence[str]) -> FieldFindings:
    outputs = set(classes)
    known = np.array([label in outputs for label in field.labels])
    test_labels, test_units = np.array(test.labels, object), units_of(test.groups)
    test_right = test_labels == np.array(test.predicted, object)
    on_test = Share.of(test_right[None], test_units)

    names = sorted(set(field.labels[known]))
    values = [
        (column, name) for column, cells in field.slices.items() for name in sorted(set(cells[known]) - {""})
    ]
    family = len(names) + len(values)

    def class_on_test(name: str) -> Share | None:
        chosen = test_labels == name
        return _share(test_right, test_units, chosen) if chosen.any() else None

    by_class = [
        _part(field, "class", name, field.labels == name, class_on_test(name), family) for name in names
    ]
    by_slice = [
        _part(field, column, name, known & (field.slices[column] == name), on_test, family)
        for column, name in values
    ]
    whole = _part(field, "", "", known, on_test, 1) if names else None
    shifts = list(_shifts(field, test))
    unlabelled = np.flatnonzero(field.labels == "")
    picked = (
        varied_choice(
            field.confidence[unlabelled], field.predicted[unlabelled], field.looks[unlabelled], TO_LABEL
        )
        if len(unlabelled)
        else []
    )
    wrong = np.flatnonzero((field.labels != "") & ~field.right)
    return FieldFindings(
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
        unknown_classes=dict(Counter(filter(None, field.labels[~known])).most_common()),
        drifted=any(shift.drifted for shift in shifts),
        shifts=shifts,
        to_label=[field.answer(unlabelled[at]) for at in picked],
        mistakes=[field.answer(at) for at in wrong[np.argsort(-field.confidence[wrong])[:MISTAKES]]],
        not_sure=_rates(field, known),
    )


def _rates(field: Field, known: Array) -> Rates | None:
    """Photographs with no label count towards the share that is answered, and not towards the error."""
    if field.answered is None:
        return None
    unknown = ~known & (field.labels != "")

    def share(events: Array) -> float | None:
        return float(events.mean()) if len(events) else None

    return Rates(
        n_images=int((~unknown).sum()),
        answered=share(field.answered[~unknown]) or 0,
        error=share(~field.right[known & field.answered]),
        n_unknown=int(unknown.sum()),
        unknown_accepted=share(field.answered[unknown]),
    )


def _share(right: Array, units: Array | None, chosen: Array) -> Share:
    return Share.of(right[None, chosen], subset_units(units, chosen))


def _part(field: Field, column: str, name: str, chosen: Array, then: Share | None, family: int) -> Part:
    """`then` is the test score to hold it against, and `family` the number of parts that are looked at."""
    now = _share(field.right, field.units, chosen)
    low, high = now.bounds(ALPHA / 2)
    top1 = Figure(value=now.value, low=low, high=high)
    part = Part(column=column, name=name, n_images=int(chosen.sum()), top1=top1, test_top1=None, change=None)
    if then:
        shares = now.value, now.n_units, then.value, then.n_units
        gap = share_gap(*shares, ALPHA / 2)
        part.test_top1, part.change = then.value, Figure(value=gap.value, low=gap.low, high=gap.high)
        part.clearly_worse = share_gap(*shares, ALPHA / 2 / family).high < 0
    return part


def _worst_first(part: Part) -> tuple[bool, float]:
    return not part.clearly_worse, part.change.value if part.change else 1.0


def _shifts(field: Field, test: Profile) -> Iterator[Shift]:
    """No label has a say. The chance of a false alarm is shared out among the measures and the class mix."""
    n_field, n_test = (
        effective_count(np.full(n, 1 / n), units)
        for n, units in ((len(field.paths), field.units), (len(test.labels), units_of(test.groups)))
    )
    columns = {
        name: (field.looks[:, at], np.array(test.appearance[name], np.float32))
        for at, name in enumerate(MEASURES)
        if name in test.appearance
    } | {"confidence": (field.confidence, np.array(test.confidence))}
    alpha = FALSE_ALARMS / (len(columns) + 1)
    for measure, columns_of_both in columns.items():
        # Both are rounded alike, or a value that most images share would seem to have moved.
        now, then = (rounded(values) for values in columns_of_both)
        gap = distribution_gap(now, n_field, then, n_test, alpha)
        beyond = distribution_gap(now - np.sign(gap.value) * SLACK, n_field, then, n_test, alpha)
        is_harmless = measure == "confidence" and gap.value > 0
        drifted = beyond.matters and beyond.value * gap.value > 0 and not is_harmless
        furthest = np.argsort(-np.sign(gap.value) * now, kind="stable")[: EXAMPLES * drifted]
        yield Shift(
            measure=measure,
            test=float(np.median(then)),
            field=float(np.median(now)),
            distance=gap.value,
            drifted=drifted,
            examples=[field.paths[at] for at in furthest],
        )

    in_field, in_test = Counter(field.predicted), Counter(test.predicted)
    shares = {
        name: (in_field[name] / len(field.paths), in_test[name] / len(test.labels))
        for name in sorted({*in_field, *in_test})
    }
    for rank, name in enumerate(sorted(shares, key=lambda name: -abs(shares[name][0] - shares[name][1]))):
        share_now, share_then = shares[name]
        gap = share_gap(share_now, n_field, share_then, n_test, alpha / 2 / len(shares))
        if gap.matters or rank == 0:
            yield Shift(
                measure="share",
                name=name,
                test=share_then,
                field=share_now,
                distance=gap.value,
                drifted=gap.matters,
            )


def rounded(values: Array) -> Array:
    return np.asarray(values.astype(np.float64).round(4))
