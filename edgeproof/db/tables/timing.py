"""What a build and a benchmark publish."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Table, Text

from edgeproof.db.info import Info
from edgeproof.db.tables.core import metadata, result_id


def _doubles(*names: str, nullable: bool) -> list[Column[Any]]:
    return [Column(name, Double, nullable=nullable) for name in names]


def _telemetry() -> list[Column[Any]]:
    """NULL where the machine has no such sensor."""
    return [
        *_doubles("gpu_mhz", "cpu_mhz", "temperature_c", "watts", nullable=True),
        Column("throttled", Boolean),
        Column("throttled_by", Text),
    ]


def _figures() -> list[Column[Any]]:
    return [
        Column("n_timings", Integer, nullable=False),
        *_doubles("mean_ms", "p50_ms", "p90_ms", "p95_ms", "p99_ms", "max_ms", nullable=False),
        *_doubles("device_p50_ms", "device_p99_ms", "images_per_s", "peak_memory_mb", nullable=False),
        *_doubles("p99_upper_ms", "gpu_memory_mb", "joules_per_image", "enqueue_p50_ms", nullable=True),
        Column("noisy", Boolean, nullable=False),
        Column("noise", Text),
        *_telemetry(),
    ]


engine = Table(
    "ep_engine",
    metadata,
    result_id(),
    Column("emulated", Boolean, nullable=False),
    Column("engine_bytes", BigInteger, nullable=False),
    Column("built_for", Text, nullable=False),
    Column("build_log", Text, nullable=False),
)

engine_layer = Table(
    "ep_engine_layer",
    metadata,
    result_id(),
    Column("position", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("precision", Text),
)

# What holds for all of a benchmark's measurements.
benchmark = Table(
    "ep_benchmark",
    metadata,
    result_id(),
    Column("emulated", Boolean, nullable=False),
    Column("device", Text, nullable=False),
    Column("jetpack", Text),
    Column("power_mode", Text),
    Column("gpu_mhz_limits", Text),
    Column("cpu_mhz_limits", Text),
    Column("threads", Integer),
    Column("cuda_graphs", Boolean, nullable=False),
    *_doubles("preprocess_p50_ms", "preprocess_p99_ms", nullable=False),
)

# One inference after another, with no pause: the figures that requirements are judged on.
timing = Table(
    "ep_timing", metadata, result_id(), Column("batch_size", Integer, primary_key=True), *_figures()
)

# The camera-paced and the sustained measurement, both with a batch of one.
mode_timing = Table(
    "ep_mode_timing", metadata, result_id(), Column("mode", Text, primary_key=True), *_figures()
)

timing_sample = Table(
    "ep_timing_sample",
    metadata,
    result_id(),
    Column("mode", Text, primary_key=True),  # tight or camera; a sustained run's millions are in ep_heat
    Column("batch_size", Integer, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("round", Integer, nullable=False),
    *_doubles("total_ms", "device_ms", nullable=False),
    sqlite_with_rowid=False,
)

heat = Table(
    "ep_heat",
    metadata,
    result_id(),
    Column("elapsed_s", Integer, primary_key=True),
    Column("n_timings", Integer, nullable=False),
    *_doubles("p50_ms", "max_ms", nullable=False),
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
