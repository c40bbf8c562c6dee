"""Signs that a timing was disturbed."""

import numpy as np
from numpy.typing import NDArray

from edgeproof.runtimes.timing.loops import Series

ROUND_SPREAD = 0.10
LONG_TAIL = 3
HEAVY_MEAN = 2
PAUSE_S, PAUSE_STEPS = 0.5, 10


def pause(steps_s: NDArray[np.float64]) -> float | None:
    """The seconds for which the process stood still, as when it is suspended, if it did.

    That is a step that took both half a second more than usual and ten times as long.
    """
    usual, longest = np.median(steps_s), steps_s.max()
    return float(longest - usual) if longest > max(usual + PAUSE_S, usual * PAUSE_STEPS) else None


def noise(series: Series, warmed_up: bool) -> str | None:
    """Why another measurement might well give other figures, if there is a sign of that."""
    medians = [np.median(series.total_ms[series.round == number]) for number in np.unique(series.round)]
    p50, p99 = np.percentile(series.total_ms, [50, 99])
    spread = (max(medians) - min(medians)) / p50
    signs = [] if warmed_up else ["the speed did not settle during warm-up"]
    if spread > ROUND_SPREAD:
        signs.append(f"the rounds' medians differ by {spread:.0%}")
    if p99 > LONG_TAIL * p50:
        signs.append(f"p99 is {p99 / p50:.1f} times the median")
    if seconds := pause(series.steps_s):
        signs.append(f"it stood still for {seconds:.1f} s")
    elif (mean := series.total_ms.mean()) > HEAVY_MEAN * p50:
        signs.append(f"the mean is {mean / p50:.1f} times the median")
    return "; ".join(signs) or None
