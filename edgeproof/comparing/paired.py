"""Two results side by side, each a stored candidate or a file of predictions."""

from dataclasses import asdict

import numpy as np
from pydantic import BaseModel

from edgeproof.comparing.differences import (
    Difference,
    Overlap,
    candidate_differences,
    data_differences,
    image_changes,
    in_order,
    shared_units,
)
from edgeproof.comparing.sides import Side
from edgeproof.errors import InputError
from edgeproof.report import words
from edgeproof.stats.bounds import Share, subset_units
from edgeproof.stats.classic import ALPHA
from edgeproof.stats.compare import Contrast, Outcome
from edgeproof.stats.noise import Array, Sample
from edgeproof.stats.settle import remedy
from edgeproof.verdict.schema import Figure

UNSHARED = {
    "removed": "only in A",
    "added": "only in B",
    "changed": "with other content",
    "relabelled": "with another label",
}


class Score(BaseModel):
    name: str
    n_seeds: int
    top1: Figure


class PairedComparison(BaseModel):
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


def paired_comparison(a: Side, b: Side, min_gain: float, common: bool = False) -> PairedComparison:
    """`common` leaves out the images that the two sides do not share. Without it, they are refused."""
    ours, theirs, unshared = _join(a, b, common)
    scores = a.right[:, ours], b.right[:, theirs]
    leaked, units = a.leaked[ours] | b.leaked[theirs], shared_units((a.units, ours), (b.units, theirs))
    paired = bool(a.checkpoints) and a.checkpoints == b.checkpoints
    if leaked.all():
        raise InputError(
            "Every test image has a copy in the training or validation split. Test on new images."
        )

    def contrast_on(chosen: Array) -> Contrast:
        first, second = (Sample(right[:, chosen]) for right in scores)
        return Contrast.of(first, second, subset_units(units, chosen), paired=paired)

    clean = np.flatnonzero(~leaked)
    clean_units = subset_units(units, clean)
    contrast = contrast_on(clean)
    judged = contrast.judge(min_gain)
    with_leaks = Figure.of(contrast_on(np.arange(len(ours)))) if leaked.any() else None
    first, second = (
        Score(name=side.name, n_seeds=len(right), top1=Figure.of(Share.of(right[:, clean], clean_units)))
        for side, right in zip((a, b), scores, strict=True)
    )
    notes = [
        f"{name} has one seed, so the claim is about that checkpoint and not about its recipe."
        for name, side in (("A", a), ("B", b))
        if len(side.right) == 1
    ]
    notes += [*a.notes, *b.notes, *unshared]
    if with_leaks:
        left_out = words.count(int(leaked.sum()), "leaked test image")
        notes.append(
            f"Left out: {left_out}. With leaks, the difference is {words.change(with_leaks)} points."
        )
    if clean_units is not None:
        n_units = words.count(int(clean_units.max()) + 1, "independent case")
        notes.append(f"Images of one group, and copies of one image, count as one. That leaves {n_units}.")
    doubts = [side.doubt for side in (a, b) if side.doubt]
    return PairedComparison(
        a=first,
        b=second,
        n_images=len(clean),
        **asdict(judged),
        min_gain=min_gain,
        difference_with_leaks=with_leaks,
        differences=_differences(a, b),
        conclusion=" ".join(doubts) or _conclusion(contrast, judged.outcome, min_gain, len(clean)),
        notes=[*notes, *doubts],
    )


def _join(a: Side, b: Side, common: bool) -> tuple[Array, Array, list[str]]:
    """The places of the shared images among A's and among B's, and notes on the others."""
    ours, theirs = a.images, b.images
    if not (a.origin and b.origin):
        ours, theirs = ([item.model_copy(update={"sha256": item.path}) for item in x] for x in (ours, theirs))
    overlap = Overlap.of(ours, theirs)
    changes = {UNSHARED[kind]: which for kind, which in image_changes(ours, theirs, overlap).items()}
    same = [
        (i, j)
        for i, j in overlap.pairs
        if (ours[i].label, ours[i].sha256) == (theirs[j].label, theirs[j].sha256)
    ]
    if changes and not (common and same):
        lines = "".join(f"  images {kind}: {which}\n" for kind, which in changes.items())
        shared = f" Or add --common, to compare on the {words.count(len(same), 'image')} that both have."
        raise InputError(
            f"{a.name} and {b.name} were scored on different test sets.\n{lines}"
            f"Score both on the same images, with the same paths and labels.{shared if same else ''}"
        )
    notes = [f"Left out, the images {kind}: {which}." for kind, which in changes.items()]
    tested = {ours[i].label for i, _ in same}
    if untested := sorted({item.label for item in (*ours, *theirs)} - tested - {""}):
        notes.append(f"The comparison says nothing of {words.listed(untested)}: no shared image shows that.")
    places = np.array(same)
    return places[:, 0], places[:, 1], notes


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
