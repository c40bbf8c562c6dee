"""Whether an engine's timings settle the p99 requirement, and the second timing of those that do not."""

from collections.abc import Iterable
from typing import Literal

from edgeproof.db.tables.timing import BenchmarkInfo
from edgeproof.metrics.declared.device import LATENCY
from edgeproof.planning.policy import Findings, Goal
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks.stage import Place


def p99_status(
    protocol: ResolvedStudy, findings: Findings, engine: Place, last: str = "retime"
) -> tuple[Literal["met", "missed", "open"] | None, float | None]:
    """The status and p99 from the stage `last`, or else from `benchmark`. No limit gives no status."""
    timings = (findings.info(Goal(kind, engine), BenchmarkInfo) for kind in (last, "benchmark"))
    timing, needs = next(filter(None, timings), None), protocol.requirements
    if timing is None or timing.p99_ms is None or timing.p99_low_ms is None:
        return None, None
    extra = (timing.preprocess_p99_ms or 0) * needs.include_preprocessing
    p99_ms = timing.p99_ms + extra
    if (limit := needs.limit(LATENCY)) is None:
        return None, p99_ms
    if timing.p99_high_ms is not None and timing.p99_high_ms + extra <= limit:
        return "met", p99_ms
    return "missed" if min(timing.p99_low_ms + extra, p99_ms) > limit else "open", p99_ms


def retiming(protocol: ResolvedStudy, findings: Findings, engines: Iterable[Place]) -> list[Goal]:
    """Second timings that are needed or have ended. A third would make the bound on p99 invalid."""
    goals = [Goal("retime", engine) for engine in engines]
    return [
        goal
        for goal in goals
        if findings.ended(goal) or p99_status(protocol, findings, goal.place)[0] == "open"
    ]
