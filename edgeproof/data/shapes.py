"""The size and shape of a dataset's pictures, which timings and a fine-tuned network's input follow."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median

from edgeproof.errors import InputError
from edgeproof.images.decode import read_bytes, upright_size
from edgeproof.study.dataset import Dataset

SAMPLED = 25
NEARLY_SQUARE, MOST_OBLONG = 1.25, 16


def typical_aspect(sizes: Sequence[tuple[int, int]]) -> float:
    """The width over the height, rounded so that a few more pictures seldom change the input."""
    aspects = [width / height for width, height in sizes]
    aspect = min(max(median(aspects or [1]), 1 / MOST_OBLONG), MOST_OBLONG)
    return 1.0 if max(aspect, 1 / aspect) < NEARLY_SQUARE else 2 ** (round(6 * math.log2(aspect)) / 6)


def typical_size(sizes: Sequence[tuple[int, int]]) -> tuple[int, int] | None:
    return sorted(sizes, key=math.prod)[len(sizes) // 2] if sizes else None


def picture_sizes(dataset: Dataset, files: Sequence[Path]) -> list[tuple[int, int]]:
    """The width and height of what a model is shown of each file."""
    if dataset.region:
        return [dataset.region[2:]]
    sizes = []
    for file in files:
        with suppress(InputError):  # the audit reports unreadable images
            sizes.append(upright_size(read_bytes(file)))
    return sizes
