"""Reads the logits that a threshold is fitted and judged on, for one file at a time: they can be large."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sqlalchemy import text

from edgeproof.db.connect import Database
from edgeproof.db.store import Store
from edgeproof.stats.noise import Array, units_from_pairs
from edgeproof.verdict.evidence import Key
from edgeproof.verdict.not_sure import Outputs, Part


@dataclass(frozen=True)
class StoredOutputs:
    db: Database
    run_id: int
    files: Mapping[tuple[Key, int | None, str | None], str | None]
    """By candidate, seed and split, for each stage that is done. None where it had no image to score."""
    has_unknown: bool

    def __call__(self, key: Key, seed: int) -> tuple[Part, Part] | None:
        """For validation and for the test. None where a stage did not finish."""
        splits = ["val", "test", *(["unknown_val", "unknown_test"] * self.has_unknown)]
        if any((key, seed, split) not in self.files for split in splits):
            return None
        found = {name: self._read(sha256, name) for name in splits if (sha256 := self.files[key, seed, name])}
        if "test" not in found:
            return None
        nothing = found["test"].take(np.arange(0))
        val, test = (
            Part(found.get(name, nothing), found.get(f"unknown_{name}", nothing)) for name in ("val", "test")
        )
        return val, test

    def _read(self, sha256: str, split: str) -> Outputs:
        with np.load(Store(self.db).fetch(sha256)) as arrays:
            paths = arrays["paths"].tolist()
            return Outputs(arrays["logits"], arrays["label"], self._units(split, paths))

    def _units(self, split: str, paths: list[str]) -> Array | None:
        """Images of one group, and identical files, count once. The test split's units are the holdout's."""
        first: dict[str, int] = {}
        pairs = [
            (first.setdefault(mark, index), index)
            for index, path in enumerate(paths)
            for mark in self._marks.get((split, path), ())
        ]
        return units_from_pairs([(a, b) for a, b in pairs if a != b], len(paths))

    @cached_property
    def _marks(self) -> dict[tuple[str, str], list[str]]:
        query = text(
            'SELECT split, path, sha256, "group" FROM images'
            " WHERE run_id = :run AND split NOT IN ('train', 'test')"
        )
        with self.db.read() as connection:
            rows = connection.execute(query, {"run": self.run_id})
            return {(split, path): list(filter(None, marks)) for split, path, *marks in rows}
