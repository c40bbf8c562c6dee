"""A first estimate of where one picture lies in another.

The low frequencies of a candidate's central window are compared with those of many windows on the query.
"""

from functools import cache

import numpy as np

from edgeproof.data.copies.pictures import SIDE, Floats, Pixels, transform, turn_matrices, unit

FREQUENCIES = 7
WINDOW = 0.78
SHIFTS = (-0.18, -0.09, 0.0, 0.09, 0.18)
ZOOMS = [(zoom, zoom) for zoom in (0.75, 0.86, 1.0, 1.16, 1.33)] + [
    (0.78, 1.0),
    (1.0, 0.78),
    (1.28, 1.0),
    (1.0, 1.28),
]
"""Across and down. The unequal ones undo a crop to another shape."""
TURNS = [(degrees, zoom) for degrees in (-19, -13, -7, 7, 13, 19) for zoom in (0.76, 0.87, 1.0, 1.15, 1.32)]
"""Windows that are turned about the centre."""
ASPECT_STEPS = 4
"""Turned windows depend on the query's shape, which is rounded to this many steps for each doubling."""

# Photographs lose amplitude as 1/frequency. With that undone, every coefficient has an equal say.
_EMPHASIS = np.hypot(*np.indices((FREQUENCIES, FREQUENCIES))).astype(np.float32).ravel()


def frame(queries: Pixels, aspects: Floats, candidates: Pixels) -> tuple[Floats, Floats]:
    """For several candidates a query: the correlation at the best window, and that window's warp.

    A warp is a 2 x 3 matrix from (x, y, 1) in the query to (x, y) in the candidate, both spanning -1 to 1.
    """
    centre = _cosines(1.0, (0.0,))
    spectra = transform(candidates.astype(np.float32), centre, centre)
    theirs = unit(spectra.reshape(*candidates.shape[:2], -1) * _EMPHASIS)
    pictures = queries.astype(np.float32)
    shifts = len(SHIFTS)
    ours = np.empty((len(queries), len(ZOOMS), shifts, shifts, FREQUENCIES, FREQUENCIES), np.float32)
    for index, (across, down) in enumerate(ZOOMS):
        spectra = transform(pictures, _cosines(down, SHIFTS), _cosines(across, SHIFTS))
        ours[:, index] = spectra.reshape(-1, shifts, FREQUENCIES, shifts, FREQUENCIES).swapaxes(2, 3)
    shapes = np.round(np.log2(aspects).clip(-2, 2) * ASPECT_STEPS).astype(int)
    turned = np.empty((len(queries), len(TURNS) * FREQUENCIES**2), np.float32)
    for shape in set(shapes.tolist()):
        turned[shapes == shape] = pictures[shapes == shape].reshape(-1, SIDE**2) @ _turned_cosines(shape)
    windows = np.concatenate([part.reshape(len(queries), -1, FREQUENCIES**2) for part in (ours, turned)], 1)
    lengths = np.sqrt(windows**2 @ _EMPHASIS**2) + 1e-6
    correlations = (theirs * _EMPHASIS) @ windows.swapaxes(1, 2) / lengths[:, None]
    best = correlations.argmax(axis=2)
    warps = np.stack([_warps(shape)[chosen] for shape, chosen in zip(shapes.tolist(), best, strict=True)])
    return correlations.max(axis=2), warps


@cache
def _warps(shape: int) -> Floats:
    rows = [
        [[1 / across, 0, -x / across], [0, 1 / down, -y / down]]
        for across, down in ZOOMS
        for y in SHIFTS
        for x in SHIFTS
    ]
    turned = [_turn(-degrees, shape) / zoom for degrees, zoom in TURNS]
    return np.concatenate([np.array(rows, np.float32), turned])


def _turn(degrees: float, shape: int) -> Floats:
    return np.asarray(turn_matrices(degrees, np.array([2 ** (shape / ASPECT_STEPS)], np.float32))[0])


@cache
def _turned_cosines(shape: int) -> Floats:
    """The matrix from a whole picture to the first DCT coefficients of each turned window.

    Each pixel is weighted by the cosines' values at its place in the window.
    """
    y, x = (np.indices((SIDE, SIDE)).reshape(2, -1) + 0.5) * 2 / SIDE - 1
    blocks = []
    for degrees, zoom in TURNS:
        places = _turn(-degrees, shape)[:, :2] @ [x, y] / (WINDOW * zoom)
        inside = np.clip((1 - np.abs(places)) * WINDOW * zoom * SIDE / 2 + 0.5, 0, 1)
        across, down = (
            np.cos(np.pi * np.arange(FREQUENCIES) * (places[..., None] + 1) / 2) * inside[..., None]
        )
        across[:, 0], down[:, 0] = across[:, 0] / np.sqrt(2), down[:, 0] / np.sqrt(2)
        block = (down[:, :, None] * across[:, None, :]).reshape(SIDE**2, -1)
        # A window that reaches past the picture must not depend on the picture's brightness either.
        weights = inside.prod(axis=0)[:, None]
        blocks.append(block - weights * block.sum(axis=0) / weights.sum())
    return np.concatenate(blocks, axis=1).astype(np.float32)


@cache
def _cosines(zoom: float, shifts: tuple[float, ...]) -> Floats:
    """The matrix from a line of pixels to the first DCT coefficients of a window at each shift."""
    steps = (np.arange(4 * SIDE) + 0.5) / (4 * SIDE)
    cosines = np.cos(np.pi * np.arange(FREQUENCIES)[:, None] * steps)
    cosines[0] /= np.sqrt(2)
    blocks = []
    for shift in shifts:
        pixels = np.clip((shift + WINDOW * zoom * (2 * steps - 1) + 1) * SIDE / 2 - 0.5, 0, SIDE - 1)
        blocks.append(cosines @ np.maximum(0, 1 - np.abs(pixels[:, None] - np.arange(SIDE))))
    return np.concatenate(blocks).astype(np.float32)
