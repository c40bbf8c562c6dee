"""Operations on stacks of square grey pictures, whose last two axes are y and x."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Pixels = NDArray[np.uint8]

SIDE = 32
FLAT = 12
"""The grey levels by which a compressed area of one colour strays from that colour."""
ORIENTATIONS = 8
"""Four quarter turns, with and without a mirror. Bit 0 flips y, bit 1 flips x, bit 2 then transposes."""


def orient(pictures: NDArray[Any], orientation: int) -> NDArray[Any]:
    if orientation & 1:
        pictures = pictures[..., ::-1, :]
    if orientation & 2:
        pictures = pictures[..., ::-1]
    return pictures.swapaxes(-1, -2) if orientation & 4 else pictures


def orient_each(pictures: Pixels, orientations: Indices) -> Pixels:
    turned = np.empty_like(pictures)
    for orientation in range(ORIENTATIONS):
        chosen = orientations == orientation
        turned[chosen] = orient(pictures[chosen], orientation)
    return turned


def turn_matrices(degrees: float, aspects: Floats) -> Floats:
    """For pictures that were squeezed into squares, the warps that turn them as they were before that."""
    sin, cos = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    warps = np.zeros((len(aspects), 2, 3), np.float32)
    warps[:, 0, 0] = warps[:, 1, 1] = cos
    warps[:, 0, 1], warps[:, 1, 0] = sin / aspects, -sin * aspects
    return warps


def gaussians(size: int, centres: NDArray[Any], sigma: float) -> Floats:
    """A matrix whose rows average a line of pixels around each centre."""
    weights = np.exp(-0.5 * ((np.arange(size) - centres[:, None]) / sigma) ** 2)
    # Far tails would be denormal numbers, which make a matrix product many times slower.
    weights[weights < 1e-6] = 0
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def transform(pictures: Floats, down: Floats, across: Floats) -> Floats:
    """Apply one matrix to every column and another to every row."""
    rows = pictures.reshape(-1, pictures.shape[-1]) @ across.T
    return down @ rows.reshape(*pictures.shape[:-1], len(across))


def blur(pictures: Floats, sigma: float) -> Floats:
    matrix = _blur_matrix(pictures.shape[-1], sigma)
    return transform(pictures, matrix, matrix)


def unit(vectors: Floats) -> Floats:
    """Scale the last axis to length 1. A vector of zeros stays so."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return np.asarray(vectors / (lengths[..., None] + 1e-6), np.float32)


@cache
def _blur_matrix(size: int, sigma: float) -> Floats:
    return gaussians(size, np.arange(size), sigma)
