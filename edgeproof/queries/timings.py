"""A benchmark's rows, reduced to what a verdict needs."""

import numpy as np
from sqlalchemy import Connection, func, select

from edgeproof.db.tables.core import result
from edgeproof.db.tables.timing import BenchmarkInfo, benchmark, timing, timing_sample
from edgeproof.stats.classic import ALPHA
from edgeproof.stats.timings import p99_bounds, relative_margin
from edgeproof.verdict.schema import Figure, TimingSummary

PERCENTILES = (0, 5, 25, 50, 75, 90, 95, 99, 100)


def load_timing(connection: Connection, result_id: int) -> TimingSummary:
    conditions = connection.execute(select(benchmark).where(benchmark.c.result_id == result_id)).one()
    batches = connection.execute(select(timing).where(timing.c.result_id == result_id)).all()
    single = next(row for row in batches if row.batch_size == 1)
    best = max(batches, key=lambda row: row.images_per_s)

    sample = timing_sample.c
    tight = (sample.result_id == result_id) & (sample.mode == "tight")
    raw = np.array(connection.scalars(select(sample.total_ms).where(tight, sample.batch_size == 1)).all())
    by_round = select(func.avg(sample.total_ms)).where(tight, sample.batch_size == best.batch_size)
    margin = relative_margin(connection.scalars(by_round.group_by(sample.round)).all())
    flags = {
        "emulated": conditions.emulated,
        "noisy": single.noisy or best.noisy,
        "throttled": single.throttled or best.throttled,
    }
    stored = connection.execute(select(result.c.info).filter_by(result_id=result_id)).scalar_one()
    info = BenchmarkInfo(**stored)
    low, high = info.p99_low_ms, info.p99_high_ms
    if low is None:  # from a release that timed each engine once
        low, high = p99_bounds(raw, ALPHA)
    rate = best.images_per_s
    return TimingSummary(
        p50_ms=single.p50_ms,
        p99_ms=single.p99_ms,
        p99_low_ms=min(low, single.p99_ms),
        p99_upper_ms=high,
        preprocess_ms=conditions.preprocess_p99_ms,
        images_per_s=Figure(value=rate, low=rate / (1 + margin), high=rate * (1 + margin)),
        best_batch_size=best.batch_size,
        percentiles_ms=dict(zip(map(str, PERCENTILES), np.percentile(raw, PERCENTILES), strict=True)),
        joules_per_image=single.joules_per_image,
        gpu_mhz=single.gpu_mhz,
        power_mode=conditions.power_mode,
        flags=[name for name, raised in flags.items() if raised],
    )
