"""benchmark: how fast an engine is on its device. Engines of one shape share a result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from edgeproof.tasks.rigs import rig_of
from edgeproof.tasks.stage import Input, Output, Place, StageKind

if TYPE_CHECKING:
    from sqlalchemy import Table

    from edgeproof.runtimes.timing.benchmark import TimedLoop
    from edgeproof.study.resolved import ResolvedStudy
    from edgeproof.study.target import Timing
    from edgeproof.tasks.job import Job

LAUNCH_BOUND = 0.8  # the share of the GPU's time from which trtexec gives the same warning


def _inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    return {
        "shape": Input("build", place, "shape"),
        "engine": Input("build", place, "engine", keyed=False),
        "images": Input("pack", replace(place, split="sample"), "pack", keyed=False),
    }


def _params(protocol: ResolvedStudy, place: Place) -> dict[str, Any]:
    return protocol.target(place.target).model_dump(
        include={"batch_sizes", "timing", "threads", "cuda_graphs"}
    )


def _work(job: Job) -> Output:
    return time_engine(job, job.protocol.target(job.place.target).timing)


def time_engine(job: Job, settings: Timing) -> Output:
    """Time the job's engine with these settings in place of its target's. The info is a `BenchmarkInfo`."""
    import numpy as np

    from edgeproof.db.tables import timing
    from edgeproof.stats.timings import FIRST_TIMING_RISK, p99_bounds

    target = job.protocol.target(job.place.target).model_copy(update={"timing": settings})
    with rig_of(job, alone=True) as rig:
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
        rows[timing.timing_sample].extend(_samples(loop))
    single = next(loop for loop in loops if (loop.mode, loop.batch_size) == ("tight", 1))
    low, high = p99_bounds(np.array([total_ms for _, total_ms, _ in single.samples]), FIRST_TIMING_RISK)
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


def _samples(loop: TimedLoop) -> Iterator[dict[str, Any]]:
    for position, (number, total_ms, device_ms) in enumerate(loop.samples):
        yield {
            "mode": loop.mode,
            "batch_size": loop.batch_size,
            "position": position,
            "round": number,
            "total_ms": total_ms,
            "device_ms": device_ms,
        }


def _warnings(loops: list[TimedLoop], cuda_graphs: bool) -> Iterator[str]:
    for mode, batch_size, figures, *_ in loops:
        if mode != "tight" and figures["throttled"]:
            cause = figures["throttled_by"]
            yield f"The {mode} measurement was throttled by {cause}: see the view latency_modes."
        launching = figures["enqueue_p50_ms"] or 0
        if (mode, batch_size) == ("tight", 1) and launching > LAUNCH_BOUND * figures["device_p50_ms"]:
            cure = (
                ""
                if cuda_graphs
                else " If your product can use a CUDA graph, set the target's `cuda_graphs`."
            )
            yield (
                "Launching this engine's kernels takes the CPU about as long as the GPU takes to run them, "
                f"so a lower precision or a smaller model may be no faster.{cure}"
            )


STAGE = StageKind(
    name="benchmark",
    version=2,
    scope=("model", "config", "seed", "target", "precision"),
    work=_work,
    inputs=_inputs,
    params=_params,
    libraries=("numpy", "pillow"),  # it times the preprocessing too
    runs_on="target",
    exclusive=True,
    kept_for_history=True,
)
