"""Reading back what a run that scored field photographs found."""

import json

from sqlalchemy import select

from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.db.store import Store
from edgeproof.db.tables.core import attempt, result
from edgeproof.verdict.field_schema import FieldReport


def load_field_report(db: Database, run_id: int) -> FieldReport | None:
    """None for a study's run, and until the last stage has finished."""
    sha256 = runs.artifact(db, run_id, "field_report", "report")
    return FieldReport.model_validate_json(Store(db).fetch(sha256).read_bytes()) if sha256 else None


def load_field_thumbnails(db: Database, run_id: int) -> dict[str, str]:
    sha256 = runs.artifact(db, run_id, "field_report", "thumbnails")
    return json.loads(Store(db).fetch(sha256).read_bytes()) if sha256 else {}


def device_of(db: Database, result_id: int) -> str | None:
    """The device on which a result was made."""
    query = select(attempt.c.device).join(result, result.c.attempt_id == attempt.c.attempt_id)
    with db.read() as connection:
        device: str | None = connection.scalar(query.where(result.c.result_id == result_id))
    return device
