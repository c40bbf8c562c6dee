"""Reading a run's verdict back, and the plain study that reproduces a search's winner."""

from typing import NamedTuple

from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.errors import InputError
from edgeproof.queries.explanations import with_explanations
from edgeproof.queries.stored import load_json
from edgeproof.report import older_verdicts
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.writer import winner_study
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


class Winner(NamedTuple):
    label: str
    study: str  # YAML


def load_winner(db: Database, run_id: int) -> Winner | None:
    """Where nothing qualifies, it is the most accurate finalist. None for a run that is no search."""
    protocol = ResolvedStudy.model_validate(runs.read(db, run_id).protocol)
    verdict = load_verdict(db, run_id) if protocol.search else None
    if verdict is None or not verdict.targets[0].candidates:
        return None
    best = verdict.targets[0].recommended or verdict.targets[0].candidates[0]
    return Winner(best.label, winner_study(protocol, best.model, best.config, best.precision))
