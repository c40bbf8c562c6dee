"""One file's logits for some images."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeproof.stats.bounds import subset_units
from edgeproof.stats.noise import Array
from edgeproof.stats.units import units_of


@dataclass(frozen=True)
class Outputs:
    logits: Array
    labels: Array  # columns of `logits`; -1 for an unknown object
    units: Array | None = None  # equal for the photographs of one part
    unknown: "Outputs | None" = None  # for the objects of no class that go with this split

    @classmethod
    def read(cls, file: Path, units: Mapping[str, int] | None = None) -> "Outputs":
        """From a stage's output "logits". `units` is the audit's, by path. Identical files are one unit."""
        with np.load(file) as arrays:
            logits, paths = arrays["logits"], arrays["paths"].tolist()
            parts = [str(units[path]) if units and path in units else "" for path in paths]
            hashes = arrays["sha256"].tolist() if "sha256" in arrays else paths
            return cls(logits, arrays["label"], units_of(parts, hashes))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def wrong(self) -> Array:
        return np.asarray(self.logits.argmax(axis=1) != self.labels)

    def take(self, chosen: Array) -> "Outputs":
        return Outputs(
            self.logits[chosen], self.labels[chosen], subset_units(self.units, chosen), self.unknown
        )

    def numbered(self) -> Array:
        return np.arange(len(self)) if self.units is None else self.units
