"""Reading a run's verdict back."""

from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.errors import InputError
from edgeproof.queries.explanations import with_explanations
from edgeproof.queries.stored import load_json
from edgeproof.report import older_verdicts
from edgeproof.verdict.schema import FORMAT, Verdict


def load_verdict(db: Database, run_id: int) -> Verdict | None:
    """None until the run's verdict stage has finished."""
    if (stored := load_json(db, run_id, "verdict", "verdict")) is None:
        return None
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
