"""The small grey squares that stand for an image in the search."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from edgeproof.data.copies.corners import find_turn, turned_back
from edgeproof.data.copies.pictures import FLAT, SIDE, Floats, Pixels


class Thumbnail(NamedTuple):
    small: bytes  # 32 px
    large: bytes | None  # 64 px, if the image has that much detail
    aspect: float  # width over height, before it was squeezed into a square


class Thumbnails(NamedTuple):
    """Those of many pictures. The large ones are fetched when needed, from several threads."""

    small: Pixels
    aspects: Floats
    fetch_large: Callable[[int], bytes | None]

    def large(self, picture: int) -> Pixels | None:
        data = self.fetch_large(picture)
        return None if data is None else np.frombuffer(data, np.uint8).reshape(2 * SIDE, 2 * SIDE)


def thumbnail(image: Image.Image) -> Thumbnail:
    """Of the picture itself: without the bars of a padded copy, or the filled corners of a turned one."""
    grey = image.convert("L")
    side = 2 * SIDE if min(image.size) >= 2 * SIDE else SIDE
    square = grey.resize((side, side), Image.Resampling.LANCZOS, reducing_gap=2)
    pixels = np.frombuffer(square.tobytes(), np.uint8).reshape(square.size)
    left, top, right, bottom = bars = _bars(pixels) if side == SIDE else _padding(pixels, grey)
    aspect = grey.width / grey.height
    if any(bars):
        x, y = grey.width / side, grey.height / side
        box = (left * x, top * y, grey.width - right * x, grey.height - bottom * y)
        square = grey.resize((side, side), Image.Resampling.LANCZOS, box, reducing_gap=2)
        aspect *= (side - left - right) / (side - top - bottom)
    elif turn := find_turn(pixels, *grey.size):
        square, aspect = turned_back(grey, turn, side), turn.width / turn.height
    if side == SIDE:
        return Thumbnail(square.tobytes(), None, aspect)
    small = square.resize((SIDE, SIDE), Image.Resampling.LANCZOS)
    return Thumbnail(small.tobytes(), square.tobytes(), aspect)


def _padding(pixels: Pixels, grey: Image.Image) -> list[int]:
    """The bars that a program added. A backdrop has the sensor's noise, or lies all around the part.

    Cutting a backdrop off would cut each part of one kind a little differently.
    """
    if not any(bars := _bars(pixels)):
        return bars
    whole = np.asarray(grey)
    if np.ptp(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])) <= FLAT:
        return [0] * 4
    edges = whole[:, 0], whole[0], whole[:, -1], whole[-1]
    return [bar if edge.std() < 1 else 0 for bar, edge in zip(bars, edges, strict=True)]


def _bars(pixels: Pixels) -> list[int]:
    """The widths of the padding on the left, top, right and bottom.

    A letterboxed or shifted copy has such bars, and their edges would outweigh the picture.
    """
    return [_bar(lines) for lines in (pixels.T, pixels, pixels.T[::-1], pixels[::-1])]


def _bar(lines: Pixels) -> int:
    outer = lines[0].tobytes()
    if max(outer) - min(outer) > FLAT:
        return 0
    off = np.abs(lines.astype(np.int16) - outer[len(outer) // 2])
    width = int((off.max(axis=1) > FLAT).argmax())
    if not 0 < width < 0.4 * len(lines):
        return 0
    # A bar ends all at once, along its whole length. A plain background does not, and must stay: cut from
    # only one of two copies, it would make them differ.
    step = off[width + 1] - off[: max(1, width - 1)].max(axis=0)
    return width + 1 if np.median(step) > 1.5 * FLAT and (step > FLAT / 3).mean() > 0.8 else 0
