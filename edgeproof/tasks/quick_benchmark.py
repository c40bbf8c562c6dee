"""quick_benchmark: a brief timing of an untrained network, so that a search trains nothing too slow."""

from dataclasses import replace
from typing import Any

from edgeproof.db.tables.search import QuickTiming
from edgeproof.db.tables.timing import EngineInfo
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.target import Timing
from edgeproof.tasks import benchmark
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Output, Place


def _timing(protocol: ResolvedStudy, place: Place) -> Timing:
    frame_size = protocol.target(place.target).timing.frame_size
    # A shared CPU can be half as fast for some tenths of a second, which must not decide the median.
    return Timing(timings=40, min_seconds=1.2, max_warmup_seconds=1, frame_size=frame_size)


def _params(protocol: ResolvedStudy, place: Place) -> Any:
    return benchmark.STAGE.params(protocol, place) | {"timing": _timing(protocol, place)}


def _work(job: Job) -> Output:
    timed = benchmark.time_engine(job, _timing(job.protocol, job.place))
    size = job.info("engine", EngineInfo).engine_bytes
    return Output(info=QuickTiming(**timed.info.model_dump(exclude={"warnings"}), engine_bytes=size))


STAGE = replace(
    benchmark.STAGE,
    scope=("model", "config", "target", "precision"),
    work=_work,
    params=_params,
)
