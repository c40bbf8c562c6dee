"""Turn a picture back, where its filled corners show by how much it was turned.

Most tools that turn a picture fill the four corners that it leaves empty with one colour. Turned back, two
such copies are as easy to match as any others, however far apart their angles were.
"""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from edgeproof.data.copies.pictures import FLAT, Pixels, blur

LEAST, MOST = math.radians(3), math.radians(24)
"""Past this, an object on a plain background would pass for a turned picture too easily."""
AGREEMENT = math.radians(4)
"""How far the angles that the corners give may differ."""


class Turn(NamedTuple):
    """The picture as a rectangle about the image's centre, in the image's pixels."""

    angle: float  # anticlockwise
    width: float
    height: float


def find_turn(square: Pixels, width: int, height: int) -> Turn | None:
    """`square` is the whole of an image of this size, squeezed into a square."""
    side = len(square)
    corners = square[:: side - 1, :: side - 1].tobytes()
    if max(corners) - min(corners) > FLAT:
        return None
    filled = np.abs(square.astype(np.int16) - corners[0]) <= FLAT
    # Opposite corners are equal triangles. The picture may match the fill beside one, but seldom beside both.
    both, either = filled & filled[::-1, ::-1], filled | filled[::-1, ::-1]
    x, y = np.meshgrid(*((np.arange(side) + 0.5) * size / side for size in (width, height)))
    angles, reaches = [], []
    for corner, any_fill in ((both, either), (both[:, ::-1], either[:, ::-1])):
        across, down = (int(edge.argmin()) for edge in (corner[0], corner[:, 0]))
        if not across or not down:
            return None
        # The outermost pixels give the triangle's slope, and the area of the fill gives its size.
        slope = math.atan2(down * height, across * width)
        depth = (x * math.sin(slope) + y * math.cos(slope)) / (across * width / side * math.sin(slope))
        within, beyond = corner[depth < 0.9], any_fill[(depth > 1.3) & (depth < 1.8)]
        if within.sum() <= 0.95 * within.size or beyond.sum() >= 0.5 * beyond.size:
            return None
        area = (corner[depth < 1.3].sum() + (across + down) / 2) * width * height / side**2
        angles.append(slope)
        reaches.append(math.sqrt(area * math.sin(2 * slope)))
    if abs(sum(angles) - math.pi / 2) > AGREEMENT:
        return None
    angle = (angles[0] + math.pi / 2 - angles[1]) / 2
    sin, cos = math.sin(angle), math.cos(angle)
    extents = width * cos + height * sin - 2 * reaches[1], width * sin + height * cos - 2 * reaches[0]
    turn = Turn(angle, *extents) if angle < math.pi / 4 else Turn(angle - math.pi / 2, *extents[::-1])
    return turn if LEAST < abs(turn.angle) < MOST and min(extents) > min(width, height) / 3 else None


def turned_back(grey: Image.Image, turn: Turn, side: int) -> Image.Image:
    """The picture upright, as a square. Its own corners were cut off, and are filled in smoothly."""
    sin, cos = math.sin(turn.angle), math.cos(turn.angle)
    steps = np.array([[cos, sin], [-sin, cos]]) * (turn.width, turn.height) / (2 * side)
    matrix = np.column_stack([steps, np.array(grey.size) / 2 - steps.sum(axis=1) * side])
    factor = max(1, min(grey.size) // (2 * side))

    def upright(image: Image.Image) -> np.ndarray:
        coefficients = tuple((matrix / factor).ravel())
        large = image.transform(
            (2 * side,) * 2, Image.Transform.AFFINE, coefficients, Image.Resampling.BICUBIC
        )
        return np.asarray(large.resize((side, side), Image.Resampling.LANCZOS), np.float32)

    reduced = grey.reduce(factor)
    picture, known = upright(reduced), upright(Image.new("L", reduced.size, 255)) > 250
    known[[0, -1]] = known[:, [0, -1]] = False  # Some of the fill may be left along the edges.
    weights = known.astype(np.float32)
    sums = [blur(layer, 1.0) + 1e-3 * blur(layer, side / 8) for layer in (picture * weights, weights)]
    return Image.fromarray(np.where(known, picture, sums[0] / (sums[1] + 1e-12)).astype(np.uint8))
