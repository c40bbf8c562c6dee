"""Would a user's model do clearly better with another of the usual preprocessings, or other labels?

Either mistake gives a bad score and no error. This is only advice: the study scores what it was given.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.special import log_softmax

from edgeproof.models.conventions import CONVENTIONS, Triple, as_yaml
from edgeproof.stats.classic import mcnemar
from edgeproof.study.preprocessing import Preprocessing

Integers = NDArray[np.int64]
Logits = Callable[[Preprocessing, slice], NDArray[np.float32]]  # of some of the images

FIRST_LOOK = 24  # images on which every convention is tried; the best few are tried on all
FINALISTS = 2
# "Clearly better" is both: a gain of this much top-1, and one that luck would rarely give in ten tries.
SMALLEST_GAIN = 0.05
LARGEST_P = 0.005
LONGEST_LIST = 30


def check_preprocessing(
    logits: Logits, labels: Integers, classes: list[str], used: Preprocessing, takes_bytes: bool
) -> list[str]:
    """Sentences for the user. `labels` holds each image's right output, and `classes` the outputs' names."""
    if not len(labels):
        return []
    predicted = logits(used, slice(None)).argmax(axis=1)
    right = predicted == labels
    if not _clearly_better(np.ones_like(right), right):
        return []

    def first_look(other: Preprocessing) -> tuple[float, float]:
        found, truth = np.nan_to_num(logits(other, slice(FIRST_LOOK))), labels[:FIRST_LOOK]
        loss = -log_softmax(found.astype(np.float64), axis=1)[np.arange(len(truth)), truth].mean()
        return -float((found.argmax(axis=1) == truth).mean()), float(loss)

    advice: list[tuple[float, str]] = []
    finalists = sorted(_alternatives(used, takes_bytes), key=first_look)[:FINALISTS]
    results = [(logits(other, slice(None)).argmax(axis=1) == labels, other) for other in finalists]
    better, other = max(results, key=lambda result: result[0].mean(), default=(right, used))
    if _clearly_better(better, right):
        keys = as_yaml({"mean": other.mean, "std": other.std})
        keys += f", channels: {other.channels}" if other.channels != used.channels else ""
        advice.append((better.mean(), f"`preprocessing` may be wrong: with {{{keys}}}"))

    # Each half of the images is judged under the order that the other half suggests.
    half = np.arange(len(labels)) < len(labels) // 2
    first, second = (_best_order(predicted[part], labels[part], len(classes)) for part in (half, ~half))
    better = np.where(half, second[predicted], first[predicted]) == labels
    if _clearly_better(better, right):
        order = _best_order(predicted, labels, len(classes))
        advice.append((better.mean(), f"`labels` may be in the wrong order: {_describe(order, classes)}"))

    best = max((top1 for top1, _ in advice), default=0)
    return [
        f"{text}, the model gets {top1:.0%} of {len(labels)} training and validation images right, against "
        f"{right.mean():.0%} now. Check how it was trained, and change the study file if so."
        for top1, text in advice
        if top1 > best - SMALLEST_GAIN
    ]


def _alternatives(used: Preprocessing, takes_bytes: bool) -> Iterator[Preprocessing]:
    scales: list[tuple[Triple, Triple, str]] = [(used.mean, used.std, used.channels)]
    scales += [] if takes_bytes else [(usual.mean, usual.std, usual.channels) for usual in CONVENTIONS]
    orders = ["grey"] if used.channels == "grey" else ["rgb", "bgr"]
    seen = [used]
    for (mean, std, own_order), channels in product(scales, orders):
        if channels == "grey" and len(set(mean)) > 1:
            continue
        step = 1 if channels in (own_order, "grey") else -1  # each colour keeps its own mean
        other = used.model_copy(update={"mean": mean[::step], "std": std[::step], "channels": channels})
        if not any(_alike(other, earlier) for earlier in seen):
            seen.append(other)
            yield other


def _alike(one: Preprocessing, other: Preprocessing) -> bool:
    same_scale = np.allclose(one.mean + one.std, other.mean + other.std, rtol=0.01)
    return one.channels == other.channels and same_scale


def _clearly_better(new: NDArray[np.bool_], old: NDArray[np.bool_]) -> bool:
    won, lost = int((new & ~old).sum()), int((old & ~new).sum())
    return won - lost >= SMALLEST_GAIN * len(old) and mcnemar(won, lost) < LARGEST_P


def _best_order(predicted: Integers, labels: Integers, n_outputs: int) -> Integers:
    """For each output, the class that it stands for in the assignment that gets the most images right."""
    involved, compact = np.unique(np.concatenate([predicted, labels]), return_inverse=True)
    votes = np.eye(len(involved)) / (2 * len(involved))  # In a tie, an output keeps its name.
    np.add.at(votes, (compact[: len(predicted)], compact[len(predicted) :]), 1)
    order = np.arange(n_outputs)
    order[involved] = involved[linear_sum_assignment(votes, maximize=True)[1]]
    return order


def _describe(order: Integers, classes: list[str]) -> str:
    if len(classes) <= LONGEST_LIST:
        return f"with [{', '.join(classes[at] for at in order)}]"
    moved = np.flatnonzero(order != np.arange(len(order)))
    examples = "; ".join(
        f'output {at}, named "{classes[at]}", answers "{classes[order[at]]}"' for at in moved[:3]
    )
    return f"with {len(moved)} names moved ({examples})"
