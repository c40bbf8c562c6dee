"""A few numbers that say how a picture looks, whatever it shows. A camera's troubles move them."""

import numpy as np
from numpy.typing import NDArray

MEASURES = ("brightness", "contrast", "sharpness", "fine detail", "saturation", "warmth", "tint")
GRID = 3
WIDTH = len(MEASURES) + GRID * GRID

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def appearance(crop: NDArray[np.uint8]) -> NDArray[np.float32]:
    """The `MEASURES` of an RGB crop, then the brightness of each cell of a grid, to tell scenes apart.

    All but brightness are ratios, so that less light changes that one alone.
    """
    pixels = crop.astype(np.float32)
    grey = pixels @ _LUMA
    red, green, blue = pixels.mean(axis=(0, 1))
    light = float(grey.mean()) + 1
    colourfulness = (crop.max(axis=2) - crop.min(axis=2)).mean()
    coarse = _detail(grey, 2)
    measures = [
        grey.mean() / 255,
        grey.std() / light,
        # Slight blur takes only the finest detail. Where an image has none, that is all noise, and blur
        # shows in the coarser detail.
        coarse / _detail(grey, min(4, (min(grey.shape) - 1) // 2)),
        _detail(grey, 1) / coarse,
        colourfulness / light,
        (red - blue) / light,
        (green - (red + blue) / 2) / light,
    ]
    cells = [
        cell.mean() / light for band in np.array_split(grey, GRID) for cell in np.array_split(band.T, GRID)
    ]
    return np.array(measures + cells, np.float32)


def _detail(grey: NDArray[np.float32], step: int) -> float:
    """How far a pixel is from the mean of its neighbours `step` away."""
    across, down = (x[2 * step :] + x[: -2 * step] - 2 * x[step:-step] for x in (grey.T, grey))
    return float(np.abs(across).mean() + np.abs(down).mean()) + 0.01
