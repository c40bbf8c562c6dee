"""What the sensors said during one span of time."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter
from statistics import fmean

from edgeproof.runtimes.jetson.sensors import Reading

# The power monitor gives an average over its last interval, so its first values still hold what came before.
POWER_SKIPPED, POWER_COUNTED = 2, 5  # intervals


@dataclass(frozen=True)
class Telemetry:
    gpu_mhz: float | None
    cpu_mhz: float | None
    temperature_c: float | None
    watts: float | None
    throttled: bool | None
    throttled_by: str | None


def during(readings: list[Reading], start: float, end: float) -> Telemetry:
    """Mean clocks and power, the highest temperature, and whether anything slowed the chip."""
    first = bisect_left(readings, start, key=attrgetter("at"))
    last = bisect_right(readings, end, key=attrgetter("at"))
    inside = readings[first:last]
    # One more reading on each side, so that an event near either end is not missed.
    around = readings[max(first - 1, 0) : last + 1]
    events = [r.overcurrent_events for r in around if r.overcurrent_events is not None]
    caps = [r.heat_capped for r in around if r.heat_capped is not None]
    causes = ["heat"] if any(caps) else []
    if events and events[-1] > events[0]:
        causes.append("over-current")
    return Telemetry(
        gpu_mhz=_known(fmean, (r.gpu_mhz for r in inside)),
        cpu_mhz=_known(fmean, (r.cpu_mhz for r in inside)),
        temperature_c=_known(max, (r.temperature_c for r in inside)),
        watts=_known(fmean, (r.watts for r in inside)),
        throttled=bool(causes) if events or caps else None,
        throttled_by=" and ".join(causes) or None,
    )


def power_seconds(interval_s: float) -> float:
    """How long a measurement must last to have a power figure."""
    return (POWER_SKIPPED + POWER_COUNTED) * interval_s


def settled_watts(readings: list[Reading], start: float, end: float, interval_s: float) -> float | None:
    if end - start < power_seconds(interval_s) - 1e-6:
        return None
    return during(readings, start + POWER_SKIPPED * interval_s, end).watts


def _known(summarize: Callable[[list[float]], float], values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return summarize(known) if known else None
