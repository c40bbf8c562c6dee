"""The troubles of a camera and its mounting, as changes to a crop of (height, width, 3) bytes.

`explain` scores a file under each of them, and a config's `train_under` trains with them.
"""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFilter

from edgeproof.stats.noise import Array

Generator = np.random.Generator


@dataclass(frozen=True)
class Condition:
    name: str
    levels: tuple[float, ...]  # the mildest first
    change: Callable[[Array, float, Generator], Array]
    measure: str | None = None  # the measure of `appearance` by which `score` can see it in the field

    def applied(self, crops: Sequence[Array], level: float) -> Iterator[Array]:
        """Each crop has its own noise and direction, which are the same at every level."""
        return (self.change(crop, level, np.random.default_rng(at)) for at, crop in enumerate(crops))


def _lit(crop: Array, factor: float, _: Generator) -> Array:
    return np.asarray((np.arange(256) * factor).round().clip(0, 255).astype(np.uint8)[crop])


def _blurred(crop: Array, sigma: float, _: Generator) -> Array:
    return np.asarray(Image.fromarray(crop).filter(ImageFilter.GaussianBlur(sigma)))


def _noisy(crop: Array, sigma: float, generator: Generator) -> Array:
    is_grey = (crop[..., 0] == crop[..., 2]).all()  # A grey camera has grey noise.
    noise = generator.standard_normal((*crop.shape[:2], 1 if is_grey else 3), np.float32)
    return np.asarray((crop + sigma * noise).round().clip(0, 255), np.uint8)


def _compressed(crop: Array, quality: float, _: Generator) -> Array:
    Image.fromarray(crop).save(file := io.BytesIO(), "JPEG", quality=int(quality))
    return np.asarray(Image.open(file))


def _shifted(crop: Array, share: float, generator: Generator) -> Array:
    axis, sign = int(generator.integers(2)), generator.choice((-1, 1))
    side = crop.shape[axis]
    return np.asarray(crop.take(np.arange(side) + sign * max(1, round(share * side)), axis, mode="clip"))


def _turned(crop: Array, degrees: float, generator: Generator) -> Array:
    """As in a shift, what comes into view repeats the picture's edge."""
    pad = math.ceil(max(crop.shape) * math.sin(math.radians(degrees)) / 2) + 2
    padded = Image.fromarray(np.pad(crop, ((pad, pad), (pad, pad), (0, 0)), "edge"))
    turned = padded.rotate(degrees * generator.choice((-1, 1)), Image.Resampling.BICUBIC)
    return np.asarray(turned)[pad:-pad, pad:-pad]


CONDITIONS = {
    condition.name: condition
    for condition in (
        Condition("darker", (0.8, 0.6, 0.4), _lit, "brightness"),
        Condition("brighter", (1.25, 1.5, 2), _lit, "brightness"),
        Condition("blurred", (0.5, 1, 2), _blurred, "sharpness"),
        Condition("noisy", (3, 8, 16), _noisy, "fine detail"),
        Condition("compressed", (85, 60, 30), _compressed),
        Condition("shifted", (0.02, 0.05, 0.1), _shifted),
        Condition("turned", (2, 5, 15), _turned),
    )
}
UNCHANGED = "unchanged"
LEVELS = [(name, level) for name, condition in CONDITIONS.items() for level in condition.levels]


def under_each_level(crops: Sequence[Array]) -> Iterator[Array]:
    """The crops as they are, then all of them again for each of `LEVELS`."""
    yield from crops
    for name, level in LEVELS:
        yield from CONDITIONS[name].applied(crops, level)


def at_random(crop: Array, names: Sequence[str], seed: int) -> Array:
    """For training: half of the time as it is, and otherwise under one condition, at any of its levels."""
    generator = np.random.default_rng(seed)
    if generator.random() < 0.5:
        return crop
    condition = CONDITIONS[names[int(generator.integers(len(names)))]]
    level = generator.uniform(min(condition.levels), max(condition.levels))
    return condition.change(np.ascontiguousarray(crop), level, generator)
