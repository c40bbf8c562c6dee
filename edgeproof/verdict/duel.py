"""Two results side by side, each a stored candidate or a file of predictions."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from edgeproof.errors import InputError
from edgeproof.images.manifest import Item
from edgeproof.stats.bounds import Share, subset_units
from edgeproof.stats.classic import ALPHA
from edgeproof.stats.compare import Contrast, Outcome
from edgeproof.stats.noise import Array, Sample
from edgeproof.stats.settle import remedy
from edgeproof.verdict import words
from edgeproof.verdict.candidates import figure
from edgeproof.verdict.differences import (
    Difference,
    Overlap,
    StoredRun,
    candidate_differences,
    data_differences,
    image_changes,
    in_order,
)
from edgeproof.verdict.evidence import Key
from edgeproof.verdict.failure_modes import difference
from edgeproof.verdict.prediction_files import read_predictions
from edgeproof.verdict.schema import Figure


@dataclass(frozen=True)
class Side:
    name: str
    images: list[Item]
    right: Array
    leaked: Array
    units: Array | None = None
    checkpoints: tuple[str, ...] = ()
    origin: tuple[StoredRun, Key] | None = None

    @classmethod
    def from_file(cls, file: Path) -> "Side":
        labels, right, leaked = read_predictions(file)
        images = [Item(path=path, label=label, sha256=path) for path, label in labels.items()]
        return cls(str(file), images, right, leaked)

    @classmethod
    def from_run(cls, run: StoredRun, key: Key) -> "Side":
        holdout = run.evidence.holdout
        assert holdout  # It has a candidate.
        scored = sorted(run.evidence.trials[key].scored, key=lambda one: one.checkpoint)
        name, right = f"{run.evidence.run_id}:{key}", holdout.everything().right(scored)
        checkpoints = tuple(one.checkpoint for one in scored)
        return cls(
            name, list(run.splits["test"]), right, holdout.leaked, holdout.units, checkpoints, (run, key)
        )


class Score(BaseModel):
    name: str
    n_seeds: int
    top1: Figure


class Duel(BaseModel):
    a: Score
    b: Score
    n_images: int
    difference: float
    low: float
    high: float
    outcome: Outcome
    p_value: float
    min_gain: float
    difference_with_leaks: Figure | None
    differences: list[Difference] | None
    """From A to B. None where a side is a file, which says nothing of how it was made."""
    conclusion: str
    notes: list[str]


def duel(a: Side, b: Side, min_gain: float) -> Duel:
    order = _join(a, b)
    theirs, leaked = b.right[:, order], a.leaked | b.leaked[order]
    units = a.units if b.units is None else b.units[order]
    paired = bool(a.checkpoints) and a.checkpoints == b.checkpoints
    if leaked.all():
        raise InputError(
            "Every test image has a copy in the training or validation split. Test on new images."
        )

    def contrast_on(chosen: Array) -> Contrast:
        samples = Sample(a.right[:, chosen]), Sample(theirs[:, chosen])
        return Contrast.of(*samples, subset_units(units, chosen), paired=paired)

    clean = np.flatnonzero(~leaked)
    contrast = contrast_on(clean)
    judged = contrast.judge(min_gain)
    with_leaks = difference(contrast_on(np.arange(len(order)))) if leaked.any() else None
    first, second = (
        Score(
            name=side.name,
            n_seeds=len(right),
            top1=figure(Share.of(right[:, clean], subset_units(units, clean))),
        )
        for side, right in ((a, a.right), (b, theirs))
    )
    notes = [
        f"{name} has one seed, so the claim is about that checkpoint and not about its recipe."
        for name, side in (("A", a), ("B", b))
        if len(side.right) == 1
    ]
    if with_leaks:
        left_out = words.count(int(leaked.sum()), "leaked test image")
        notes.append(
            f"Left out: {left_out}. With leaks, the difference is {words.change(with_leaks)} points."
        )
    return Duel(
        a=first,
        b=second,
        n_images=len(clean),
        **asdict(judged),
        min_gain=min_gain,
        difference_with_leaks=with_leaks,
        differences=_differences(a, b),
        conclusion=_conclusion(contrast, judged.outcome, min_gain, len(clean)),
        notes=notes,
    )


def _join(a: Side, b: Side) -> Array:
    """For each of A's images, its place among B's. A file has no hashes, so its paths stand for them."""
    ours, theirs = a.images, b.images
    if not (a.origin and b.origin):
        ours, theirs = ([item.model_copy(update={"sha256": item.path}) for item in x] for x in (ours, theirs))
    overlap = Overlap.of(ours, theirs)
    if changes := image_changes(ours, theirs, overlap):
        names = {"removed": "only in A", "added": "only in B", "changed": "with other content"}
        lines = "".join(
            f"  images {names.get(kind, 'with another label')}: {which}\n" for kind, which in changes.items()
        )
        raise InputError(
            f"{a.name} and {b.name} were scored on different test sets.\n{lines}"
            "Score both on the same images, with the same paths and labels."
        )
    return np.array([position for _, position in overlap.pairs])


def _differences(a: Side, b: Side) -> list[Difference] | None:
    if not (a.origin and b.origin):
        return None
    (first, key), (second, other) = a.origin, b.origin
    settings = candidate_differences(first.evidence, key, second.evidence, other)
    return in_order([*data_differences(first, second), *settings])


def _conclusion(contrast: Contrast, outcome: Outcome, min_gain: float, n_images: int) -> str:
    margin = words.points(min_gain)
    if outcome == "equivalent":
        return f"A and B are equivalent: they are within {margin} of each other."
    if outcome == "ahead":
        return f"A is better than B, but not shown to be by {margin}."
    if outcome != "inconclusive":
        return (
            f"A is {outcome} than B"
            + f", by at least {margin}" * (outcome == "better" and min_gain > 0)
            + "."
        )

    def settled(image_factor: float, more_seeds: int) -> bool:
        future = contrast.projected(image_factor, more_seeds)
        low, high = future.bounds(ALPHA)
        return future.p_value() < ALPHA or (-min_gain < low and high < min_gain)

    return f"Cannot tell yet which is better. {words.advice(remedy(settled, n_images))}"
