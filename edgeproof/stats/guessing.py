"""Whether answers that ignore the image could have scored as well."""

import numpy as np

from edgeproof.stats.bounds import subset_units
from edgeproof.stats.noise import Array, effective_count


def chance_of_guessing(predicted: Array, labels: Array, units: Array | None) -> float:
    """At least the probability of this mean recall, had the same answers been dealt out at random.

    It is Chernoff's bound, with each class's recall a binomial share. It sees what the bounds on the mean
    recall cannot: 5 of 10 defects found is no luck, if only 15 images of 510 were called a defect.
    """
    classes = np.unique(labels)
    members = [np.flatnonzero(labels == one) for one in classes]
    counts = np.array(
        [effective_count(np.full(len(at), 1 / len(at)), subset_units(units, at)) for at in members]
    )
    total = sum(float(np.mean(predicted[at] == labels[at])) for at in members)
    answered = np.bincount(predicted, minlength=classes[-1] + 1)[classes] / len(labels)
    steps = np.geomspace(0.1, 1e6, 200)[:, None]
    with np.errstate(divide="ignore"):
        growth = counts * np.logaddexp(np.log1p(-answered), np.log(answered) + steps / counts)
    return float(np.exp(min(0.0, (growth.sum(axis=1) - steps[:, 0] * total).min())))
