"""Which classes a candidate does worse on than what ships today."""

from collections.abc import Sequence

import numpy as np

from edgeproof.stats.bounds import members_by_class, subset_units
from edgeproof.stats.classic import ALPHA, holm
from edgeproof.stats.compare import Contrast
from edgeproof.stats.noise import Array, Sample
from edgeproof.verdict.evidence import Subset
from edgeproof.verdict.schema import ClassChange, Figure

FEWEST_DISAGREEMENTS = 5
"""With fewer, not even a clean sweep is beyond noise. Such a class cannot raise a false alarm either."""


def class_drops(names: Sequence[str], images: Subset, now: Array, before: Array) -> list[ClassChange]:
    """The classes that lost recall, the clearly worse ones first. The arrays are (seeds, `images`)."""
    changes, p_values = [], {}
    for members in members_by_class(images.labels):
        new, old = Sample(now[:, members]), Sample(before[:, members])
        contrast = Contrast.of(new, old, subset_units(images.units, members))
        name, is_drop = names[images.labels[members[0]]], contrast.difference < -1e-12
        if np.count_nonzero(new.by_image != old.by_image) >= FEWEST_DISAGREEMENTS:
            p_values[name] = contrast.p_value() / 2 if is_drop else 1.0  # only a drop is looked for
        if is_drop:
            changes.append(
                ClassChange(
                    name=name,
                    n_images=len(members),
                    before=old.mean,
                    now=new.mean,
                    change=Figure.of(contrast),
                )
            )
    adjusted = dict(zip(p_values, holm(list(p_values.values())), strict=True))
    for one in changes:
        one.clearly_worse = adjusted.get(one.name, 1.0) < ALPHA
    return sorted(changes, key=lambda one: (not one.clearly_worse, one.change.value))
