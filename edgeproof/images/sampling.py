"""Drawing a few images that stand for a split."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from edgeproof.images.manifest import Item


def spread_over_classes(images: Sequence[Item], count: int, seed: int) -> list[Item]:
    """A seeded draw without repeats, in which the classes take turns, so any first few are spread too.

    Images are ranked by a hash of their content, so adding one image changes at most a few of those drawn.
    """
    distinct = {image.sha256: image for image in reversed(images)}.values()
    turns: Counter[str] = Counter()
    ranked: list[tuple[int, int, Item]] = []
    for image in sorted(
        distinct, key=lambda image: hashlib.sha256(f"{seed} {image.sha256}".encode()).digest()
    ):
        turns[image.label] += 1
        ranked.append((turns[image.label], len(ranked), image))
    return [image for _, _, image in sorted(ranked)[:count]]
