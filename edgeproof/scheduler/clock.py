"""How long a stage still needs, and durations in words."""

import time

_SETTLE_SECONDS = 5


class TimeLeft:
    """It counts from the first progress that it hears, which leaves out start-up and resumed epochs."""

    def __init__(self) -> None:
        self._first: tuple[float, float] | None = None

    def left(self, fraction: float) -> str | None:
        if self._first is None or fraction < self._first[1] or not self._first[1]:
            self._first = time.monotonic(), fraction
        elapsed, done = time.monotonic() - self._first[0], fraction - self._first[1]
        return duration(elapsed / done * (1 - fraction)) if done and elapsed > _SETTLE_SECONDS else None


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
