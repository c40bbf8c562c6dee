"""Do two sets of images differ, by enough to matter?

With thousands of photographs any two sets differ a little. So a difference counts only when it is shown to
exceed a tolerance, and not merely to exceed zero.
"""

import math
from dataclasses import dataclass

import numpy as np

from edgeproof.stats.classic import wilson, z_score
from edgeproof.stats.noise import Array

FALSE_ALARMS = 0.02
"""The chance of any finding where nothing has changed. A schedule asks this question every night."""
TOLERANCE = 0.05
"""As a share of the images: of those below some value of a measure, or of those given one class."""


@dataclass(frozen=True)
class Gap:
    """A share of the new images minus the same share of the old ones."""

    value: float
    low: float
    high: float

    @property
    def matters(self) -> bool:
        return self.low > TOLERANCE or self.high < -TOLERANCE


def share_gap(new: float, n_new: float, old: float, n_old: float, tail: float) -> Gap:
    """Newcombe's bounds on the difference of two shares of different images."""
    z, gap = z_score(tail), new - old
    (new_low, new_high), (old_low, old_high) = wilson(new, n_new, z), wilson(old, n_old, z)
    below, above = math.hypot(new - new_low, old_high - old), math.hypot(new_high - new, old - old_low)
    return Gap(gap, gap - below, gap + above)


def distribution_gap(new: Array, n_new: float, old: Array, n_old: float, alpha: float) -> Gap:
    """The Kolmogorov-Smirnov distance, positive where the new values are the larger.

    `n_new` and `n_old` are the numbers of independent images, which groups make smaller than the lengths.
    """
    points = np.concatenate([new, old])
    below_new, below_old = (np.searchsorted(np.sort(x), points, "right") / len(x) for x in (new, old))
    gaps = below_old - below_new
    gap = float(gaps[np.abs(gaps).argmax()])
    margin = math.sqrt(math.log(2 / alpha) / 2 * (1 / n_new + 1 / n_old))
    return Gap(gap, gap - margin, gap + margin)


def varied_choice(confidence: Array, predicted: Array, looks: Array, count: int) -> list[int]:
    """The images most worth labelling: unsure ones, each as unlike those before it as can be.

    The least sure images alone tend to be many frames of one scene. `looks` has a row of numbers for each
    image, and two images with different predictions count as further apart.
    """
    pool = np.argsort(confidence, kind="stable")[: max(10 * count, min(len(confidence) // 4, 5000))]
    points = looks[pool].astype(np.float32)
    points /= points.std(axis=0) * math.sqrt(points.shape[1]) + 1e-9
    doubt = 1 - np.arange(len(pool)) / len(pool)
    distance, chosen = np.full(len(pool), np.inf), []
    for _ in range(min(count, len(pool))):
        best = int((distance * doubt).argmax())
        if distance[best] <= 0:
            break  # only copies of the chosen images are left
        chosen.append(int(pool[best]))
        other_class = predicted[pool] != predicted[pool[best]]
        distance = np.minimum(distance, np.linalg.norm(points - points[best], axis=1) + other_class)
    return chosen
