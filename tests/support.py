"""A tiny dataset, a tiny study, and a way to run it that needs no Prefect server."""

import json
import re
from pathlib import Path

import numpy as np
from PIL import Image

from edgeproof.db import runs
from edgeproof.db.connect import connect
from edgeproof.db.query import select_rows
from edgeproof.planning.rounds import record
from edgeproof.scheduler.advance import advance
from edgeproof.scheduler.child import Listener
from edgeproof.scheduler.drive import drive
from edgeproof.scheduler.execute import execute_stage
from edgeproof.scheduler.freeze import freeze
from edgeproof.scheduler.machine import Machine
from edgeproof.study.load import load_study

CLASSES = ("apple", "bean", "cherry", "date", "elder", "fig")
QUICK_TIMING = {"timings": 20, "min_seconds": 0, "max_warmup_seconds": 0}


def picture(label, seed):
    """Blotches that no two seeds share, tinted by class: learnable in a few epochs, but not perfectly."""
    rng = np.random.default_rng([label, seed])
    tint = 128 + 45 * np.array([(label + 1) >> bit & 1 for bit in range(3)]) - 22 + rng.normal(0, 12, 3)
    blotches = np.clip(tint + rng.normal(0, 45, (8, 8, 3)), 0, 255).astype(np.uint8)
    return Image.fromarray(blotches).resize((40, 40), Image.Resampling.BICUBIC)


def make_dataset(root, classes=CLASSES, train=12, val=3, test=8):
    """`root/SPLIT/CLASS/N.png`, with that many images of each class in each split."""
    for offset, (split, count) in enumerate({"train": train, "val": val, "test": test}.items()):
        for label, name in enumerate(classes if count else ()):
            (root / split / name).mkdir(parents=True)
            for index in range(count):
                picture(label, 100_000 * offset + index).save(root / split / name / f"{index}.png")
    return root


def tiny_study(dataset, **keys):
    return {
        "name": "tiny",
        "dataset": {"path": str(dataset)},
        "models": [{"name": "net", "weights": "timm:test_resnet", "pretrained": False}],
        "configs": [{"name": "quick", "epochs": 4, "image_size": 32, "augment": "none", "batch_size": 12}],
        "seeds": [0],
        "targets": [{"name": "cpu", "precisions": ["fp32", "int8"], "timing": QUICK_TIMING, "threads": 1}],
        "calibration": {"images": 24},
    } | keys


def write_study(folder, dataset, **keys):
    """A study file with one tiny model. `keys` replace whole top-level keys."""
    path = Path(folder) / "study.yaml"
    path.write_text(json.dumps(tiny_study(dataset, **keys)))
    return path


def start_run(path, machine, remeasure=False):
    protocol = freeze(load_study(path), str(path), machine)
    with connect().write() as connection:
        return record(connection, protocol, remeasure=remeasure)


def finish_run(run_id, machine):
    db = connect()
    return drive(
        db,
        run_id,
        machine,
        lambda: advance(db, run_id),
        lambda stage, share: execute_stage(db, stage.stage_id, machine, Listener(), share),
    )


def run_study(path, machine=None, remeasure=False, expect="done"):
    """Run through the product's own planner, leases and child process, and return the run's id.

    Share one `Machine` among the runs of one home, so that torch is imported once.
    """
    if machine is None:
        with Machine() as machine:
            return run_study(path, machine, remeasure, expect)
    run_id = start_run(path, machine, remeasure)
    state = finish_run(run_id, machine)
    failures = rows(f"SELECT name, error FROM stages WHERE run_id = {run_id} AND state = 'failed'")
    assert state == expect, failures
    return run_id


def without_prefect(patch, machine):
    """The runs that `export` starts then need no server."""
    from edgeproof.flows import api

    def run_protocol(protocol):
        with connect().write() as connection:
            run_id = record(connection, protocol, remeasure=False)
        finish_run(run_id, machine)
        return runs.read(connect(), run_id)

    patch.setattr(api, "run_protocol", run_protocol)


def rows(sql):
    with select_rows(sql) as (columns, found):
        return [dict(zip(columns, row, strict=True)) for row in found]


def computed(run_id):
    """The names of the stages that the run did not reuse."""
    found = rows(f"SELECT name FROM stages WHERE run_id = {run_id} AND state = 'done' AND NOT reused")
    return {row["name"] for row in found}


def sql_recipes():
    """The queries of the manual's page of recipes, by title."""
    page = (Path(__file__).parents[1] / "docs" / "sql.md").read_text("utf-8")
    return dict(re.findall(r"### ([^\n]+)\n.*?```sql\n(.*?)```", page, re.DOTALL))
