"""From logits to predictions, and the order in which mistakes are shown."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]


def predict(logits: NDArray[np.float32], labels: Integers) -> tuple[Integers, Floats, Integers]:
    """Each image's class, that class's softmax probability, and the rank of its label, from 1.

    INT8 logits often tie. A tie goes to the earlier class in the rank just as in the prediction, so that a
    rank of 1 always means a right prediction.
    """
    own = logits[np.arange(len(labels)), labels][:, None]
    earlier = np.arange(logits.shape[1]) < labels[:, None]
    rank = 1 + ((logits > own) | ((logits == own) & earlier)).sum(axis=1)
    confidence = 1 / np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True)).sum(axis=1)
    return logits.argmax(axis=1), confidence, rank


def runner_up(logits: NDArray[np.float32]) -> tuple[Integers, Floats]:
    """Each image's second class, and that class's softmax probability."""
    weights = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
    rows, others = np.arange(len(logits)), logits.copy()
    others[rows, logits.argmax(axis=1)] = -np.inf
    second = others.argmax(axis=1)
    return second, weights[rows, second] / weights.sum(axis=1)


def surest_by_turns(images: Integers, confidence: Floats, labels: Integers) -> list[int]:
    """The most confident of `images` for each label, then the next for each, so that none fills a page."""
    seen, turns = Counter[int](), {}
    for image in images[np.argsort(-confidence[images], kind="stable")].tolist():
        seen[labels[image]] += 1
        turns[image] = seen[labels[image]]
    return sorted(turns, key=turns.__getitem__)
