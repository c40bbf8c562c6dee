"""What two pictures share beyond what their lookalikes share too.

Mass-produced parts under a fixed camera agree in nearly everything: outline, print, light. What is left of a
picture after the best blend of its lookalikes is taken off is the part's own texture and marks. Two
photographs of one part agree in that as well, and two parts do not.
"""

import numpy as np

from edgeproof.data.copies.align import COARSE, FINE
from edgeproof.data.copies.pictures import Floats, blur, unit

FAINT, MARK = 0.5, 2.0
"""In grey levels of detail, the mean and the peak below which a picture has only the sensor's noise."""


def own_agreement(query: Floats, match: Floats, lookalikes: Floats, inside: Floats) -> float:
    """The correlation of what is the query's own with what is the match's. Two parts have about 0.1.

    All are laid on the query, and overlap where `inside` is 1. It is 1 where none has anything of its own,
    as with frames of an empty belt.
    """
    pictures = np.concatenate([query[None], match[None], lookalikes]) * inside
    fine, coarse = (blur(pictures, sigma) / (blur(inside, sigma) + 1e-4) for sigma in (FINE, COARSE))
    pair, crowd = np.split((fine - coarse) * inside, [2])
    # Along the template's edges, a fraction of a pixel makes a large difference, so they count for less.
    template = crowd.mean(axis=0)
    edges = blur(template**2, 1.0)
    weights = inside / np.sqrt(1 + edges / (np.median(edges[inside > 0]) + 1))
    # With its derivatives, a blend can also be shifted a little, or be sharper or softer.
    slopes = np.gradient(template)
    bends = [np.gradient(slope, axis=axis) for axis, slope in enumerate(slopes)]
    poses = np.concatenate([[template], slopes, bends])
    everything = _own(np.concatenate([pair, crowd]), poses, weights)
    if _sizes(everything, weights).max() < FAINT and np.abs(everything).max() < MARK:
        return 1.0
    own = _own(pair, np.concatenate([crowd, poses]), weights)
    limits = 2 * _sizes(own, weights)[:, None]  # or one scratch that happens to lie alike would decide
    ours, theirs = unit(own.clip(-limits, limits))
    return float(ours @ theirs)


def _own(details: Floats, basis: Floats, weights: Floats) -> Floats:
    """What the best blend of the basis leaves of each picture, as a weighted vector."""
    columns, judged = ((stack * weights).reshape(len(stack), -1).T for stack in (basis, details))
    return np.asarray((judged - columns @ np.linalg.lstsq(columns, judged, rcond=1e-4)[0]).T, np.float32)


def _sizes(own: Floats, weights: Floats) -> Floats:
    return np.asarray(np.sqrt((own**2).sum(axis=1) / (weights**2).sum()), np.float32)
