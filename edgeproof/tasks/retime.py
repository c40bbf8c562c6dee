"""retime: a second, longer timing of an engine whose first left the p99 requirement open."""

from dataclasses import replace

import numpy as np

from edgeproof.db.tables import timing as tables
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.target import Timing
from edgeproof.tasks import benchmark
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Output, Place

LONGER, FEWEST_TIMINGS = 5, 3000


def _timing(protocol: ResolvedStudy, place: Place) -> Timing:
    first = protocol.target(place.target).timing
    count = max(LONGER * first.timings, FEWEST_TIMINGS)
    return first.model_copy(update={"timings": count, "camera_fps": None, "sustained_minutes": None})


def _work(job: Job) -> Output:
    from edgeproof.stats.timings import SECOND_TIMING_RISK, p99_bounds

    output = benchmark.time_engine(job, _timing(job.protocol, job.place))
    singles = [row["total_ms"] for row in output.rows[tables.timing_sample] if row["batch_size"] == 1]
    low, high = p99_bounds(np.array(singles), SECOND_TIMING_RISK)
    return replace(output, info=output.info.model_copy(update={"p99_low_ms": low, "p99_high_ms": high}))


STAGE = replace(
    benchmark.STAGE,
    name="retime",
    work=_work,
    params=lambda protocol, place: (
        benchmark.STAGE.params(protocol, place) | {"timing": _timing(protocol, place)}
    ),
)
