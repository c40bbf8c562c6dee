"""Which labels are probably wrong: those that a classifier fitted on the other images contradicts.

The classifier is ridge regression on a Gaussian kernel. Its squared loss is hardly moved by a few wrong
labels, and its sums over the folds can be subtracted, so ten fits take one pass over the images.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edgeproof.stats.noise import Array

FOLDS = 10
ANCHORS = 1024
"""The kernel is taken against this many of the images (Nyström's method), so time grows with their number."""
RIDGE = 0.3
ROWS_AT_ONCE = 4096
FEWEST_IMAGES = 3
"""In a smaller class, too few other images are left to say what the class looks like."""


class Doubts(NamedTuple):
    likely: Array  # for each image, the best class other than its label
    doubt: Array  # that class's score minus the label's: about 1 for a plain mistake, below 0 for a good fit


def doubt_labels(features: Array, labels: Array, units: Array) -> Doubts:
    """`labels` count from 0. Images of one unit share a fold, so they cannot vouch for each other."""
    support = np.bincount(labels)
    kernel, folds = _Kernel(features), _folds(labels, units)
    # Every class weighs the same, or the images of a rare class would all be doubted.
    weights = (len(labels) / len(support) / support[labels]).astype(np.float32)
    grams = np.zeros((FOLDS, kernel.width, kernel.width), np.float32)
    sums = np.zeros((FOLDS, len(support), kernel.width), np.float32)
    for fold in range(FOLDS):
        for rows, points in kernel.batches(folds == fold):
            weighted = points * weights[rows, None]
            grams[fold] += weighted.T @ points
            np.add.at(sums[fold], labels[rows], weighted)

    likely, doubt = np.zeros_like(labels), np.zeros(len(labels))
    gram, total = grams.sum(axis=0) + RIDGE * np.eye(kernel.width, dtype=np.float32), sums.sum(axis=0)
    for fold in range(FOLDS):
        fit = np.linalg.solve(gram - grams[fold], (total - sums[fold]).T)
        for rows, points in kernel.batches(folds == fold):
            scores, own = points @ fit, (np.arange(len(rows)), labels[rows])
            for_label = scores[own]
            scores[own] = -np.inf
            likely[rows], doubt[rows] = scores.argmax(axis=1), scores.max(axis=1) - for_label
    return Doubts(likely, np.where(support[labels] < FEWEST_IMAGES, -np.inf, doubt))


def _folds(labels: Array, units: Array) -> Array:
    """Each class's units take turns, so that no fold holds a whole class."""
    _, first, renumbered = np.unique(units, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(0).random(len(first)), labels[first]))
    return np.asarray((order.argsort() % FOLDS)[renumbered])


class _Kernel:
    def __init__(self, features: Array) -> None:
        self._features = features
        anchors = _rooted(features[np.random.default_rng(0).permutation(len(features))[:ANCHORS]])
        self._centre = anchors.mean(axis=0)
        self._anchors = self._directions(anchors)
        values, vectors = np.linalg.eigh(np.exp(self._anchors @ self._anchors.T - 1))
        self._whitening = vectors / np.sqrt(np.maximum(values, 1e-4))
        self.width = len(anchors)

    def batches(self, chosen: Array) -> Iterator[tuple[Array, Array]]:
        places = np.flatnonzero(chosen)
        for start in range(0, len(places), ROWS_AT_ONCE):
            rows = places[start : start + ROWS_AT_ONCE]
            directions = self._directions(_rooted(self._features[rows]))
            yield rows, np.exp(directions @ self._anchors.T - 1) @ self._whitening

    def _directions(self, rooted: Array) -> Array:
        centred = rooted - self._centre
        return np.asarray(centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9))


def _rooted(features: Array) -> Array:
    """A few very large activations would otherwise decide every distance."""
    values = features.astype(np.float32)
    return np.asarray(np.sign(values) * np.sqrt(np.abs(values)))
