"""benchmark: how fast an engine is on its device. Engines of one shape share a result."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from sqlalchemy import Table

from edgeproof.db.tables import timing
from edgeproof.runtimes.timing.benchmark import TimedLoop
from edgeproof.stats.timings import FIRST_TIMING_RISK, p99_bounds
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.target import Timing
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Input, Output, Place, StageKind, packed

LAUNCH_BOUND = 0.8  # the share of the GPU's time from which trtexec gives the same warning


def _inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    """A place with no seed is an untrained network's."""
    build = "build_untrained" if place.seed is None else "build"
    return {
        "shape": Input(build, place, "shape"),
        "engine": Input(build, place, "engine", keyed=False),
        "images": packed(place, "sample", keyed=False),
    }


def _params(protocol: ResolvedStudy, place: Place) -> dict[str, Any]:
    return protocol.target(place.target).model_dump(
        include={"batch_sizes", "timing", "threads", "cuda_graphs"}
    )


def time_engine(job: Job, settings: Timing, risk: float = FIRST_TIMING_RISK) -> Output:
    """Time the job's engine with these settings in place of its target's. The info is a `BenchmarkInfo`.

    `risk` is that of the bounds on its p99.
    """
    target = job.protocol.target(job.place.target).model_copy(update={"timing": settings})
    with job.rig(alone=True) as rig:
        conditions, loops = rig.time(job.input("engine"), job.input("images"), target)

    emulated = job.info("engine", timing.EngineInfo).emulated
    rows: dict[Table, list[dict[str, Any]]] = defaultdict(list)
    rows[timing.benchmark].append(conditions | {"emulated": emulated})
    for loop in loops:
        if loop.mode == "tight":
            rows[timing.timing].append({"batch_size": loop.batch_size, **loop.figures})
        else:
            rows[timing.mode_timing].append({"mode": loop.mode, **loop.figures})
        rows[timing.heat].extend(loop.seconds)
        which = {"mode": loop.mode, "batch_size": loop.batch_size}
        rows[timing.timing_sample] += (
            which | {"position": at, "round": number, "total_ms": total_ms, "device_ms": device_ms}
            for at, (number, total_ms, device_ms) in enumerate(loop.samples)
        )
    single = next(loop for loop in loops if (loop.mode, loop.batch_size) == ("tight", 1))
    low, high = p99_bounds(np.array([total_ms for _, total_ms, _ in single.samples]), risk)
    info = timing.BenchmarkInfo(
        warnings=list(_warnings(loops, target.cuda_graphs)),
        p50_ms=single.figures["p50_ms"],
        p99_ms=single.figures["p99_ms"],
        p99_low_ms=low,
        p99_high_ms=high,
        preprocess_p99_ms=conditions["preprocess_p99_ms"],
        images_per_s=max(row["images_per_s"] for row in rows[timing.timing]),
    )
    return Output(rows=dict(rows), info=info)


def _warnings(loops: list[TimedLoop], cuda_graphs: bool) -> Iterator[str]:
    for mode, batch_size, figures, *_ in loops:
        if mode != "tight" and figures["throttled"]:
            cause = figures["throttled_by"]
            yield f"The {mode} measurement was throttled by {cause}: see the view latency_modes."
        launching = figures["enqueue_p50_ms"] or 0
        if (mode, batch_size) == ("tight", 1) and launching > LAUNCH_BOUND * figures["device_p50_ms"]:
            cure = " If your product can use a CUDA graph, set the target's `cuda_graphs`."
            yield (
                "Launching this engine's kernels takes the CPU about as long as the GPU takes to run them, "
                f"so a lower precision or a smaller model may be no faster.{'' if cuda_graphs else cure}"
            )


STAGE = StageKind(
    version=2,
    scope=("model", "config", "seed", "target", "precision"),
    work=lambda job: time_engine(job, job.protocol.target(job.place.target).timing),
    inputs=_inputs,
    params=_params,
    libraries=("numpy", "pillow"),  # it times the preprocessing too
    runs_on="target",
    exclusive=True,
    kept_for_history=True,
)
