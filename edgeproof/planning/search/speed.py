"""Learning, before any training, whether a network can be fast and small enough on the target."""

from dataclasses import dataclass

from edgeproof.db.tables.search import ProbeInfo, SketchInfo
from edgeproof.planning.policy import Goal
from edgeproof.planning.search.ledger import Ledger
from edgeproof.study.config import Config
from edgeproof.study.preprocessing import Size, in_pixels
from edgeproof.study.requirements import Requirements
from edgeproof.tasks.stage import Place

# A brief timing says little about the tail, so p99 is taken to lie between these multiples of the median.
TAIL = (1.1, 1.5)
# Moving data costs time too. It is counted as this many multiply-accumulates for each input pixel.
MACS_PER_PIXEL = 15_000


@dataclass(frozen=True)
class Speed:
    """One network at one size, in the first precision that meets the limits, or else in its fastest."""

    size: Size
    precision: str
    p50_ms: float
    p99_ms: float
    engine_bytes: int
    effort: float  # of one image, in multiply-accumulates; unlike seconds, it is the same in every run
    cpu_seconds: float
    fault: str | None  # the limit that it misses
    too_slow_in: tuple[str, ...]  # precisions


def size_name(size: Size) -> str:
    return in_pixels(size).replace(" ", "")


def measure(ledger: Ledger, model: str, base: Config, size: Size) -> Speed | None:
    """None if it cannot be exported or built. Whatever is ruled out is noted as a dropped candidate."""
    config = ledger.add_config(base, f"{base.name}-untrained-{size_name(size)}", image_size=size)
    height, width = ledger.protocol.preprocessing(model, config.name).shape
    found: list[Speed] = []
    for precision in ledger.target.precisions:
        place = Place(model, config.name, None, ledger.target.name, precision)
        probe, sketch = (
            ledger.get(Goal("probe", place), ProbeInfo),
            ledger.get(Goal("sketch", place), SketchInfo),
        )
        if probe is None or sketch is None:
            reason = f"It could not be built or timed: {ledger.cause(Goal('probe', place))}"
            ledger.note(model, config.name, precision, reason=reason)
            continue
        p99_ms = min(max(probe.p99_ms, TAIL[0] * probe.p50_ms), TAIL[1] * probe.p50_ms)
        p99_ms += probe.preprocess_p99_ms * ledger.protocol.requirements.include_preprocessing
        fault = _fault(probe, p99_ms, ledger.protocol.requirements)
        effort, slow = sketch.macs + MACS_PER_PIXEL * height * width, tuple(one.precision for one in found)
        found.append(
            Speed(
                size,
                precision,
                probe.p50_ms,
                p99_ms,
                probe.engine_bytes,
                effort,
                sketch.cpu_seconds,
                fault,
                slow,
            )
        )
        if fault is None:
            return found[-1]
        ledger.note(model, config.name, precision, p99_ms=p99_ms, reason=f"Timed before training: {fault}.")
    return min(found, key=lambda speed: speed.p99_ms, default=None)


def _fault(probe: ProbeInfo, p99_ms: float, needs: Requirements) -> str | None:
    if needs.p99_ms and p99_ms > needs.p99_ms:
        return f"its p99 of about {p99_ms:.3g} ms is over {needs.p99_ms:g} ms"
    if needs.images_per_s and probe.images_per_s < needs.images_per_s:
        return f"its {probe.images_per_s:.0f} images a second are fewer than {needs.images_per_s:g}"
    if needs.size_mb and probe.engine_bytes > needs.size_mb * 1e6:
        return f"its {probe.engine_bytes / 1e6:.3g} MB are over {needs.size_mb:g} MB"
    return None
