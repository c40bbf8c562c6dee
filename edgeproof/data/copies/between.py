"""Copies between two sets of images that are no dataset's splits."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

from edgeproof.data.copies.pictures import SIDE, Pixels
from edgeproof.data.copies.search import Gallery, Thumbnails
from edgeproof.data.copies.thumbnail import thumbnail


def copies_between(queries: Iterable[Image.Image], gallery: Iterable[Image.Image]) -> list[tuple[int, int]]:
    """Pairs of a query's index and that of a copy of it in the gallery. Only thumbnails stay in memory."""
    pictures = [thumbnail(image) for image in queries]
    n = len(pictures)
    pictures += map(thumbnail, gallery)
    if n in (0, len(pictures)):
        return []

    def large(index: int) -> Pixels | None:
        data = pictures[index].large
        return None if data is None else np.frombuffer(data, np.uint8).reshape(2 * SIDE, 2 * SIDE)

    small = np.frombuffer(b"".join(picture.small for picture in pictures), np.uint8).reshape(-1, SIDE, SIDE)
    thumbnails = Thumbnails(small, large, np.array([picture.aspect for picture in pictures], np.float32))
    found = Gallery(thumbnails, np.arange(n, len(pictures))).copies_of(np.arange(n))
    return sorted((copy.query, copy.match - n) for copy in found)
