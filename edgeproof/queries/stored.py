"""What a run's stages stored as JSON."""

import json
from typing import Any

from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.db.store import Store


def load_json(db: Database, run_id: int, kind: str, name: str) -> Any:
    """The output `name` of the run's stage of that kind. None unless it has one that has finished."""
    sha256 = runs.artifact(db, run_id, kind, name)
    return json.loads(Store(db).fetch(sha256).read_bytes()) if sha256 else None


def load_thumbnails(db: Database, run_id: int) -> dict[str, str]:
    """The base64 JPEG files for the run's page, whichever kind of run it is."""
    outputs = ("verdict", "thumbnails"), ("field_report", "thumbnails"), ("explanation", "pictures")
    return next((found for output in outputs if (found := load_json(db, run_id, *output))), {})
