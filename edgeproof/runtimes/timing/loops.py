"""The loops that take timings."""

import itertools
import math
import time
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import numpy as np
from numpy.typing import NDArray

from edgeproof.runtimes.interface import Engine, Floats, Pass
from edgeproof.system.memory import collector_paused

ROUNDS = 5
WARMUP_WINDOWS = 30  # in the longest warm-up; three that agree end it
STEADY = 0.05
MOST_TIMINGS = 10  # times the number asked for

Step = Callable[[], Pass]


@dataclass(frozen=True)
class Series:
    """Every timing of one measurement, in order. Nothing is ever dropped: the outliers are the p99."""

    total_ms: NDArray[np.float64]
    device_ms: NDArray[np.float64]
    round: NDArray[np.int64]
    done_at: NDArray[np.float64]
    started_at: float
    enqueue_ms: NDArray[np.float64]
    """Empty on a CPU."""

    @property
    def steps_s(self) -> NDArray[np.float64]:
        """From the end of each timing to the end of the next, so that a pause between two is seen too."""
        return np.diff(self.done_at, prepend=self.started_at)

    @property
    def seconds(self) -> float:
        return float(self.done_at[-1] - self.started_at)


def stepper(engine: Engine, images: Floats, batch_size: int) -> Step:
    """Each call runs the engine on the next images, so that no input stays in a cache."""
    pool = images[np.arange(len(images) + batch_size - 1) % len(images)]
    batches = itertools.cycle([pool[start : start + batch_size] for start in range(len(images))])
    return lambda: engine.run(next(batches))


def paced(step: Step, fps: float) -> Step:
    """Waits for each frame of a camera. One that arrives during an inference is taken as soon as it ends."""
    start, taken = time.monotonic(), -1

    def next_frame() -> Pass:
        nonlocal taken
        elapsed = time.monotonic() - start
        # A camera keeps only its newest frame, so a stall is not followed by a burst.
        taken = max(taken + 1, math.floor(elapsed * fps))
        time.sleep(max(0.0, taken / fps - elapsed))
        return step()

    return next_frame


def warm_up(step: Step, max_seconds: float) -> bool:
    """Run until three windows in a row agree on the median, and say whether they ever did."""
    step()  # The first pass allocates, and loads kernels.
    deadline = time.monotonic() + max_seconds
    medians: list[float] = []
    while True:
        window_end = time.monotonic() + max_seconds / WARMUP_WINDOWS
        window = [step().total_ms for _ in range(3)]
        while time.monotonic() < window_end:
            window.append(step().total_ms)
        medians = [*medians[-2:], median(window)]
        if len(medians) == 3 and max(medians) <= (1 + STEADY) * min(medians):
            return True
        if len(medians) == 3 and time.monotonic() >= deadline:
            return False


def take(
    step: Step, timings: int, seconds: float, after_round: Callable[[Pass], None], *, needed_seconds: float
) -> Series:
    """At least `timings` in `ROUNDS` rounds, for at least `needed_seconds`.

    It lasts for `seconds` too, unless that takes more than `MOST_TIMINGS` times as many timings.
    """
    fewest = math.ceil(timings / ROUNDS)
    most = fewest * MOST_TIMINGS
    total_ms, device_ms, enqueue_ms, done_at = (array("d") for _ in range(4))
    counts = []
    with collector_paused():  # Its pauses would be counted against the engine.
        started_at = time.monotonic()
        for number in range(1, ROUNDS + 1):
            count = 0
            wanted_end, needed_end = (started_at + s * number / ROUNDS for s in (seconds, needed_seconds))
            while count < fewest or done_at[-1] < needed_end or (count < most and done_at[-1] < wanted_end):
                last = step()
                total_ms.append(last.total_ms)
                device_ms.append(last.device_ms)
                if last.enqueue_ms is not None:
                    enqueue_ms.append(last.enqueue_ms)
                done_at.append(time.monotonic())
                count += 1
            counts.append(count)
            after_round(last)
    rounds = np.repeat(np.arange(1, ROUNDS + 1, dtype=np.int64), counts)
    return Series(
        np.array(total_ms), np.array(device_ms), rounds, np.array(done_at), started_at, np.array(enqueue_ms)
    )
