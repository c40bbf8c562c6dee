"""The plain study that reproduces a search's winner."""

from typing import NamedTuple

from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.queries.verdicts import load_verdict
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.writer import winner_study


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
