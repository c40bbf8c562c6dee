"""The time and memory of a verdict on 30 candidates x 3 seeds x 50,000 images in 1,000 classes.

    python benchmarks/verdict_scale.py

A scratch database is filled with simulated results, with leaks, copies, slices and every requirement on
accuracy. A fresh process then does what the verdict stage does, and writes the page.
"""

import io
import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import Connection, Table, insert

from edgeproof.db import stages
from edgeproof.db.connect import connect, now
from edgeproof.db.rows import StageRow
from edgeproof.db.store import Store
from edgeproof.db.tables import audit, core, timing
from edgeproof.images.manifest import Item, Manifest
from edgeproof.planning.rounds import record
from edgeproof.study.resolved import ResolvedStudy

IMAGES, CLASSES = 50_000, 1000
NAMES = [f"class{index:03}" for index in range(CLASSES)]
LABELS = np.arange(IMAGES) % CLASSES
PATHS = [f"test/{index:05}.jpg" for index in range(IMAGES)]
MODELS = [f"model{index}" for index in range(5)]
rng = np.random.default_rng(0)
DIFFICULTY = rng.normal(size=IMAGES)


def protocol() -> ResolvedStudy:
    preprocessing = {
        "image_size": 224,
        "resize": 256,
        "interpolation": "bilinear",
        "mean": [0] * 3,
        "std": [1] * 3,
    }
    floors = {"top1": 0.8, "top5": 0.85, "macro_top1": 0.8, "worst_class_recall": 0.3, "fp32_kept": 0.9}
    return ResolvedStudy.model_validate(
        {
            "name": "scale",
            "dataset": "/nowhere",
            "models": [{"name": name, "weights": f"timm:{name}"} for name in MODELS],
            "weights": {name: {"name": f"timm:{name}", "preprocessing": preprocessing} for name in MODELS},
            "configs": [{"name": f"epochs{epochs}", "epochs": epochs} for epochs in (10, 20, 30)],
            "requirements": floors | {"p99_ms": 30},
        }
    )


def files_of(stage: StageRow) -> dict[str, bytes]:
    if stage.kind == "audit":
        items = [
            Item(path=path, label=NAMES[label], sha256=path)
            for path, label in zip(PATHS, LABELS, strict=True)
        ]
        splits = {"train": [], "val": [], "test": items}
        return {
            name: Manifest(classes=NAMES, images=x).model_dump_json().encode() for name, x in splits.items()
        }
    if stage.kind not in ("evaluate", "reference"):
        return {"weights": stage.name.encode()}
    right = 1.4 + 0.02 * MODELS.index(stage.model) + DIFFICULTY + 0.4 * rng.normal(size=IMAGES) > 0
    file = io.BytesIO()
    np.savez_compressed(
        file,
        classes=NAMES,
        label=LABELS,
        predicted=np.where(right, LABELS, (LABELS + rng.integers(1, 30, IMAGES)) % CLASSES),
        label_rank=np.where(right, 1, rng.integers(2, 10, IMAGES)),
        confidence=rng.random(IMAGES),
    )
    return {"predictions": file.getvalue()}


def rows_of(stage: StageRow) -> Iterator[tuple[Table, list[dict[str, Any]]]]:
    if stage.kind == "audit":
        pair = {"kind": "near_duplicate", "split": "test", "match_split": "test", "leaked": False}
        yield audit.leak, [{**pair, "path": PATHS[i], "match": PATHS[i + CLASSES]} for i in range(500, 1000)]
        pair |= {"match_split": "train", "match": "train/0.jpg", "leaked": True}
        yield audit.leak, [{**pair, "path": path} for path in PATHS[:500]]
        yield audit.image_slice, [{"path": path, "slice": "shop", "value": path[-5]} for path in PATHS]
    if stage.kind == "benchmark":
        times = (5 + 4 * MODELS.index(stage.model)) * rng.lognormal(0, 0.05, 1000)
        p50, p99, top = np.percentile(times, [50, 99, 100])
        for table in (timing.benchmark, timing.timing):
            row = {column.name: column.type.python_type(0) for column in table.c[1:] if not column.nullable}
            figures = {
                "batch_size": 1,
                "p50_ms": p50,
                "p99_ms": p99,
                "p99_upper_ms": top,
                "images_per_s": 1e3 / p50,
            }
            yield table, [row | {name: value for name, value in figures.items() if name in table.c}]
        sample = {"mode": "tight", "batch_size": 1, "device_ms": 0}
        yield (
            timing.timing_sample,
            [{**sample, "position": i, "round": i % 5, "total_ms": x} for i, x in enumerate(times)],
        )


def publish(connection: Connection, stage: StageRow, hashes: dict[str, str]) -> None:
    number, moment = stage.stage_id, now(connection)
    common = {"attempt_id": number, "key": str(number)}
    machine = {"host": "here", "process": "", "libraries": {}, "edgeproof_version": "0"}
    times = {"lease_until": moment, "started_at": moment}
    connection.execute(
        insert(core.attempt), {**common, **machine, **times, "stage_id": number, "state": "done"}
    )
    info = {
        "audit": {"classes": NAMES, "counts": {}, "made": [], "n_leaked": 500, "short_side": 224},
        "build": {"engine_bytes": 10**7, "emulated": False},
        "validate": {"n_images": 1000, "top1": rng.random(), "loss": 1.0},
    }.get(stage.kind, {})
    connection.execute(
        insert(core.result), {**common, "result_id": number, "info": info, "created_at": moment}
    )
    outputs = [{"name": name, "sha256": sha256} for name, sha256 in hashes.items()]
    for table, rows in ((core.output, outputs), *rows_of(stage)):
        connection.execute(insert(table), [{**row, "result_id": number} for row in rows])
    stages.move(connection, number, "done", result_id=number)


def fill(scratch: Path) -> None:
    db = connect()
    with db.write() as connection:
        planned = stages.in_states(connection, record(connection, protocol(), remeasure=False), *stages.OPEN)
    for stage in (stage for stage in planned if stage.kind not in ("verdict", "retime")):
        hashes = {}
        for name, content in files_of(stage).items():
            scratch.unlink(missing_ok=True)
            scratch.write_bytes(content)
            hashes[name] = Store(db).put(scratch)
        with db.write() as connection:
            publish(connection, stage, hashes)


def measure() -> None:
    def lap(what: str) -> None:
        usage = resource.getrusage(resource.RUSAGE_SELF)
        print(
            f"{what}: {time.perf_counter() - start:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), "
            f"peak {usage.ru_maxrss / 1e3:.0f} MB"
        )

    start = time.perf_counter()
    from edgeproof.queries.evidence import load_evidence
    from edgeproof.report.build import build_verdict
    from edgeproof.report.rows import rows

    verdict = build_verdict(load_evidence(connect(), run_id=1))
    rows(verdict)
    size = len(verdict.model_dump_json())
    lap(f"Verdict on {len(verdict.targets[0].candidates)} candidates, {size / 1e6:.1f} MB")
    from edgeproof.report.html import render

    lap(f"With the page, {len(render(verdict, {})) / 1e6:.1f} MB")
    print(verdict.targets[0].decision.headline)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("EDGEPROOF_ARTIFACTS", None)
        os.environ |= {"EDGEPROOF_HOME": folder, "EDGEPROOF_DATABASE_URL": f"sqlite:///{folder}/scale.db"}
        fill(Path(folder, "upload"))
        process = multiprocessing.get_context("spawn").Process(target=measure)
        process.start()
        process.join()
        raise SystemExit(process.exitcode)
