"""What two pictures share beyond what their lookalikes share too.

Mass-produced parts under a fixed camera agree in nearly everything: outline, print, light. What is left of a
picture after the best blend of its lookalikes is taken off is the part's own texture and marks. Two
photographs of one part agree in that as well, and two parts do not.
"""

from itertools import pairwise

import numpy as np

from edgeproof.data.copies.align import COARSE, FINE
from edgeproof.data.copies.pictures import Floats, blur, unit

LEEWAY = 0.15
FAINT, MARK = 0.5, 2.0
"""In grey levels of detail, the mean and the peak below which a picture has only the sensor's noise."""


def own_agreements(query: Floats, matches: Floats, lookalikes: Floats, inside: Floats) -> Floats:
    """The correlation of what is the query's own with what is each match's. Two parts have about 0.1.

    All are laid on the query, and overlap where `inside` is 1. It is 1 where none has anything of its own,
    as with frames of an empty belt.
    """
    pictures = np.concatenate([query[None], matches, lookalikes]) * inside
    blurred = [blur(pictures, sigma) / (blur(inside, sigma) + 1e-4) for sigma in (FINE, COARSE, 2 * COARSE)]
    fine, soft = (_agreements((a - b) * inside, len(matches), inside) for a, b in pairwise(blurred))
    # Parts with a smooth texture differ only in the softer detail. Light changes that more, so it has leeway.
    return np.asarray(np.minimum(fine, soft + LEEWAY))


def _agreements(details: Floats, n_matches: int, inside: Floats) -> Floats:
    """In one band of detail. The query comes first, then the matches, then the lookalikes."""
    judged, crowd = np.split(details, [1 + n_matches])
    # Along the template's edges, a fraction of a pixel makes a large difference, so they count for less.
    template = crowd.mean(axis=0)
    edges = blur(template**2, 1.0)
    weights = np.asarray(inside / np.sqrt(1 + edges / (np.median(edges[inside > 0]) + 1)), np.float32)
    # With its derivatives, a blend can also be shifted a little, or be sharper or softer.
    slopes = np.gradient(template)
    bends = [np.gradient(slope, axis=axis) for axis, slope in enumerate(slopes)]
    poses = np.concatenate([[template], slopes, bends])
    rest = _own(np.concatenate([judged, crowd]), poses, weights)
    is_bare = (_sizes(rest, weights) < FAINT) & (np.abs(rest).max(axis=1) < MARK)
    all_bare = is_bare[1 : len(judged)] & is_bare[0] & is_bare[len(judged) :].all()
    own = _own(judged, np.concatenate([crowd, poses]), weights)
    limits = 2 * _sizes(own, weights)[:, None]  # or one scratch that happens to lie alike would decide
    own = unit(own.clip(-limits, limits))
    return np.asarray(np.where(all_bare, 1, own[1:] @ own[0]), np.float32)


def _own(details: Floats, basis: Floats, weights: Floats) -> Floats:
    """What the best blend of the basis leaves of each picture, as a weighted vector."""
    rows, judged = ((stack * weights).reshape(len(stack), -1).astype(float) for stack in (basis, details))
    blends = np.linalg.lstsq(rows @ rows.T, rows @ judged.T, rcond=1e-8)[0]
    return np.asarray(judged - blends.T @ rows, np.float32)


def _sizes(own: Floats, weights: Floats) -> Floats:
    return np.asarray(np.sqrt((own**2).sum(axis=1) / (weights**2).sum()), np.float32)
