"""How much more evidence would settle an open question, if the scores stay as they are."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass

MORE_SEEDS = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30)
IMAGE_FACTORS = tuple(1.02**step for step in range(1, 234))  # up to a hundred times the images


@dataclass(frozen=True)
class Remedy:
    """Either of the two would do, unless `needs_both`. With neither, no practical amount would."""

    more_seeds: int | None = None
    more_images: int | None = None
    needs_both: bool = False


def remedy(settled: Callable[[float, int], bool], n_images: int) -> Remedy:
    """`settled(image_factor, more_seeds)` says whether that much evidence would give an answer."""

    def more_images(more_seeds: int) -> int | None:
        index = bisect.bisect_left(IMAGE_FACTORS, True, key=lambda factor: settled(factor, more_seeds))
        return _round_up(n_images * (IMAGE_FACTORS[index] - 1)) if index < len(IMAGE_FACTORS) else None

    def more_seeds(image_factor: float) -> int | None:
        index = bisect.bisect_left(MORE_SEEDS, True, key=lambda count: settled(image_factor, count))
        return MORE_SEEDS[index] if index < len(MORE_SEEDS) else None

    alone = Remedy(more_seeds(1.0), more_images(0))
    if alone.more_seeds or alone.more_images:
        return alone
    for image_factor in (4.0, IMAGE_FACTORS[-1]):
        if seeds := more_seeds(image_factor):
            return Remedy(seeds, more_images(seeds), needs_both=True)
    return alone


def _round_up(count: float) -> int:
    """To two significant figures: this is a projection."""
    step = int(10 ** max(0, math.floor(math.log10(max(count, 1))) - 1))
    return math.ceil(count / step) * step
