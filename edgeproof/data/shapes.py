"""The shape of a dataset's pictures, which the input of a fine-tuned network follows."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median

from edgeproof.errors import InputError
from edgeproof.study.dataset import Dataset

SAMPLED = 25
NEARLY_SQUARE, MOST_OBLONG = 1.25, 16


def typical_aspect(dataset: Dataset, files: Sequence[Path]) -> float:
    """The width over the height, rounded so that a few more pictures seldom change the input."""
    aspects = [dataset.region[2] / dataset.region[3]] if dataset.region else _aspects(files)
    aspect = min(max(median(aspects or [1]), 1 / MOST_OBLONG), MOST_OBLONG)
    return 1.0 if max(aspect, 1 / aspect) < NEARLY_SQUARE else 2 ** (round(6 * math.log2(aspect)) / 6)


def _aspects(files: Sequence[Path]) -> list[float]:
    from edgeproof.images.decode import read_bytes, upright_size

    aspects = []
    for file in files:
        with suppress(InputError):  # the audit reports unreadable images
            width, height = upright_size(read_bytes(file))
            aspects.append(width / height)
    return aspects
