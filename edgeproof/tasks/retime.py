"""retime: a second, longer timing of an engine whose first left the p99 requirement open."""

from dataclasses import replace

from edgeproof.stats.timings import SECOND_TIMING_RISK
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.target import Timing
from edgeproof.tasks import benchmark
from edgeproof.tasks.stage import Place

LONGER, FEWEST_TIMINGS = 5, 3000


def second_timing(protocol: ResolvedStudy, place: Place) -> Timing:
    first = protocol.target(place.target).timing
    count = max(LONGER * first.timings, FEWEST_TIMINGS)
    return first.model_copy(update={"timings": count, "camera_fps": None, "sustained_minutes": None})


STAGE = replace(
    benchmark.STAGE,
    work=lambda job: benchmark.time_engine(job, second_timing(job.protocol, job.place), SECOND_TIMING_RISK),
    params=lambda protocol, place: (
        benchmark.STAGE.params(protocol, place) | {"timing": second_timing(protocol, place)}
    ),
)
