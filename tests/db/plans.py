"""Runs with a hand-made plan, for the tests of the database's own rules."""

from edgeproof.db import attempts, plans, runs, stages
from edgeproof.db.attempts import Work
from edgeproof.db.plans import Edge, PlannedStage
from edgeproof.db.store import Store


def new_run(db, study="study"):
    """The ids of the run and of its stages: fine_tune, then export, then verdict."""

    def planned(kind, **inputs):
        return PlannedStage(kind, kind, {}, inputs, closing=kind == "verdict")

    plan = [
        planned("fine_tune"),
        planned("export", weights=Edge("fine_tune", "weights", True)),
        planned("verdict"),
    ]
    with db.write() as connection:
        run_id = runs.create(connection, study=study, protocol={}, protocol_hash="", remeasure=False)
        ids = plans.extend(connection, run_id, plan)
        stages.promote(connection, run_id)
    return run_id, *ids


def claim(db, stage_id, key):
    with db.write() as connection:
        return attempts.claim(connection, stage_id, Work(key, {}))


def put(db, folder, content):
    (folder / "upload").write_bytes(content)
    return Store(db).put(folder / "upload")


def publish(db, attempt_id, sha256, rows=None):
    attempts.publish(Store(db), attempt_id, {"weights": sha256}, rows or {}, {}, None)


def found(db, key):
    with db.read() as connection:
        return attempts.find_result(connection, key, None)
