"""The parts of `benchmarks.performance` that ask how time and memory grow. They use generated images."""

import contextlib
import os
import subprocess
import sys
import time

import psutil
from sqlalchemy import text

import edgeproof
from edgeproof.db import stages as stage_rows
from edgeproof.db.connect import connect
from edgeproof.scheduler.child import Listener
from edgeproof.scheduler.execute import execute_stage
from edgeproof.scheduler.machine import Machine
from tests.servers import Postgres
from tests.support import CLASSES, make_dataset, picture, rows, run_study, sql_recipes, start_run, write_study

IMAGES_PER_EVALUATION, PREDICTIONS = 50_000, 10_000_000
# One image in ten is hard for every model, and each model also misses some of its own.
PAD = text("""
    INSERT INTO ep_prediction (result_id, path, label, predicted, confidence, label_rank)
    WITH RECURSIVE numbers(n) AS (SELECT 100000 UNION ALL SELECT n + 1 FROM numbers WHERE n < 99999 + :count)
    SELECT :id, 'test/apple/' || n || '.png', 'apple',
           CASE WHEN n % 10 = 0 OR (n + :id) % 13 = 0 THEN 'bean' ELSE 'apple' END, 0.5,
           CASE WHEN n % 10 = 0 OR (n + :id) % 13 = 0 THEN 2 ELSE 1 END
    FROM numbers
""")


def whole_run(folder, study):
    """The seconds of `edgeproof run` in a new home, and the peak memory of its largest process, in MB."""
    os.environ["EDGEPROOF_HOME"] = str(folder)
    start, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([sys.executable, "-m", "edgeproof", "run", study], **quiet)
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            peak = max(peak, *(peak_mb(member.pid) for member in [process, *process.children()]))
        time.sleep(0.25)
    assert process.returncode == 0
    return time.perf_counter() - start, peak


def peak_mb(pid):
    with contextlib.suppress(OSError, StopIteration), open(f"/proc/{pid}/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) / 1000 for line in status if line.startswith("VmHWM"))
    return 0


def images(_, folder):
    for count in (3_000, 30_000):
        data = make_dataset(folder / f"data{count}", test=count // len(CLASSES))
        seconds, peak = whole_run(folder / f"home{count}", write_study(folder, data))
        print(
            f"{count:,} test images: {seconds:.0f} s, {_in_stages():.0f} s of them in stages, {peak:.0f} MB"
        )


def stages(_, folder):
    data = make_dataset(folder / "data")
    for seeds in (3, 36):
        seconds, _ = whole_run(folder / f"home{seeds}", write_study(folder, data, seeds=list(range(seeds))))
        count = len(rows("SELECT * FROM stages"))
        print(f"{count} stages: {seconds:.0f} s, {_in_stages():.0f} s of them in stages")


def _in_stages():
    return rows("SELECT sum(seconds) AS seconds FROM stages")[0]["seconds"]


def recipes(_, folder):
    _time_recipes(folder / "sqlite")
    server = Postgres()
    try:
        os.environ["EDGEPROOF_DATABASE_URL"] = server.new_database()
        _time_recipes(folder / "postgresql")
    finally:
        del os.environ["EDGEPROOF_DATABASE_URL"]
        server.remove()


def _time_recipes(folder):
    """Real runs of 15 evaluations each, whose predictions are then padded."""
    data = make_dataset(folder / "data")
    study = write_study(folder, data, name="shelf", seeds=list(range(5)))
    with Machine() as machine:
        while len(found := rows("SELECT * FROM evaluations")) * IMAGES_PER_EVALUATION < PREDICTIONS:
            picture(0, 1000 + len(found)).save(data / "test" / "apple" / "0.png")
            run_study(study, machine)
    for evaluation in found:
        with connect().write() as connection:
            connection.execute(
                PAD,
                {"id": evaluation["evaluation_id"], "count": IMAGES_PER_EVALUATION - evaluation["n_images"]},
            )
    if not connect().is_sqlite:
        with connect().write() as connection:
            connection.exec_driver_sql("ANALYZE")  # as autovacuum would have by now
    print(f"{folder.name}, {rows('SELECT count(*) AS n FROM predictions')[0]['n']:,} predictions")
    for title, query in sql_recipes().items():
        start = time.perf_counter()
        count = len(edgeproof.query(query))
        print(f"  {title}: {time.perf_counter() - start:.2f} s, {count} rows")


def device_memory(_, folder):
    """Only what `evaluate` needs is run, and then `evaluate` itself in a fresh process, as on a worker."""
    model = {"name": "resnet50", "weights": "timm:resnet50", "pretrained": False}
    keys = {
        "models": [model],
        "configs": [{"name": "brief", "epochs": 1}],
        "targets": [{"name": "cpu", "precisions": ["fp32"]}],
    }
    db = connect()
    with Machine() as machine:
        for count in (240, 2_400):
            data = make_dataset(folder / f"data{count}", train=2, val=1, test=count // len(CLASSES))
            run_id = start_run(write_study(folder, data, **keys), machine)
            for stage in rows(f"SELECT * FROM stages WHERE run_id = {run_id} ORDER BY stage_id"):
                if stage["kind"] in ("reference", "benchmark", "verdict"):
                    continue
                if stage["kind"] == "evaluate":
                    machine.end_child()
                with db.write() as connection:
                    stage_rows.promote(connection, run_id)
                assert execute_stage(db, stage["stage_id"], machine, Listener()).state == "done"
            peak = max(peak_mb(child.pid) for child in psutil.Process().children())
            print(f"evaluate, ResNet-50 at 224 px, {count:,} images: {peak:.0f} MB")
