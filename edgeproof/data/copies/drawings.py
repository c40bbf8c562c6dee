"""Tell tiny or two-toned pictures, such as handwritten digits, from photographs.

They hold so little that a stretch and a shift can lay one on another that is no copy of it.
"""

import numpy as np

from edgeproof.data.copies.pictures import FLAT, Mask, Pixels, blur

ENLARGED = 0.3
"""Fine detail over coarse detail. A photograph has about 0.6, and one enlarged from 8 px about 0.2."""
BACKGROUND = 0.35
"""The least share of a drawing that is bare paper."""
TWO_TONED = 0.8
"""The least share of a drawing's variance that the split into ink and paper explains."""


def is_tiny(thumbnails: Pixels) -> Mask:
    """With far less detail than a thumbnail can hold, whatever size it was saved at."""
    pictures = thumbnails.astype(np.float32)
    soft = blur(pictures, 0.7)
    fine, coarse = (band.std(axis=(1, 2)) for band in (pictures - soft, soft - blur(pictures, 2.0)))
    return np.asarray(fine < ENLARGED * coarse)


def is_drawing(thumbnails: Pixels) -> Mask:
    levels = np.sort(thumbnails.reshape(len(thumbnails), -1), axis=1).astype(np.float32)
    n = levels.shape[1]
    # Paper is the lightest or the darkest tone, give or take a few stray pixels.
    lows, highs = levels[:, [n // 20, round(BACKGROUND * n)]], levels[:, [-round(BACKGROUND * n), -n // 20]]
    on_paper = np.minimum(np.ptp(lows, axis=1), np.ptp(highs, axis=1)) <= FLAT
    # Otsu's measure: the variance between the darker and the lighter pixels, at the best threshold.
    darker = np.arange(1, n)
    sums = np.cumsum(levels - levels.mean(axis=1, keepdims=True), axis=1)[:, :-1]
    between = (sums**2 / (darker * (n - darker))).max(axis=1)
    return np.asarray(on_paper & (between > TWO_TONED * levels.var(axis=1)))
