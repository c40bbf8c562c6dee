"""The bounds on a timing that a requirement is judged on. A board imports this file, and has no scipy."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# An engine is timed at most twice. The two risks add up to 5%, so stopping at the first answer is sound.
FIRST_TIMING_RISK, SECOND_TIMING_RISK = 0.04, 0.01


def p99_bounds(timings: NDArray[np.float64], risk: float) -> tuple[float, float | None]:
    """Timings below and above the true p99, each wrong with at most that risk, whatever the distribution.

    The number of timings below the true p99 is binomial. With too few of them there is no upper bound.
    """
    count, ordered = len(timings), np.sort(timings)
    below = np.arange(count)
    log_ways = np.cumsum(np.log(np.append(1, (count + 1 - below[1:]) / below[1:])))
    at_most = np.cumsum(np.exp(log_ways + below * np.log(0.99) + (count - below) * np.log(0.01)))
    low, high = int(np.searchsorted(at_most, risk, side="right")), int(np.searchsorted(at_most, 1 - risk))
    return float(ordered[max(low, 1) - 1]), float(ordered[high]) if high < count else None


def relative_margin(round_means: Sequence[float]) -> float:
    """One-sided, for a mean. Timings in a round rise and fall together: only rounds are independent."""
    from scipy import special

    from edgeproof.stats.classic import ALPHA

    count = len(round_means)
    if count < 2:
        return 0.0
    error = np.std(round_means, ddof=1) / math.sqrt(count) / np.mean(round_means)
    return float(special.stdtrit(count - 1, 1 - ALPHA) * error)
