"""A whole benchmark of one engine, as plain values that can cross an ssh link."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from edgeproof import runtimes
from edgeproof.errors import TransientError
from edgeproof.images.packs import Pack
from edgeproof.runtimes.engine_file import Fetch
from edgeproof.runtimes.jetson.board import Board
from edgeproof.runtimes.timing.measure import Measurement, Mode, measure, time_preprocessing
from edgeproof.study.target import Target


class TimedLoop(NamedTuple):
    """One mode at one batch size."""

    mode: Mode
    batch_size: int
    figures: dict[str, Any]
    samples: list[tuple[int, float, float]]
    """Each timing's round, total_ms and device_ms. A sustained run has `seconds` in their place."""
    seconds: list[dict[str, Any]]


class Timed(NamedTuple):
    conditions: dict[str, Any]
    """The device, its settings, and the time that it takes to preprocess a frame."""
    loops: list[TimedLoop]


def time_engine(
    engine: Path, fetch: Fetch, pack: Pack, target: Target, progress: Callable[[float, str], None]
) -> Timed:
    runtime = runtimes.get(target.runtime)
    device = runtime.describe()
    crops = np.stack(list(pack.crops()))
    # Before the engine, so that it is not timed on a board that a sustained run has heated.
    preprocessing = time_preprocessing(pack.preprocessing, Image.fromarray(crops[0]), target.timing)
    measurements = measure(engine, target, pack.preprocessing.feed(crops), progress, fetch)
    if runtime.describe().state.get("power_mode") != device.state.get("power_mode"):
        raise TransientError("The power mode changed during the measurement.")
    conditions = {
        "device": device.name,
        "jetpack": Board().jetpack(),
        "power_mode": device.state.get("power_mode"),
        "gpu_mhz_limits": device.state.get("gpu_mhz"),
        "cpu_mhz_limits": device.state.get("cpu_mhz"),
        "threads": (target.threads or int(device.state["cores"])) if "cores" in device.state else None,
        "cuda_graphs": target.cuda_graphs,
    }
    return Timed(conditions | preprocessing, [_loop(measurement) for measurement in measurements])


def _loop(measurement: Measurement) -> TimedLoop:
    series, figures = measurement.series, measurement.figures()
    if measurement.mode == "sustained":
        return TimedLoop("sustained", measurement.batch_size, figures, [], list(measurement.by_second()))
    samples = zip(series.round.tolist(), series.total_ms.tolist(), series.device_ms.tolist(), strict=True)
    return TimedLoop(measurement.mode, measurement.batch_size, figures, list(samples), [])
