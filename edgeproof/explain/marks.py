"""Defects that a mask marks: whether a map points at them, and the picture without them."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from edgeproof.explain.heat import enlarged
from edgeproof.stats.noise import Array
from edgeproof.study.preprocessing import Preprocessing

TOLERANCE = 15 / 224
"""Of the input's side. The pointing game of Zhang et al. (2016) allows 15 pixels."""


class Pointed(NamedTuple):
    """Whether a map's peak is near the mark and on it, each beside the chance of that for a random pixel."""

    near: bool
    near_by_chance: float
    on: bool
    on_by_chance: float


def in_crop(mask: Array, preprocessing: Preprocessing) -> Array:
    """A picture's mask, resized and cut as the picture is. A mark smaller than a pixel stays marked."""
    smooth = preprocessing.model_copy(update={"interpolation": "bilinear"})
    marked, blank = (
        smooth.crop(Image.fromarray(values).convert("RGB"))[..., 0] for values in (mask, np.zeros_like(mask))
    )
    share = marked.astype(int) - blank  # Padding has a colour of its own.
    return np.asarray(share > share.max() // 4)


def pointed(cells: Array, mask: Array) -> Pointed:
    if not mask.any():  # The crop has cut the mark off.
        return Pointed(False, 0, False, 0)
    peak = enlarged(cells, *mask.shape).argmax()
    near = ndimage.distance_transform_edt(~mask) <= TOLERANCE * math.sqrt(mask.size)
    return Pointed(bool(near.flat[peak]), float(near.mean()), bool(mask.flat[peak]), float(mask.mean()))


def painted_out(crop: Array, mask: Array) -> Array:
    """The marked part replaced by the most similar surface nearby, in the light of its surroundings.

    A flat patch would not do: on a textured surface, that is a defect too.
    """
    if not mask.any():
        return crop
    margin = max(2, round(math.sqrt(mask.size) / 64))  # for a halo, and for a mask that is drawn too tightly
    distance = ndimage.distance_transform_edt(~mask)
    hole, ring = distance <= margin, (margin < distance) & (distance <= 3 * margin)
    pixels = crop.astype(np.float32)
    if not ring.any():
        return np.broadcast_to(np.median(crop, axis=(0, 1)), crop.shape).astype(np.uint8)
    smooth = _filled(pixels, hole)
    steps = [sign * margin * 2**power for power in range(1, 6) for sign in (1, -1)]
    offsets = [offset for step in steps for offset in ((step, 0), (0, step), (step, step), (step, -step))]

    around, inside = np.argwhere(ring), np.argwhere(hole)

    def misfit(offset: tuple[int, int]) -> float:
        ring_there, hole_there = (tuple(((at - offset) % mask.shape).T) for at in (around, inside))
        difference = smooth[ring_there] - pixels[tuple(around.T)]
        return float((difference.std(axis=0).mean() + 1) * (1 + 3 * hole[hole_there].mean()))

    source = np.roll(smooth, min(offsets, key=misfit), (0, 1))
    return np.asarray((source + _filled(pixels - source, hole)).round().clip(0, 255), np.uint8)


def _filled(pixels: Array, hole: Array) -> Array:
    """The hole filled smoothly from around it: from far for its middle, then from ever nearer."""
    known = (~hole).astype(np.float32)[..., None]
    filled, size = np.broadcast_to(pixels[~hole].mean(axis=0), pixels.shape), max(hole.shape)
    while (size := size // 2) >= 2:
        box = (size | 1, size | 1, 1)
        total, weight = (ndimage.uniform_filter(values, box) for values in (pixels * known, known))
        filled = (total + 0.02 * filled) / (weight + 0.02)
    return np.asarray(np.where(hole[..., None], filled, pixels))
