"""A split's images for training: decoded once on each machine, kept on disk, and read a batch at a time."""

import io
import math
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL
from numpy.typing import NDArray
from PIL import Image

from edgeproof.images.decode import open_image
from edgeproof.images.manifest import Manifest
from edgeproof.study.pixels import sides
from edgeproof.study.preprocessing import Preprocessing, times
from edgeproof.system import settings
from edgeproof.system.file_cache import training_cache
from edgeproof.system.hashing import hash_json

MOST_ROOM = 2  # times the input's sides, for a copy to take random crops from
DECODED_AT_ONCE = 64

Pixels = NDArray[np.uint8]


def share_of(manifest: Manifest, fraction: float) -> Manifest:
    """That share of each class's images, drawn by their hashes, and at least one."""
    by_class = defaultdict(list)
    for item in manifest.images:
        by_class[item.label].append(item.sha256)
    kept = {
        sha256
        for hashes in by_class.values()
        for sha256 in sorted(hashes)[: math.ceil(fraction * len(hashes))]
    }
    return manifest.model_copy(update={"images": [item for item in manifest.images if item.sha256 in kept]})


@dataclass
class Images:
    """`view`'s own crops, or with a `crop_area` below 1, copies that are large enough for such crops.

    The file holds the first images' pixels, then their shapes, then their number. Images beyond its size
    limit are decoded when they are read, to the same pixels.
    """

    dataset: Path
    manifest: Manifest
    view: Preprocessing
    crop_area: float = 1.0

    def __post_init__(self) -> None:
        index = {name: i for i, name in enumerate(self.manifest.classes)}
        self.labels = np.array([index[item.label] for item in self.manifest.images], np.int64)
        self._file: Path | None = None
        self._shapes = np.empty((0, 3), np.int64)
        self._offsets = np.zeros(1, np.int64)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def identity(self) -> str:
        hashes = [item.sha256 for item in self.manifest.images]
        return hash_json([hashes, self.manifest.camera, self.view, self.crop_area, PIL.__version__])

    def keep_decoded(self, threads: int) -> None:
        self._file = training_cache().made_once(
            ["images", self.identity], lambda path: self._write(path, threads)
        )
        with self._file.open("rb") as file:
            file.seek(-8, io.SEEK_END)
            count = int.from_bytes(file.read(), "little")
            file.seek(-8 - 24 * count, io.SEEK_END)
            self._shapes = np.frombuffer(file.read(24 * count), "<i8").reshape(count, 3)
        self._offsets = np.concatenate([[0], self._shapes.prod(axis=1).cumsum()])

    def read(self, indices: Sequence[int]) -> list[Pixels]:
        try:
            file = self._file.open("rb", buffering=0) if self._file else None
        except FileNotFoundError:  # another stage needed the room
            file = None
        if file is None:
            return [self._decode(i) for i in indices]
        images = []
        with file:
            for i in indices:
                if i < len(self._shapes):
                    file.seek(self._offsets[i])
                    data = file.read(self._offsets[i + 1] - self._offsets[i])
                    images.append(np.frombuffer(data, np.uint8).reshape(self._shapes[i]))
                else:
                    images.append(self._decode(i))
        return images

    def _write(self, path: Path, threads: int) -> None:
        shapes: list[tuple[int, ...]] = []
        with path.open("wb") as file, ThreadPoolExecutor(threads) as pool:
            while len(shapes) < len(self) and file.tell() < settings.cache_bytes() / 2:
                for pixels in pool.map(self._decode, range(len(self))[len(shapes) :][:DECODED_AT_ONCE]):
                    file.write(pixels.tobytes())
                    shapes.append(pixels.shape)
            file.write(np.array(shapes, "<i8").tobytes() + len(shapes).to_bytes(8, "little"))

    def _decode(self, index: int) -> Pixels:
        image = open_image(self.dataset, self.manifest.images[index])
        if self.crop_area == 1:
            return self.view.crop(image)
        factor = min(self.crop_area**-0.5, MOST_ROOM)
        own = math.sqrt(image.height * image.width / math.prod(self.view.shape))
        room = times(self.view.image_size, max(min(factor, own), 1))
        if self.view.crop_mode != "center":
            return self.view.model_copy(update={"image_size": room, "resize": room}).crop(image)
        image, (height, width) = self.view.recolour(image), sides(room)
        if (ratio := max(height / image.height, width / image.width)) < 1:
            size = (round(ratio * image.width), round(ratio * image.height))
            image = image.resize(size, Image.Resampling[self.view.interpolation.upper()], reducing_gap=3)
        return np.asarray(image)
