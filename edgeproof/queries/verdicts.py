"""Reading a run's verdict back."""

import json

from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.db.store import Store
from edgeproof.errors import InputError
from edgeproof.queries.explanations import with_explanations
from edgeproof.report import older_verdicts
from edgeproof.verdict.schema import FORMAT, Verdict


def load_verdict(db: Database, run_id: int) -> Verdict | None:
    """None until the run's verdict stage has finished."""
    sha256 = runs.artifact(db, run_id, "verdict", "verdict")
    if sha256 is None:
        return None
    stored = json.loads(Store(db).fetch(sha256).read_bytes())
    if stored["format"] > FORMAT:
        raise InputError(
            f"Run {run_id}'s verdict is from edgeproof {stored['edgeproof_version']}. Upgrade to read it."
        )
    return with_explanations(db, older_verdicts.read(stored))


def require_verdict(db: Database, run_id: int) -> Verdict:
    verdict = load_verdict(db, run_id)
    if verdict is None and (protocol := runs.read(db, run_id).protocol).get("scores_the_field"):
        does = "explains a file" if protocol.get("explained") else "scores field photographs"
        raise InputError(f"Run {run_id} {does}, and gives no verdict. Name a run of the study.")
    if verdict is None:
        raise InputError(
            f"Run {run_id} has no verdict yet. `edgeproof status {run_id}` shows where it stands."
        )
    return verdict


def load_thumbnails(db: Database, run_id: int) -> dict[str, str]:
    sha256 = runs.artifact(db, run_id, "verdict", "thumbnails")
    return json.loads(Store(db).fetch(sha256).read_bytes()) if sha256 else {}
