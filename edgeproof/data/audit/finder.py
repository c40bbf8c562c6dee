"""The near-duplicate search as the audit uses it: by pixel hash, and remembered between audits."""

import json
import threading
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from edgeproof.data.audit.fingerprints import Fingerprints, Progress
from edgeproof.data.copies.pictures import SIDE, Indices
from edgeproof.data.copies.thumbnail import Thumbnails
from edgeproof.system.hashing import hash_json

if TYPE_CHECKING:
    from edgeproof.data.copies.search import Gallery

QUERIES_AT_ONCE = 4096
BY_NAME = 0.0
"""Stands for the similarity of two pictures that only their names link."""
PROBE_SIZE = 16
LEAST_FRAMES = 30


class CopyFinder:
    """Looks up copies in each split as the dataset brings it.

    Each has an index of its own, so that what is found in one never depends on the images of another.
    """

    def __init__(
        self, caches: Sequence[Fingerprints], splits: Mapping[str, Collection[str]], progress: Progress
    ) -> None:
        """The pictures may be in any of the `caches`. The first keeps the answers."""
        self.by_look = True  # False where pictures that look alike do not count as copies
        self._named: dict[str, set[str]] = defaultdict(set)
        self._answers: dict[str, dict[str, str]] = {}
        self._given = splits
        self._db, self._caches, self._progress = caches[0].db, caches, progress
        self._members = {split: sorted(pictures) for split, pictures in splits.items()}
        if len(train := self._members.get("train", [])) >= LEAST_FRAMES:
            self._members["probe"] = train[:PROBE_SIZE]  # in the order of hashes, so a random sample
        self._keys = {split: hash_json(pictures)[:16] for split, pictures in self._members.items()}
        self._galleries: dict[str, Gallery] = {}
        with self._db:
            for (key,) in self._db.execute("SELECT DISTINCT gallery FROM answer").fetchall():
                if key not in self._keys.values():
                    self._db.execute("DELETE FROM answer WHERE gallery = ?", (key,))

    def is_of_a_fixed_camera(self) -> bool:
        """Whether even training pictures that are drawn at random are copies of one another."""
        copies = Counter(query for query, _, _ in self._alike(self._members.get("probe", []), "probe"))
        return sum(n >= PROBE_SIZE // 3 for n in copies.values()) > PROBE_SIZE / 2

    def link_by_name(self, pairs: Iterable[tuple[str, str]]) -> None:
        for first, second in pairs:
            self._named[first].add(second)
            self._named[second].add(first)

    def copies(self, queries: Collection[str], split: str) -> Iterator[tuple[str, str, float]]:
        """Each query that has copies in the split, with one of them and their similarity."""
        if self.by_look:
            yield from self._alike(queries, split)
        for query in sorted(self._named.keys() & queries):
            named = (match for match in sorted(self._named[query]) if match in self._given.get(split, ()))
            yield from ((query, match, BY_NAME) for match in named)

    def pairs_in_train(self, queries: Collection[str]) -> Iterator[tuple[str, str]]:
        return ((query, match) for query, match, _ in self.copies(queries, "train"))

    def _alike(self, queries: Collection[str], split: str) -> Iterator[tuple[str, str, float]]:
        if not queries or split not in self._members:
            return
        if split not in self._answers:
            stored = "SELECT query, copies FROM answer WHERE gallery = ?"
            self._answers[split] = dict(self._db.execute(stored, (self._keys[split],)))
        answers = self._answers[split]
        missing = sorted(query for query in queries if query not in answers)
        for start in range(0, len(missing), QUERIES_AT_ONCE):
            self._progress(start / len(missing), f"looking for copies in {split}")
            answers |= self._search(missing[start : start + QUERIES_AT_ONCE], split)
        for query in sorted(queries):
            if answers[query] != "[]":
                yield from ((query, match, similarity) for match, similarity in json.loads(answers[query]))

    def _search(self, queries: list[str], split: str) -> dict[str, str]:
        from edgeproof.data.copies.search import Gallery

        if split not in self._galleries:
            self._galleries[split] = Gallery(self._thumbnails, self._places(self._members[split]))
        found: dict[str, list[tuple[str, float]]] = {query: [] for query in queries}
        for query, match, similarity in self._galleries[split].copies_of(self._places(queries)):
            found[self._pictures[query]].append((self._pictures[match], round(similarity, 3)))
        answers = {query: json.dumps(copies) for query, copies in found.items()}
        with self._db:
            rows = [(self._keys[split], *answer) for answer in answers.items()]
            self._db.executemany("INSERT INTO answer VALUES (?, ?, ?)", rows)
        return answers

    def _places(self, pictures: list[str]) -> Indices:
        return np.array([bisect_left(self._pictures, pixels) for pixels in pictures])

    @cached_property
    def _pictures(self) -> list[str]:
        return sorted(set().union(*self._members.values()))

    @cached_property
    def _thumbnails(self) -> Thumbnails:
        places = {pixels: place for place, pixels in enumerate(self._pictures)}
        small, aspects = np.zeros((len(places), SIDE * SIDE), np.uint8), np.ones(len(places), np.float32)
        for cache in self._caches:
            for pixels, data, aspect in cache.db.execute("SELECT pixels, small, aspect FROM picture"):
                if pixels in places:
                    small[places[pixels]], aspects[places[pixels]] = np.frombuffer(data, np.uint8), aspect
        query, lock = "SELECT large FROM picture WHERE pixels = ?", threading.Lock()

        def large(place: int) -> bytes | None:
            with lock:
                rows = [row for c in self._caches for row in c.db.execute(query, (self._pictures[place],))]
            return rows[0][0] or None

        return Thumbnails(small.reshape(-1, SIDE, SIDE), aspects, large)
