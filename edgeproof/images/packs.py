"""Packs: preprocessed images in uint8 shards, so that a device needs no dataset folder and no torch."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from edgeproof.images.manifest import Item
from edgeproof.study.pixels import sides
from edgeproof.study.preprocessing import Preprocessing, Size

SHARD_BYTES = 16 << 20  # on average; a shard holds at most four times as much


class PackIndex(BaseModel):
    """What a pack holds. The shards' rows, one after another, are `images` in order."""

    preprocessing: Preprocessing
    images: list[Item]
    shards: list[str]


class Pack:
    """Streams a pack, one shard in memory at a time. `fetch` gives the local file of an artifact."""

    def __init__(self, index: PackIndex, fetch: Callable[[str], Path]) -> None:
        self.index = index
        self.images = index.images
        self.preprocessing = index.preprocessing
        self._fetch = fetch

    def __len__(self) -> int:
        return len(self.images)

    def crops(self) -> Iterator[NDArray[np.uint8]]:
        for shard in self.index.shards:
            yield from np.load(self._fetch(shard), allow_pickle=False)

    def batches(self, size: int) -> Iterator[NDArray[np.float32]]:
        """Model inputs in the order of `images`. Only the last batch may be short."""
        return map(self.preprocessing.normalize, self._stacks(size))

    def feeds(self, size: int) -> Iterator[NDArray[Any]]:
        """The same, for an engine: the graph for an application does its own normalizing."""
        return map(self.preprocessing.feed, self._stacks(size))

    def _stacks(self, size: int) -> Iterator[NDArray[np.uint8]]:
        crops = self.crops()
        while batch := list(islice(crops, size)):
            yield np.stack(batch)


def shard_ranges(paths: Sequence[str], image_size: Size) -> Iterator[range]:
    """Cut after paths whose hash says so, so that an added or changed image leaves other shards alone."""
    typical = max(1, SHARD_BYTES // (3 * math.prod(sides(image_size))))
    start = 0
    for end, path in enumerate(paths, 1):
        draw = int.from_bytes(hashlib.sha256(path.encode()).digest()[:8], "big")
        if draw % typical == 0 or end - start == 4 * typical or end == len(paths):
            yield range(start, end)
            start = end
