"""benchmark: how fast an engine is on its device. Engines of one shape share a result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from edgeproof.tasks.stage import Input, Output, Place, StageKind

if TYPE_CHECKING:
    from sqlalchemy import Table

    from edgeproof.runtimes.timing.measure import Measurement
    from edgeproof.study.protocol import Protocol
    from edgeproof.study.target import Timing
    from edgeproof.tasks.job import Job


def _inputs(protocol: Protocol, place: Place) -> dict[str, Input]:
    return {
        "shape": Input("build", place, "shape"),
        "engine": Input("build", place, "engine", keyed=False),
        "images": Input("pack", replace(place, split="sample"), "pack", keyed=False),
    }


def _params(protocol: Protocol, place: Place) -> dict[str, Any]:
    return protocol.target(place.target).model_dump(
        include={"batch_sizes", "timing", "threads", "cuda_graphs"}
    )


def _work(job: Job) -> Output:
    return time_engine(job, job.protocol.target(job.place.target).timing)


def time_engine(job: Job, settings: Timing) -> Output:
    """Time the job's engine with these settings in place of its target's. The info is a `BenchmarkInfo`."""
    import numpy as np
    from PIL import Image

    from edgeproof import runtimes
    from edgeproof.db.tables import timing
    from edgeproof.errors import TransientError
    from edgeproof.runtimes.jetson.board import Board
    from edgeproof.runtimes.timing.measure import measure, time_preprocessing

    target = job.protocol.target(job.place.target).model_copy(update={"timing": settings})
    pack = job.pack("images")
    runtime = runtimes.get(target.runtime)
    device = runtime.describe()
    crops = np.stack(list(pack.crops()))
    # Before the engine, so that it is not timed on a board that a sustained run has heated.
    preprocessing = time_preprocessing(pack.preprocessing, Image.fromarray(crops[0]), target.timing)
    images = pack.preprocessing.normalize(crops)
    measurements = measure(job.input("engine"), target, images, job.progress, job.artifacts.fetch)
    if runtime.describe().state.get("power_mode") != device.state.get("power_mode"):
        raise TransientError("The power mode changed during the measurement.")

    conditions = {
        "emulated": job.info("engine", timing.EngineInfo).emulated,
        "device": device.name,
        "jetpack": Board().jetpack(),
        "power_mode": device.state.get("power_mode"),
        "gpu_mhz_limits": device.state.get("gpu_mhz"),
        "cpu_mhz_limits": device.state.get("cpu_mhz"),
        "threads": (target.threads or int(device.state["cores"])) if "cores" in device.state else None,
        "cuda_graphs": target.cuda_graphs,
    }
    rows: dict[Table, list[dict[str, Any]]] = defaultdict(
        list, {timing.benchmark: [conditions | preprocessing]}
    )
    for measurement in measurements:
        if measurement.mode == "tight":
            rows[timing.timing].append({"batch_size": measurement.batch_size, **measurement.figures()})
        else:
            rows[timing.mode_timing].append({"mode": measurement.mode, **measurement.figures()})
        if measurement.mode == "sustained":
            rows[timing.heat].extend(measurement.by_second())
        else:
            rows[timing.timing_sample].extend(_samples(measurement))
    warnings = [
        f"The {row['mode']} measurement was throttled by {row['throttled_by']}: see the view latency_modes."
        for row in rows.get(timing.mode_timing, [])
        if row["throttled"]
    ]
    single = next(row for row in rows[timing.timing] if row["batch_size"] == 1)
    info = timing.BenchmarkInfo(
        warnings=warnings,
        p50_ms=single["p50_ms"],
        p99_ms=single["p99_ms"],
        preprocess_p99_ms=preprocessing["preprocess_p99_ms"],
        images_per_s=max(row["images_per_s"] for row in rows[timing.timing]),
    )
    return Output(rows=dict(rows), info=info)


def _samples(measurement: Measurement) -> Iterator[dict[str, Any]]:
    series = measurement.series
    columns = zip(series.round.tolist(), series.total_ms.tolist(), series.device_ms.tolist(), strict=True)
    for position, (number, total_ms, device_ms) in enumerate(columns):
        yield {
            "mode": measurement.mode,
            "batch_size": measurement.batch_size,
            "position": position,
            "round": number,
            "total_ms": total_ms,
            "device_ms": device_ms,
        }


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
