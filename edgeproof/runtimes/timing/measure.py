"""Times one engine in each mode that a target asks for, with the board's sensors read alongside."""

import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import psutil
from PIL import Image

from edgeproof import runtimes
from edgeproof.runtimes.engine_file import Fetch
from edgeproof.runtimes.interface import Engine, Floats, Pass
from edgeproof.runtimes.jetson import telemetry
from edgeproof.runtimes.jetson.board import Board
from edgeproof.runtimes.jetson.recorder import recording
from edgeproof.runtimes.jetson.sensors import Reading, Sensors
from edgeproof.runtimes.timing import loops, summary
from edgeproof.stats.timings import p99_bounds
from edgeproof.study.application import as_input
from edgeproof.study.preprocessing import Preprocessing
from edgeproof.study.target import Target, Timing

Mode = Literal["tight", "camera", "sustained"]
MB = 1 << 20
P99_RISK = 0.05  # that the true p99 is above its upper bound
TRIES = 3  # at a measurement during which the process stood still. The last is kept, and flagged.


@dataclass(frozen=True)
class Measurement:
    mode: Mode
    batch_size: int
    series: loops.Series
    warmed_up: bool
    host_bytes: int
    """What the runtime and the engine have added to the process's resident memory."""
    device_bytes: int | None
    readings: list[Reading]
    power_interval_s: float = 0

    def figures(self) -> dict[str, Any]:
        series = self.series
        p50, p90, p95, p99 = np.percentile(series.total_ms, [50, 90, 95, 99]).tolist()
        device_p50, device_p99 = np.percentile(series.device_ms, [50, 99]).tolist()
        rate = self.batch_size * len(series.total_ms) / series.seconds
        span = self.readings, series.started_at, series.done_at[-1]
        sensed = replace(telemetry.during(*span), watts=telemetry.settled_watts(*span, self.power_interval_s))
        noise = summary.noise(series, self.warmed_up)
        return {
            "n_timings": len(series.total_ms),
            "mean_ms": float(series.total_ms.mean()),
            "p50_ms": p50,
            "p90_ms": p90,
            "p95_ms": p95,
            "p99_ms": p99,
            "p99_upper_ms": p99_bounds(series.total_ms, P99_RISK)[1],
            "max_ms": float(series.total_ms.max()),
            "device_p50_ms": device_p50,
            "device_p99_ms": device_p99,
            "enqueue_p50_ms": float(np.median(series.enqueue_ms)) if len(series.enqueue_ms) else None,
            "images_per_s": rate,
            "peak_memory_mb": self.host_bytes / MB,
            "gpu_memory_mb": None if self.device_bytes is None else self.device_bytes / MB,
            "noisy": noise is not None,
            "noise": noise,
            "joules_per_image": None if sensed.watts is None else sensed.watts / rate,
            **asdict(sensed),
        }

    def by_second(self) -> Iterator[dict[str, Any]]:
        """The course of a long measurement."""
        series = self.series
        seconds, firsts = np.unique((series.done_at - series.started_at).astype(int), return_index=True)
        for second, timings in zip(seconds.tolist(), np.split(series.total_ms, firsts[1:]), strict=True):
            start = series.started_at + second
            yield {
                "elapsed_s": second,
                "n_timings": len(timings),
                "p50_ms": float(np.median(timings)),
                "max_ms": float(timings.max()),
                **asdict(telemetry.during(self.readings, start, min(start + 1, series.done_at[-1]))),
            }


def measure(
    engine_path: Path,
    target: Target,
    images: Floats,
    progress: Callable[[float, str], None],
    fetch: Fetch | None = None,
) -> list[Measurement]:
    # Rising batch sizes, as a runtime keeps what it allocated. Sustained last, as it heats the board.
    plan: list[tuple[Mode, int]] = [("tight", size) for size in target.batch_sizes]
    if target.timing.camera_fps:
        plan.insert(1, ("camera", 1))
    if target.timing.sustained_minutes:
        plan.append(("sustained", 1))
    idle_bytes = psutil.Process().memory_info().rss
    runtime = runtimes.get(target.runtime)
    measurements = []
    with runtime.load(engine_path, fetch, threads=target.threads, cuda_graphs=target.cuda_graphs) as engine:
        for done, (mode, batch_size) in enumerate(plan):
            progress(done / len(plan), f"{mode} loop, batch of {batch_size}")
            for _ in range(1 if mode == "sustained" else TRIES):
                measurement = _measure(engine, images, mode, batch_size, target.timing, idle_bytes)
                if not summary.pause(measurement.series.steps_s):
                    break
            measurements.append(measurement)
    return measurements


def _measure(
    engine: Engine, images: Floats, mode: Mode, batch_size: int, timing: Timing, idle_bytes: int
) -> Measurement:
    process, resident = psutil.Process(), [idle_bytes]

    def after_round(last: Pass) -> None:
        engine.check(last.logits)
        resident.append(process.memory_info().rss)

    step = loops.stepper(engine, images, batch_size)
    if mode == "camera" and timing.camera_fps:
        step = loops.paced(step, timing.camera_fps)
    board = Board()
    interval_s = Sensors(board).power_interval_s() if board.is_jetson() else 0
    # A timing that was asked to be brief stays brief, and gets no power figure.
    needed = telemetry.power_seconds(interval_s) * (timing.min_seconds >= 1)
    seconds = timing.min_seconds
    if mode == "sustained" and timing.sustained_minutes:
        seconds = needed = 60 * timing.sustained_minutes
    # The recorder starts first: a pause after the warm-up would let the clocks fall again.
    with recording(board) as readings:
        warmed_up = loops.warm_up(step, timing.max_warmup_seconds)
        series = loops.take(step, timing.timings, seconds, after_round, needed_seconds=needed)
    host_bytes = max(resident) - idle_bytes
    return Measurement(
        mode, batch_size, series, warmed_up, host_bytes, engine.device_bytes(), readings, interval_s
    )


def time_preprocessing(
    preprocessing: Preprocessing, picture: Image.Image, timing: Timing
) -> dict[str, float]:
    """From one decoded frame to the engine's input, on this machine's CPU."""
    frame = picture.resize(timing.frame_size)
    captured = np.ascontiguousarray(np.asarray(frame)[..., ::-1])  # as OpenCV hands a frame over

    def once() -> float:
        start = time.perf_counter()
        if preprocessing.application:
            as_input(preprocessing.fit(captured)[None], preprocessing.application)
        else:
            preprocessing.normalize(preprocessing.crop(frame)[None])
        return time.perf_counter() - start

    once()  # The warm-up.
    for _ in range(TRIES):
        seconds = np.array([once() for _ in range(max(timing.timings // 10, 3))])
        if not summary.pause(seconds):
            break
    p50, p99 = np.percentile(seconds * 1e3, [50, 99]).tolist()
    return {"preprocess_p50_ms": p50, "preprocess_p99_ms": p99}
