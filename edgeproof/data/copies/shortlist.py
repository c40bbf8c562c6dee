"""Pictures whose edges are laid out like a query's, from a vector index.

A picture is described by the directions of its edges in 4 x 4 soft cells, which outlasts recolouring and
small shifts. The index holds all eight orientations. Crops are found by asking through several windows,
and slight turns by asking with the query turned each way.
"""

import itertools
import math
from typing import Any

import faiss
import numpy as np

from edgeproof.data.copies.align import resample
from edgeproof.data.copies.pictures import (
    ORIENTATIONS,
    SIDE,
    Floats,
    Indices,
    Pixels,
    blur,
    gaussians,
    orient,
    transform,
    turn_matrices,
    unit,
)

CELLS = 4
DIMENSIONS = 64
LENGTH = 24
PROBES = 20
"""The lists that a query looks in, of as many as the root of the number of vectors."""
EXACT_UP_TO = 1000
TRAINING_PICTURES = 2000
BATCH = 16

WHOLE = [(1.0, 0.0, 0.0)]
WINDOWS = WHOLE + [
    (zoom, shift * x, shift * y)
    for zoom, shift in ((0.85, 0.13), (1.16, 0.15))
    for x, y in itertools.product((-1, 1), repeat=2)
]
"""Zoom and centre: the whole picture, a crop towards each corner, and what it may be such a crop of."""
TURNS = (-14, 14)
TURNED_WINDOWS = [(zoom, 0.0, 0.0) for zoom in (0.8, 1.0, 1.25)]
"""A turned copy is often cropped about its centre, to hide the empty corners."""
TURNED_LENGTH = 8

# Directions lie on a 3 x 3 grid, so that `orient` turns them just as it turns a picture.
_DIRECTIONS = unit(np.array(list(itertools.product((-1, 0, 1), repeat=2)), np.float32))


class Shortlist:
    """An index over thumbnails."""

    def __init__(self, thumbnails: Pixels) -> None:
        n_training = max(TRAINING_PICTURES, len(thumbnails) // 100)
        sample = np.random.default_rng(0).permutation(len(thumbnails))[:n_training]
        training = _in_every_orientation(_describe(thumbnails[sample], WHOLE))
        self._mean = training.mean(axis=0)
        variances, axes = np.linalg.eigh(np.cov(training.T))
        # Partly whitened, so that what all the pictures share counts for less than what sets one apart.
        self._axes = (axes[:, -DIMENSIONS:] / (variances[-DIMENSIONS:] + 1e-4) ** 0.35).astype(np.float32)
        self._index = _empty_index(len(thumbnails), self._project(training))
        for start in range(0, len(thumbnails), 1024):
            layouts = _describe(thumbnails[start : start + 1024], WHOLE)
            self._index.add(self._project(_in_every_orientation(layouts)))

    def search(self, queries: Pixels, aspects: Floats) -> tuple[Indices, Indices, Floats]:
        """For each query, some pictures, the orientation that fits each, and how alike they are.

        Places that could not be filled have a likeness of minus infinity.
        """
        turned = (resample(queries.astype(np.float32), turn_matrices(turn, aspects))[0] for turn in TURNS)
        askew = np.concatenate([_describe(pictures, TURNED_WINDOWS) for pictures in turned], axis=1)
        ids, likeness = self._nearest(_describe(queries, WINDOWS), LENGTH)
        turned_ids, turned_likeness = self._nearest(askew, TURNED_LENGTH)
        ids, likeness = _best(
            np.hstack([ids, turned_ids]), np.hstack([likeness, turned_likeness]), LENGTH + TURNED_LENGTH
        )
        pictures, orientations = np.divmod(ids.clip(0), ORIENTATIONS)
        return pictures, orientations, likeness

    def _nearest(self, layouts: Floats, length: int) -> tuple[Indices, Floats]:
        n, windows = layouts.shape[:2]
        scores, ids = self._index.search(self._project(layouts.reshape(n * windows, -1)), length // 2)
        return _best(ids.reshape(n, -1), scores.reshape(n, -1), length)

    def at_ranks(self, queries: Pixels, ranks: list[int]) -> tuple[Indices, Indices]:
        """The pictures at these places in each query's order of likeness, and their orientations."""
        vectors = self._project(_describe(queries, WHOLE).reshape(len(queries), -1))
        _, ids = self._index.search(vectors, max(ranks) + 1)
        pictures, orientations = np.divmod(ids[:, ranks].clip(0), ORIENTATIONS)
        return pictures, orientations

    def nearest(self, query: Pixels, orientation: int, count: int) -> Indices:
        """The pictures that are most like the query in this one orientation, in order."""
        vector = self._project(_describe(query[None], WHOLE).reshape(1, -1))
        _, ids = self._index.search(vector, count * ORIENTATIONS)
        return np.asarray(ids[(ids >= 0) & (ids % ORIENTATIONS == orientation)][:count] // ORIENTATIONS)

    def _project(self, layouts: Floats) -> Floats:
        return unit((layouts - self._mean) @ self._axes)


def _best(ids: Indices, likeness: Floats, length: int) -> tuple[Indices, Floats]:
    order = np.lexsort((-likeness, ids))
    likeness, ids = np.take_along_axis(likeness, order, 1), np.take_along_axis(ids, order, 1)
    # Several windows find the same picture: its best likeness comes first, and is the one kept.
    likeness[np.diff(ids, axis=1, prepend=-1) == 0] = -np.inf
    best = np.argsort(-likeness, axis=1, kind="stable")[:, :length]
    return np.take_along_axis(ids, best, 1), np.take_along_axis(likeness, best, 1)


def _empty_index(n_pictures: int, training: Floats) -> Any:
    if n_pictures <= EXACT_UP_TO:
        return faiss.IndexFlatIP(DIMENSIONS)
    n_lists = round(math.sqrt(n_pictures * ORIENTATIONS))
    recipe = f"IVF{n_lists},PQ{DIMENSIONS // 2}x4fs"
    index: Any = faiss.index_factory(DIMENSIONS, recipe, faiss.METRIC_INNER_PRODUCT)
    for clustering in (index.cp, index.pq.cp):
        clustering.niter = 5
        clustering.min_points_per_centroid = 1  # Rough cells will do, and faiss would print a warning.
    index.train(training)
    index.nprobe = PROBES
    return index


def _describe(thumbnails: Pixels | Floats, windows: list[tuple[float, float, float]]) -> Floats:
    """Shape (pictures, windows, direction y, direction x, cell y, cell x)."""
    # Windows share their rows and columns of cells, so each such line is pooled once.
    lines = sorted({(zoom, centre) for zoom, *centres in windows for centre in centres})
    pool = np.concatenate([_cells(*line) for line in lines])
    rows = [lines.index((zoom, y)) for zoom, _, y in windows]
    columns = [lines.index((zoom, x)) for zoom, x, _ in windows]
    batches = (thumbnails[start : start + BATCH] for start in range(0, len(thumbnails), BATCH))
    pooled = np.concatenate([transform(_edges(batch), pool, pool) for batch in batches])
    layouts = pooled.reshape(len(thumbnails), -1, len(lines), CELLS, len(lines), CELLS)[
        :, :, rows, :, columns
    ]
    vectors = np.sqrt(layouts.swapaxes(0, 1)).reshape(len(thumbnails), len(windows), -1)
    return unit(vectors).reshape(len(thumbnails), len(windows), 3, 3, CELLS, CELLS)


def _cells(zoom: float, centre: float) -> Floats:
    span = 0.85 * zoom * SIDE
    centres = (SIDE - 2 + centre * SIDE) / 2 + span * ((np.arange(CELLS) + 0.5) / CELLS - 0.5)
    return gaussians(SIDE - 1, centres, span / CELLS / 2)


def _edges(thumbnails: Pixels | Floats) -> Floats:
    """The strength of the edge in each direction at each corner between four pixels."""
    pictures = blur(thumbnails.astype(np.float32), 0.7)
    down, across = np.diff(pictures, axis=1), np.diff(pictures, axis=2)
    slopes = np.stack([down[:, :, 1:] + down[:, :, :-1], across[:, 1:] + across[:, :-1]], axis=1)
    slopes = slopes.reshape(len(pictures), 2, -1)
    steepness = np.sqrt(slopes[:, :1] ** 2 + slopes[:, 1:] ** 2)
    # A slope counts for the two directions within 45 degrees of it, by about the root of its steepness.
    terms = np.concatenate([slopes, steepness], axis=1) / np.sqrt(steepness + 2)
    edges: Floats = np.column_stack([_DIRECTIONS, np.full(9, -math.sqrt(0.5), np.float32)]) @ terms
    np.maximum(edges, 0, out=edges)
    return edges.reshape(len(pictures), 9, SIDE - 1, SIDE - 1)


def _in_every_orientation(layouts: Floats) -> Floats:
    """Row `8 * picture + orientation` describes that picture after `orient`."""
    places = np.arange(layouts[0].size).reshape(3, 3, CELLS, CELLS)
    orders = [
        orient(orient(places, turn).transpose(2, 3, 0, 1), turn).transpose(2, 3, 0, 1).ravel()
        for turn in range(ORIENTATIONS)
    ]
    return np.take(layouts.reshape(len(layouts), -1), orders, axis=1).reshape(-1, places.size)
