"""Decide which pictures are copies of which."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from typing import NamedTuple

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from edgeproof.data.copies import align
from edgeproof.data.copies.drawings import is_drawing, is_tiny
from edgeproof.data.copies.framing import frame
from edgeproof.data.copies.lookalikes import own_agreements
from edgeproof.data.copies.pictures import Floats, Indices, Mask, Pixels, orient_each
from edgeproof.data.copies.shortlist import Shortlist
from edgeproof.data.copies.thumbnail import Thumbnails

PROMISING = 0.72
"""The least blend of edge layout and framing for which a candidate is worth aligning."""
FIRST_TRIES = 3
"""A query's other candidates are aligned only if one of this many comes close."""
CLOSE = 0.8
STILL = 0.97
"""Two pictures that are this similar without aligning are not aligned."""
CROWD_RANK = 40
RESAMPLING_LOSS = 0.01
"""The similarity that even a true copy loses to resampling."""
MARGIN = 0.25
"""A copy differs from the query by at most this share of what a mere lookalike does."""
MAX_SHEAR = 0.06
MAX_STRETCH = 1.55
FLOOR = 0.9
"""No pair is a copy below this similarity."""
PLAIN = 0.5
"""A picture is plain if less than this share of it has detail."""
CROWDED = 0.45
DRAWING_MARGIN = 0.06
"""The margin for a drawing whose lookalikes are more similar than CROWDED."""
ONE_TEMPLATE = 0.6
"""Where a query's lookalikes are this similar, a match must also share what is the query's own."""
TEMPLATE_SHARE = 0.02
LOOKALIKES = 12
SHARED, ALL_SHARED = 0.6, 0.85
"""The least it must share: if the other rules call it a copy, and if only its lookalikes speak against."""
CROPPED = 0.15
"""A match whose area differs by more than this share was cropped, which no fixed camera does."""
MAX_THREADS = 4
QUERIES_AT_ONCE = 256
PAIRS_AT_ONCE = 32


class Copy(NamedTuple):
    query: int
    match: int
    similarity: float


class _Fit(NamedTuple):
    """How well each of several pairs could be aligned."""

    similarity: Floats
    texture: Floats
    warps: Floats


class _Laid(NamedTuple):
    """Several pictures, and how each lies on a query."""

    pictures: Indices
    orientations: Indices
    warps: Floats


def _joined(parts: list[_Laid]) -> _Laid:
    return _Laid(*(np.concatenate(column) for column in zip(*parts, strict=True)))


class Gallery:
    """Some of the pictures, indexed so that copies of any other can be looked up among them."""

    def __init__(self, thumbnails: Thumbnails, members: Indices) -> None:
        self._thumbnails = thumbnails
        self._members = members
        with threadpool_limits(1, user_api="blas"):
            self._shortlist = Shortlist(thumbnails.small[members])

    def copies_of(self, queries: Indices) -> list[Copy]:
        batches = [queries[at : at + QUERIES_AT_ONCE] for at in range(0, len(queries), QUERIES_AT_ONCE)]
        threads = min(MAX_THREADS, os.cpu_count() or 1)
        # The matrices are too small for the libraries' own threads, so whole batches run side by side.
        with threadpool_limits(1), ThreadPoolExecutor(threads, initializer=_one_thread) as pool:
            found = [copy for copies in pool.map(self._search, batches) for copy in copies]
        best: dict[tuple[int, int], float] = {}
        for query, match, similarity in found:  # A symmetric picture fits in several orientations.
            best[query, match] = max(similarity, best.get((query, match), 0.0))
        return [Copy(*pair, similarity) for pair, similarity in best.items()]

    def _search(self, queries: Indices) -> list[Copy]:
        aspects = self._thumbnails.aspects[queries]
        places, orientations, likeness = self._shortlist.search(self._thumbnails.small[queries], aspects)
        matches = self._members[places]
        framing, fit = self._frame(queries, matches, orientations)
        promise = np.where(matches == queries[:, None], -np.inf, (likeness + 2 * framing) / 3)
        rank = np.argsort(np.argsort(-promise, axis=1), axis=1)

        # Likeness is measured against the gallery's spread, and a handful of pictures has none to speak of.
        promising = promise > (PROMISING if len(self._members) > FIRST_TRIES else 0)
        self._align(queries, matches, orientations, fit, promising & (rank < FIRST_TRIES))
        close = (fit.similarity > CLOSE).any(axis=1, keepdims=True)
        self._align(queries, matches, orientations, fit, promising & (rank >= FIRST_TRIES) & close)

        crowd = np.zeros((len(queries), 1), np.float32)
        agreeing = _is_copy(fit, crowd, aspects)
        suspects = agreeing.any(axis=1)
        if suspects.any():
            rank_of_crowd = min(CROWD_RANK, max(3, len(self._members) // 10))
            crowd[suspects, 0] = self._crowd(queries[suspects], rank_of_crowd)
        convincing = _convincing(self._thumbnails.small[queries], fit, crowd)
        # Three plain pictures that all fit a query are likelier to share its shape than to be its copies.
        rivals = np.maximum(crowd, _third_best(matches, fit.similarity) * (fit.texture < PLAIN))
        copies = _is_copy(fit, rivals, aspects) & convincing
        for row in self._of_a_template(queries, np.flatnonzero(crowd[:, 0] > ONE_TEMPLATE)):
            posed = cache(partial(self._lookalikes, queries[row]))
            for orientation in np.unique(orientations[row, agreeing[row] & convincing[row]]):
                at = row, agreeing[row] & convincing[row] & (orientations[row] == orientation)
                # A match that fits when turned is posed as the others are, or else the query is.
                others = _joined([posed(pose) for pose in sorted({0, int(orientation)})])
                suspected = _Laid(matches[at], orientations[at], fit.warps[at])
                shared = self._own_agreements(queries[row], suspected, others)
                copies[at] = np.where(
                    np.isnan(shared), copies[at], shared > np.where(copies[at], SHARED, ALL_SHARED)
                )
        return [
            Copy(int(queries[row]), int(matches[row, column]), float(fit.similarity[row, column]))
            for row, column in np.argwhere(copies)
        ]

    def _of_a_template(self, queries: Indices, rows: Indices) -> Indices:
        """`rows` are the queries with close lookalikes. Keeps those whose lookalikes are other parts.

        A tiny picture keeps little texture of its own, and a web search may have brought in a hundred copies
        of it. So there, the lookalikes must also be a good share of the gallery.
        """
        tiny = np.array([self._thumbnails.large(int(query)) is None for query in queries[rows]], bool)
        if not tiny.any() or (rank := int(TEMPLATE_SHARE * len(self._members))) <= CROWD_RANK:
            return rows
        return np.setdiff1d(rows, rows[tiny][self._crowd(queries[rows[tiny]], rank) <= ONE_TEMPLATE])

    def _crowd(self, queries: Indices, rank: int) -> Floats:
        """The similarity of a lookalike of each query, taken too far down the list to be a copy."""
        places, orientations = self._shortlist.at_ranks(
            self._thumbnails.small[queries], [rank, rank + 1, rank + 2]
        )
        fit = self._fit_all(queries, self._members[places], orientations)
        return np.asarray(np.median(fit.similarity, axis=1))

    def _lookalikes(self, query: int, orientation: int) -> _Laid:
        """Skips the nearest pictures, which may all be copies of an augmented photograph."""
        skipped = min(CROWD_RANK, len(self._members) // 3)
        places = self._shortlist.nearest(self._thumbnails.small[query], orientation, skipped + LOOKALIKES)
        others = self._members[places[skipped:]]
        turns = np.full(len(others), orientation)
        if not len(others):
            return _Laid(others, turns, np.zeros((0, 2, 3), np.float32))
        fit = self._fit_all(np.array([query]), others[None], turns[None])
        alike = fit.similarity[0] > ONE_TEMPLATE
        return _Laid(others[alike], turns[alike], fit.warps[0, alike])

    def _own_agreements(self, query: int, suspected: _Laid, others: _Laid) -> Floats:
        """How far each match agrees with the query beyond their template. NaN where there is none."""
        matches, _, warps = suspected
        shared = np.full(len(matches), np.nan, np.float32)
        if len(others.pictures) < LOOKALIKES / 2:
            return shared
        both = _joined([suspected, others])
        shown = [query, *both.pictures]
        large = [self._thumbnails.large(int(picture)) for picture in shown]
        pixels = self._thumbnails.small[shown] if any(p is None for p in large) else np.array(large)
        laid, inside = align.resample(
            orient_each(pixels[1:], both.orientations).astype(np.float32), both.warps
        )
        crowd, overlap = laid[len(matches) :], inside[len(matches) :].prod(axis=0)
        areas = (overlap * inside[: len(matches)]).mean(axis=(1, 2))
        # In a small gallery, the lookalikes of a cropped copy are likelier to be more such copies.
        is_crop = np.abs(np.linalg.det(warps[:, :, :2]) - 1) > CROPPED
        judged = (areas > 0.25) & ~(is_crop & (len(self._members) < 1.5 * CROWD_RANK))
        # Matches that cover the same area and are not among the lookalikes share most of the work.
        together = judged & (areas > 0.95 * overlap.mean()) & ~np.isin(matches, others.pictures)
        for at in filter(len, [np.flatnonzero(together), *np.argwhere(judged & ~together)]):
            rest, area = crowd[~np.isin(others.pictures, matches[at])], overlap * inside[at].prod(axis=0)
            shared[at] = own_agreements(pixels[0].astype(np.float32), laid[at], rest, area)
        return shared

    def _fit_all(self, queries: Indices, matches: Indices, orientations: Indices) -> _Fit:
        _, fit = self._frame(queries, matches, orientations)
        self._align(queries, matches, orientations, fit, matches != queries[:, None])
        return fit

    def _frame(self, queries: Indices, matches: Indices, orientations: Indices) -> tuple[Floats, _Fit]:
        """How well each pair's first estimate fits, and a `_Fit` that has only those estimates so far."""
        small, aspects = self._thumbnails.small, self._thumbnails.aspects[queries]
        batches = (
            frame(small[queries[at]], aspects[at], orient_each(small[matches[at]], orientations[at]))
            for at in _batches(len(queries))
        )
        scores, warps = (np.concatenate(column) for column in zip(*batches, strict=True))
        return scores, _Fit(np.zeros_like(scores), np.zeros_like(scores), warps)

    def _align(
        self, queries: Indices, matches: Indices, orientations: Indices, fit: _Fit, chosen: Mask
    ) -> None:
        """Fill in the chosen places of `fit`, starting from the warps that it holds."""
        unturned = chosen & (orientations == 0) & (_movement(fit) == 0)
        rows, columns = np.nonzero(chosen & ~self._match_still(queries, matches, fit, unturned))
        for batch in _batches(len(rows)):
            at = rows[batch], columns[batch]
            fit.similarity[at], fit.texture[at], fit.warps[at] = _fit(
                self._thumbnails, queries[at[0]], matches[at], orientations[at], fit.warps[at]
            )

    def _match_still(self, queries: Indices, matches: Indices, fit: _Fit, chosen: Mask) -> Mask:
        """Fill in the chosen pairs that agree without aligning, and say which those are.

        Frames of a fixed camera all match one another, and this spares aligning each pair of them.
        """

        @lru_cache(maxsize=2048)
        def detail(picture: int) -> tuple[Floats, float]:
            large = self._thumbnails.large(picture)
            pixels = self._thumbnails.small[picture] if large is None else large
            vectors, textures = align.in_place(pixels[None].astype(np.float32))
            return vectors[0], textures[0]

        still = np.zeros_like(chosen)
        # One lone pair is cheaper to align than to compare twice.
        for row, column in np.argwhere(chosen & (chosen.sum(axis=1, keepdims=True) > 2)):
            (ours, texture), (theirs, _) = detail(int(queries[row])), detail(int(matches[row, column]))
            if ours.shape == theirs.shape and (similarity := ours @ theirs) > STILL:
                fit.similarity[row, column], fit.texture[row, column] = similarity, texture
                still[row, column] = True
        return still


def _fit(
    thumbnails: Thumbnails, first: Indices, second: Indices, orientations: Indices, warps: Floats
) -> _Fit:
    fit = _register(thumbnails.small[first], orient_each(thumbnails.small[second], orientations), warps)
    # Two boxes of one brand agree at 32 px. Where both originals have more detail, that decides.
    larger = {
        pair: (ours, theirs)
        for pair in np.flatnonzero(fit.similarity > CLOSE - 0.1).tolist()
        if (ours := thumbnails.large(int(first[pair]))) is not None
        and (theirs := thumbnails.large(int(second[pair]))) is not None
    }
    for batch in _batches(len(larger), PAIRS_AT_ONCE // 4):
        at = list(larger)[batch]
        left, right = np.array([larger[pair] for pair in at]).swapaxes(0, 1)
        fit.similarity[at], fit.texture[at], fit.warps[at] = _register(
            left, orient_each(right, orientations[at]), fit.warps[at]
        )
    return fit


def _register(first: Pixels, second: Pixels, warps: Floats) -> _Fit:
    ours, theirs = first.astype(np.float32), second.astype(np.float32)
    warps = align.refine(ours, theirs, warps, steps=3)
    return _Fit(*align.compare(ours, theirs, warps), warps)


def _third_best(matches: Indices, similarity: Floats) -> Floats:
    """The similarity of each row's third picture. One picture in two orientations counts once."""
    for _ in range(2):
        best = np.take_along_axis(matches, similarity.argmax(axis=1, keepdims=True), axis=1)
        similarity = np.where(matches == best, 0, similarity)
    return np.asarray(similarity.max(axis=1, keepdims=True))


def _is_copy(fit: _Fit, crowd: Floats, aspects: Floats) -> Mask:
    """A match must be more similar where the picture is plainer, or where its lookalikes are closer."""
    (across, slant_x), (slant_y, down) = np.moveaxis(fit.warps[..., :2], (-2, -1), (0, 1))
    # Editing crops, stretches and turns a picture. A fit that needs a shear is of two different shots.
    # A turn of a picture that is not square looks like a shear in its square thumbnail.
    shear = np.minimum(
        np.abs(slant_x + slant_y), np.abs(slant_x * aspects[:, None] + slant_y / aspects[:, None])
    )
    undistorted = (shear < MAX_SHEAR) & (np.maximum(across, down) < MAX_STRETCH * np.minimum(across, down))
    # A blank picture has no texture, and so is never a copy.
    agrees = fit.similarity > np.interp(fit.texture, (0.05, 0.1, 0.25, PLAIN), (1.0, 0.98, 0.95, FLOOR))
    stands_out = (fit.texture > PLAIN / 2) & _stands_out(fit, crowd, MARGIN)
    # The other lookalikes may be copies too, so a strong match need not beat them by a margin.
    rich = fit.similarity > np.interp(fit.texture, (PLAIN, 0.7), (1.0, 0.975))
    unmoved = (fit.similarity > 0.995) & (_movement(fit) < 0.005)
    return np.asarray(undistorted & agrees & (stands_out | rich | unmoved))


def _convincing(queries: Pixels, fit: _Fit, crowd: Floats) -> Mask:
    """With close lookalikes, a tiny picture or a drawing must match unmoved, or a drawing far better."""
    tiny, drawing = is_tiny(queries)[:, None], is_drawing(queries)[:, None]
    in_place = (fit.similarity > 0.99) & (_movement(fit) < 0.02)
    doubtful = tiny | (drawing & ~_stands_out(fit, crowd, DRAWING_MARGIN))
    return np.asarray(in_place | (crowd <= CROWDED) | ~doubtful)


def _stands_out(fit: _Fit, crowd: Floats, margin: float) -> Mask:
    return np.asarray(1 - fit.similarity + RESAMPLING_LOSS < margin * (1 - crowd))


def _movement(fit: _Fit) -> Floats:
    return np.asarray(np.abs(fit.warps - np.eye(2, 3)).max(axis=(-2, -1)), np.float32)


def _one_thread() -> None:
    """OpenMP's limit belongs to the thread that sets it."""
    faiss.omp_set_num_threads(1)


def _batches(n: int, size: int = PAIRS_AT_ONCE) -> list[slice]:
    """Small enough for the working arrays to stay in the processor's cache."""
    return [slice(start, start + size) for start in range(0, n, size)]
