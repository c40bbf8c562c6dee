"""Whether the maps are true, and whether the file depends on the marked defects."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import softmax

from edgeproof.explain.heat import evidence, shown_class
from edgeproof.explain.marks import painted_out, pointed
from edgeproof.explain.robustness import Scorer
from edgeproof.explain.schema import Deletion, Marked
from edgeproof.metrics.figures import Figure
from edgeproof.stats.classic import ALPHA, wilson, z_score
from edgeproof.stats.noise import Array

FAR_ABOVE_CHANCE = 0.2
"""A file ignores the marks where the share of answers that survive is shown to be this far above chance."""


def shown_maps(maps: Array, logits: Array, good: Sequence[int]) -> list[Array]:
    """Of each image's maps, (classes, rows, columns), the one for its answer."""
    return [evidence(own, shown_class(row, good), good) for own, row in zip(maps, logits, strict=False)]


def deletion(logits: Array, covered: Array, good: Sequence[int]) -> Deletion:
    """`covered` is (images, 2, classes), from `covering.deletions`."""
    subjects = [shown_class(row, good) for row in logits]
    hottest, random = np.array(
        [evidence(pair.T, s, good) for pair, s in zip(covered, subjects, strict=True)]
    ).T
    rows = np.arange(len(logits))
    drops = softmax(logits, axis=1)[rows, subjects, None] - softmax(covered, axis=2)[rows, :, subjects]
    wins = float((hottest < random).mean())
    low, high = wilson(wins, len(logits), z_score(ALPHA / 2))
    return Deletion(
        n_images=len(logits),
        hottest_drop=drops[:, 0].mean(),
        random_drop=drops[:, 1].mean(),
        hottest_wins=Figure(value=wins, low=low, high=high),
    )


def paintings(crops: Sequence[Array], masks: Array, marked: Array, unmarked: Array) -> Iterator[Array]:
    """Each marked image without its mark. Then, to see what paint alone does, other images painted alike."""
    for rows in (marked, unmarked):
        yield from (painted_out(crops[row], mask) for row, mask in zip(rows, masks, strict=False))


def on_marks(
    scorer: Scorer, logits: Array, maps: Array, masks: Array, painted: Array
) -> tuple[Marked, Array]:
    """The findings on the marked images, and which of them keep their answer with the mark painted out.

    `painted` has the logits for `paintings`. `maps` may cover only the first few images.
    """
    labels = scorer.answers(logits).named if scorer.labels is None else scorer.labels
    points = [
        pointed(evidence(own, int(label), scorer.good), mask)
        for own, label, mask in zip(maps, labels, masks, strict=False)
    ]
    near, near_by_chance, on, on_by_chance = np.mean(points, axis=0)
    right = scorer.finds(logits, labels)
    survived = right & scorer.finds(painted[: len(masks)], labels)
    others = painted[len(masks) :]
    chance = scorer.finds(others, labels[: len(others)]).mean() if len(others) else 1 / len(scorer.classes)
    least = wilson(survived.sum() / right.sum(), right.sum(), z_score(ALPHA))[0] if right.any() else 0
    return Marked(
        n_images=len(points),
        n_cut_off=int((~masks.any(axis=(1, 2))).sum()),
        near=near,
        near_by_chance=near_by_chance,
        on=on,
        on_by_chance=on_by_chance,
        n_right=int(right.sum()),
        n_survived=int(survived.sum()),
        survive_by_chance=chance,
        partly_ignores_marks=least > chance,
        ignores_marks=least > chance + FAR_ABOVE_CHANCE,
    ), survived
