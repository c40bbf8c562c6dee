"""Copies between two sets of images that are no dataset's splits."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

from edgeproof.data.copies.pictures import SIDE
from edgeproof.data.copies.search import Gallery
from edgeproof.data.copies.thumbnail import Thumbnails, thumbnail


def copies_between(queries: Iterable[Image.Image], gallery: Iterable[Image.Image]) -> list[tuple[int, int]]:
    """Pairs of a query's index and that of a copy of it in the gallery. Only thumbnails stay in memory."""
    pictures = [thumbnail(image) for image in queries]
    n = len(pictures)
    pictures += map(thumbnail, gallery)
    if n in (0, len(pictures)):
        return []
    small, large, aspects = zip(*pictures, strict=True)
    stack = np.frombuffer(b"".join(small), np.uint8).reshape(-1, SIDE, SIDE)
    thumbnails = Thumbnails(stack, np.array(aspects, np.float32), large.__getitem__)
    found = Gallery(thumbnails, np.arange(n, len(pictures))).copies_of(np.arange(n))
    return sorted((copy.query, copy.match - n) for copy in found)
