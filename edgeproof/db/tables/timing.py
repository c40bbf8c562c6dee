"""What a build and a benchmark publish."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Text

from edgeproof.db.info import Info
from edgeproof.db.tables.core import columns, result_table


def _telemetry() -> list[Column[Any]]:
    """NULL where the machine has no such sensor."""
    return [
        *columns(Double, "gpu_mhz", "cpu_mhz", "temperature_c", "watts"),
        Column("throttled", Boolean),
        Column("throttled_by", Text),
    ]


def _figures() -> list[Column[Any]]:
    return [
        Column("n_timings", Integer, nullable=False),
        *columns(Double, "mean_ms", "p50_ms", "p90_ms", "p95_ms", "p99_ms", "max_ms", nullable=False),
        *columns(Double, "device_p50_ms", "device_p99_ms", "images_per_s", "peak_memory_mb", nullable=False),
        *columns(Double, "p99_upper_ms", "gpu_memory_mb", "joules_per_image", "enqueue_p50_ms"),
        Column("noisy", Boolean, nullable=False),
        Column("noise", Text),
        *_telemetry(),
    ]


engine = result_table(
    "ep_engine",
    Column("emulated", Boolean, nullable=False),
    Column("engine_bytes", BigInteger, nullable=False),
    Column("built_for", Text, nullable=False),
    Column("build_log", Text, nullable=False),
)

engine_layer = result_table(
    "ep_engine_layer",
    Column("position", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("precision", Text),
)

# What holds for all of a benchmark's measurements.
benchmark = result_table(
    "ep_benchmark",
    Column("emulated", Boolean, nullable=False),
    Column("device", Text, nullable=False),
    Column("jetpack", Text),
    Column("power_mode", Text),
    Column("gpu_mhz_limits", Text),
    Column("cpu_mhz_limits", Text),
    Column("threads", Integer),
    Column("cuda_graphs", Boolean, nullable=False),
    *columns(Double, "preprocess_p50_ms", "preprocess_p99_ms", nullable=False),
)

# One inference after another, with no pause: the figures that requirements are judged on.
timing = result_table("ep_timing", Column("batch_size", Integer, primary_key=True), *_figures())

# The camera-paced and the sustained measurement, both with a batch of one.
mode_timing = result_table("ep_mode_timing", Column("mode", Text, primary_key=True), *_figures())

timing_sample = result_table(
    "ep_timing_sample",
    Column("mode", Text, primary_key=True),  # tight or camera; a sustained run's millions are in ep_heat
    Column("batch_size", Integer, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("round", Integer, nullable=False),
    *columns(Double, "total_ms", "device_ms", nullable=False),
    sqlite_with_rowid=False,
)

heat = result_table(
    "ep_heat",
    Column("elapsed_s", Integer, primary_key=True),
    Column("n_timings", Integer, nullable=False),
    *columns(Double, "p50_ms", "max_ms", nullable=False),
    *_telemetry(),
)


class EngineInfo(Info):
    emulated: bool
    engine_bytes: int


class BenchmarkInfo(Info):
    """The tight loop's figures. Each is None in a result of format 0001."""

    p50_ms: float | None = None
    """For one image, as is `p99_ms`."""
    p99_ms: float | None = None
    p99_low_ms: float | None = None
    p99_high_ms: float | None = None
    """The bounds on the true p99. With too few timings there is no upper one."""
    preprocess_p99_ms: float | None = None
    images_per_s: float | None = None
    """At the batch size that gives the most."""
