"""A run and its stages, as plain values."""

import json
from typing import Any

from sqlalchemy import text

from edgeproof.db import workers
from edgeproof.db.connect import Database
from edgeproof.db.rows import RunRow

_STAGES = text("SELECT * FROM stages WHERE run_id = :run_id ORDER BY stage_id")


def run_status(db: Database, run: RunRow) -> dict[str, Any]:
    with db.read() as connection:
        stages = [dict(row) for row in connection.execute(_STAGES, {"run_id": run.run_id}).mappings()]
        unserved = workers.unserved(connection, run.run_id)
    for stage in stages:  # SQLite has neither booleans nor a JSON type
        stage["reused"] = bool(stage["reused"])
        if isinstance(stage["libraries"], str):
            stage["libraries"] = json.loads(stage["libraries"])
    fields = ("run_id", "study", "state", "protocol_hash", "started_at", "finished_at")
    return {field: getattr(run, field) for field in fields} | {
        "pools_without_worker": unserved,
        "stages": stages,
    }
