"""A tensor's distribution in constant memory, and the calibration methods that read a range from it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from edgeproof.quantize.graph import Array

PERCENTILE = 99.99
SAMPLES_PER_IMAGE = 4096

_FP16_BINS = 0x7C01  # The bit patterns of one sign, from zero to infinity.
_FP16_VALUES = np.arange(_FP16_BINS, dtype=np.uint16).view(np.float16).astype(np.float64)
_EVEN_BINS = 2048
_LEVELS = 128  # Of one sign, in INT8.


class Ends(NamedTuple):
    """The values that INT8 is to cover. It always holds zero, which padding and ReLU need exactly."""

    low: float
    high: float

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)


class Histogram:
    """Counts values by their FP16 bit pattern.

    Those bins are 0.1% wide at any magnitude, so one pass is enough: no range is needed beforehand and
    nothing is ever binned again. The extremes are exact; the counts are of a sample.
    """

    def __init__(self) -> None:
        self._counts = np.zeros(1 << 16, np.int64)
        self._rng = np.random.default_rng(0)
        self.low = self.high = 0.0

    def add(self, values: Array, n_images: int) -> None:
        flat = values.reshape(-1)
        # np.minimum, unlike min, passes a NaN on.
        self.low = float(np.minimum(self.low, flat.min(initial=0)))
        self.high = float(np.maximum(self.high, flat.max(initial=0)))
        step = flat.size // (SAMPLES_PER_IMAGE * n_images)
        if step > 1:
            # One value from each stretch. A fixed stride could keep to one column or one channel.
            starts = np.arange(0, flat.size - step + 1, step)
            flat = flat.take(starts + self._rng.integers(step, size=starts.size))
        with np.errstate(over="ignore"):
            np.add.at(self._counts, flat.astype(np.float16).view(np.uint16), 1)

    def ranges(self) -> dict[str, Ends]:
        """The range that each method chooses."""
        positive, negative = self._counts[:_FP16_BINS], self._counts[0x8000:][:_FP16_BINS]
        extremes = Ends(self.low, self.high)
        if not (positive[1:].any() or negative[1:].any()):
            return dict.fromkeys(METHODS, extremes)
        sides = BothSigns(Magnitudes(negative, -self.low), Magnitudes(positive, self.high))
        return {name: method(sides) for name, method in METHODS.items()}


class Magnitudes:
    """The magnitudes of the values of one sign."""

    def __init__(self, all_counts: Array, largest: float) -> None:
        # Zero is exact on every grid. Counted in, a ReLU's zeros would drown out the rest.
        used = np.flatnonzero(all_counts[1:]) + 1
        self.all_counts, self.largest = all_counts, largest
        self.counts: Array = all_counts[used].astype(np.float64)
        self.values: Array = np.minimum(_FP16_VALUES[used], largest)

    def clipping_error(self, limits: Array) -> Array:
        """The sum of the squared errors of clipping at each limit."""
        first = np.searchsorted(self.values, limits, side="right")
        n, total, squares = (
            np.append(np.cumsum((self.counts * self.values**power)[::-1])[::-1], 0)[first]
            for power in range(3)
        )
        return np.asarray(squares - 2 * limits * total + n * limits**2)


class BothSigns(NamedTuple):
    negative: Magnitudes
    positive: Magnitudes

    def within(self, limit: float) -> Ends:
        return Ends(-min(limit, self.negative.largest), min(limit, self.positive.largest))


def _minmax(sides: BothSigns) -> Ends:
    return sides.within(np.inf)


def _percentile(sides: BothSigns) -> Ends:
    """Clips the largest 0.01% of all magnitudes."""
    magnitudes = np.cumsum(sides.negative.all_counts + sides.positive.all_counts)
    limit = float(_FP16_VALUES[np.searchsorted(magnitudes, magnitudes[-1] * PERCENTILE / 100)])
    # If a tensor is nearly all zeros, its few other values must not be clipped away.
    return sides.within(limit or np.inf)


def _least_squares(sides: BothSigns) -> Ends:
    """The two ends that together minimize the squared error of rounding and of clipping."""
    shares = np.geomspace(1 / 256, 1, 256)
    lows, highs = (side.largest * shares for side in sides)
    n_values = sum(side.counts.sum() for side in sides)
    rounding = n_values * ((lows[:, None] + highs) / 255) ** 2 / 12
    error = rounding + sides.negative.clipping_error(lows)[:, None] + sides.positive.clipping_error(highs)
    low, high = np.unravel_index(error.argmin(), error.shape)
    return Ends(-float(lows[low]), float(highs[high]))


def _entropy(sides: BothSigns) -> Ends:
    """The limit at which INT8 loses the least information (Kullback-Leibler divergence).

    There must be many more bins than levels. With as many, each level is one bin, nothing seems to be lost,
    and the result is min-max's.
    """
    largest = max(side.largest for side in sides)
    counts = sum(np.histogram(s.values, _EVEN_BINS, (0, largest), weights=s.counts)[0] for s in sides)
    assert isinstance(counts, np.ndarray)
    kept = np.arange(_LEVELS, _EVEN_BINS + 1)
    return sides.within(largest * float(kept[_divergences(counts, kept).argmin()]) / _EVEN_BINS)


def _divergences(counts: Array, kept: Array) -> Array:
    """KL(P, Q) for each number of bins kept.

    P is those bins, with all that is clipped added to the last. Q is the same bins without it, merged into
    the levels and spread back evenly over the bins that P uses. Q is constant within a level, so running
    sums give every candidate at once.
    """

    def running(values: Array) -> Array:
        return np.append(0, np.cumsum(values))

    def x_log_x(values: Array) -> Array:
        return np.asarray(values * np.log(np.maximum(values, 1)))

    edges = kept[:, None] * np.arange(_LEVELS + 1) // _LEVELS
    mass, used = np.diff(running(counts)[edges]), np.diff(running(counts > 0)[edges])
    total, inside, last = counts.sum(), mass.sum(axis=1), counts[kept - 1]
    clipped = total - inside
    used[:, -1] += (last == 0) & (clipped > 0)
    p_mass = mass.copy()
    p_mass[:, -1] += clipped
    # Clipping into an empty level would give an infinite divergence. A tiny count keeps it finite.
    q = np.maximum(mass, 1e-4) / np.maximum(used, 1) / np.maximum(inside, 1)[:, None]
    p_log_p = (running(x_log_x(counts))[kept - 1] + x_log_x(last + clipped)) / total - np.log(total)
    divergence = p_log_p - (p_mass * np.log(q)).sum(axis=1) / total
    # With nearly everything clipped, P and Q are both one spike, and agree for the wrong reason.
    return np.where(inside >= 0.9 * total, divergence, np.inf)


METHODS: dict[str, Callable[[BothSigns], Ends]] = {
    "minmax": _minmax,
    "percentile": _percentile,
    "entropy": _entropy,
    "mse": _least_squares,
}
