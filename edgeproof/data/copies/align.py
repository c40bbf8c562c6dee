"""Lay one picture exactly on another, and measure how far their detail agrees."""

from functools import cache

import numpy as np

from edgeproof.data.copies.pictures import Floats, blur, unit

FINE, COARSE = 0.7, 2.0
"""The band of detail that is compared, as the sigmas of two blurs, in pixels."""

NOISE = 0.5
"""Detail weaker than this many grey levels is rounding, and is not amplified."""
RIM = 0.05
"""The share of each side that is left out, where copies gain frames and resampling artefacts."""


def refine(first: Floats, second: Floats, warps: Floats, steps: int) -> Floats:
    """Improve affine warps by inverse compositional Gauss-Newton steps, blind to brightness and contrast."""
    n, side, _ = first.shape
    _, inside = resample(second, warps)
    mask = inside.reshape(n, -1)
    first, second = (blur(pictures, FINE) - blur(pictures, 2 * COARSE) for pictures in (first, second))
    template = first.reshape(n, -1) * mask
    down, across = (
        slope.reshape(n, 1, -1) * (mask[:, None] * side / 2) for slope in np.gradient(first, axis=(1, 2))
    )
    jacobian = np.concatenate([across * _grid(side), down * _grid(side)], axis=1)
    hessian = jacobian @ jacobian.swapaxes(1, 2)
    # Damped, so that a picture of stripes does not slide along them.
    damping = 1e-3 * np.trace(hessian, axis1=1, axis2=2) + 1e-3
    inverse = np.linalg.inv(hessian + damping[:, None, None] * np.eye(6, dtype=np.float32))
    length = np.linalg.norm(template, axis=1, keepdims=True)
    for _ in range(steps):
        error = unit(resample(second, warps)[0].reshape(n, -1) * mask) * length - template
        step = (inverse @ (jacobian @ error[:, :, None])).reshape(n, 2, 3).clip(-0.2, 0.2)
        update = np.tile(np.eye(3, dtype=np.float32), (n, 1, 1))
        update[:, :2] += step
        warps = warps @ np.linalg.inv(update)
    return warps


def compare(first: Floats, second: Floats, warps: Floats) -> tuple[Floats, Floats]:
    """The correlation of the aligned pictures' detail, and the share of their overlap that has any."""
    second, inside = resample(second, warps)
    (ours, theirs), texture = _detail([first, second], inside)
    return (ours * theirs).sum(axis=1), texture


def in_place(pictures: Floats) -> tuple[Floats, Floats]:
    """Each picture's detail and texture. The product of two details is what `compare` gives, unaligned."""
    (detail,), texture = _detail([pictures], _inside_rim(pictures.shape[-1]))
    return detail, texture


def _detail(stacks: list[Floats], inside: Floats) -> tuple[list[Floats], Floats]:
    """Each stack's detail as vectors of length 1, and the first stack's texture.

    Contrast is levelled place by place: otherwise one strong outline against a plain background would
    outweigh everything inside it.
    """
    fine, coarse = inside / (blur(inside, FINE) + 1e-4), inside / (blur(inside, COARSE) + 1e-4)
    levelled = []
    for pictures in (stack * inside for stack in stacks):
        detail = blur(pictures, FINE) * fine - blur(pictures, COARSE) * coarse
        energy = blur(detail**2, COARSE) * coarse
        floor = 0.03 * energy.mean(axis=(1, 2), keepdims=True) + NOISE**2
        levelled.append((detail / np.sqrt(energy + floor)).reshape(len(pictures), -1))
    # Where the overlap ends, even a smooth gradient of light looks like an edge.
    interior = ((coarse > 0) & (coarse < 1.1)).reshape(len(inside), -1)
    texture = (levelled[0] ** 2 * interior).sum(axis=1) / (interior.sum(axis=1) + 1)
    return [unit(vectors) for vectors in levelled], texture.astype(np.float32)


def resample(pictures: Floats, warps: Floats) -> tuple[Floats, Floats]:
    """The warped pictures, interpolated linearly, and 1 wherever they have a pixel to show."""
    n, side, _ = pictures.shape
    places = (warps * (side / 2)).swapaxes(0, 1).reshape(2 * n, 3) @ _grid(side) + (side - 1) / 2
    kept = places.clip(0, side - 1.001)
    reach = (side - 1) / 2 - RIM * side
    inside = (np.abs(places - (side - 1) / 2) < reach).reshape(2, n, side, side)
    inside &= (np.abs(_grid(side)[:2]) * side / 2 < reach).reshape(2, 1, side, side)
    whole = np.floor(kept)
    right, down = (kept - whole).reshape(2, n, -1)
    corner = (whole[n:] * side + whole[:n]).astype(np.intp) + np.arange(n)[:, None] * side * side
    flat = pictures.ravel()
    a, b, c, d = (flat[offset:].take(corner) for offset in (0, 1, side, side + 1))
    top, bottom = a + (b - a) * right, c + (d - c) * right
    return (top + (bottom - top) * down).reshape(pictures.shape), (inside[0] & inside[1]).astype(np.float32)


@cache
def _inside_rim(side: int) -> Floats:
    return resample(np.zeros((1, side, side), np.float32), np.eye(2, 3, dtype=np.float32)[None])[1]


@cache
def _grid(side: int) -> Floats:
    """x, y and 1 of every pixel's centre."""
    y, x = (np.indices((side, side)).reshape(2, -1) + 0.5) * 2 / side - 1
    return np.array([x, y, np.ones_like(x)], np.float32)
