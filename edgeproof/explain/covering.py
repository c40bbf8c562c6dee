"""Covering parts of a picture: to make a map of any network, and to test whether a map is true."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from scipy import ndimage

from edgeproof.explain.heat import enlarged
from edgeproof.stats.noise import Array

Run = Callable[[Iterable[Array]], Array]
"""From crops, as (height, width, 3) bytes, to one row of logits for each."""

CELLS = 7
"""Along each side of an occlusion map. A window covers two by two of them."""
WINDOWS = (CELLS - 1) ** 2
HOTTEST_SHARE = 0.1


def covered(crop: Array, parts: Iterable[Array]) -> Iterator[Array]:
    """The crop with each part in turn in its median colour. A hard edge could itself look like a defect."""
    colour = np.median(crop[::4, ::4], axis=(0, 1)).astype(np.float32)
    pixels = crop.astype(np.float32)
    for part in parts:
        weight = ndimage.uniform_filter(part.astype(np.float32), 2 * (min(part.shape) // 64) + 3)[..., None]
        yield (pixels + weight * (colour - pixels)).round().astype(np.uint8)


def occlusion_maps(crops: Sequence[Array], logits: Array, run: Run) -> Array:
    """(images, classes, rows, columns): by how much each logit falls while a window covers that cell."""
    height, width = crops[0].shape[:2]
    rows, columns = np.arange(height) * CELLS // height, np.arange(width) * CELLS // width
    windows = np.zeros((WINDOWS, CELLS, CELLS), np.float32)
    for at, (row, column) in enumerate(np.ndindex(CELLS - 1, CELLS - 1)):
        windows[at, row : row + 2, column : column + 2] = 1
    parts = windows[:, rows][:, :, columns]
    found = run(changed for crop in crops for changed in covered(crop, parts))
    drops = logits[:, None] - found.reshape(len(crops), WINDOWS, -1)
    # Fewer windows cover a border cell. A sum would dim it and a mean is noisy, so divide by the root.
    return np.asarray(np.einsum("nwk,wrc->nkrc", drops, windows / np.sqrt(4 * windows.sum(axis=0))))


def deletions(crops: Sequence[Array], maps: Sequence[Array], run: Run) -> Array:
    """(images, 2, classes): the logits with the map's hottest part covered, and with that shape elsewhere."""

    def pairs() -> Iterator[Array]:
        generator = np.random.default_rng(0)
        for crop, cells in zip(crops, maps, strict=True):
            heat = enlarged(cells, *crop.shape[:2])
            hottest = heat > np.quantile(heat, 1 - HOTTEST_SHARE)
            yield from covered(crop, [hottest, np.roll(hottest, generator.integers(heat.shape), (0, 1))])

    return run(pairs()).reshape(len(crops), 2, -1)
