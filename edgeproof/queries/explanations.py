"""Reading back what `explain` found."""

from typing import Any

from sqlalchemy import ColumnElement, select

from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.db.tables.core import stage
from edgeproof.db.tables.explanation import explanation
from edgeproof.explain.schema import Explanation
from edgeproof.queries.stored import load_json
from edgeproof.report import explanation as wording
from edgeproof.verdict.schema import Alarm, Verdict


def load_explanation(db: Database, run_id: int) -> Explanation | None:
    """None for any other kind of run, and until the last stage has finished."""
    stored = load_json(db, run_id, "explanation", "explanation")
    return Explanation.model_validate(stored) if stored else None


def explanation_of(db: Database, sha256: str | None, file_run_id: int) -> Explanation | None:
    """The latest for that run's file, preferably on validation images. Other runs may set other limits."""
    own = explanation.c
    return _latest(
        db, (own.sha256 == sha256) & (own.file_run_id == file_run_id), own.photographs.is_not(None)
    )


def with_explanations(db: Database, verdict: Verdict) -> Verdict:
    """A verdict is stored before its file can be explained, so the findings join it when it is read."""
    for target in verdict.targets:
        if not (own := target.subject):
            continue
        place = dict(zip(("model", "config", "target", "precision"), own.name.split("/"), strict=True))
        sha256 = runs.artifact(db, verdict.run_id, "build", "payload", seed=own.seed_to_ship, **place)
        # Ignoring the marks is a fact about the file, in any run. The test on the most defects decides.
        with_masks = (explanation.c.sha256 == sha256) & explanation.c.n_right.is_not(None)
        if found := _latest(db, with_masks, explanation.c.n_right.desc()):
            target.decision.alarms[:0] = [Alarm(code="ignores_marks", text=text) for text in found.warnings]
        if found := explanation_of(db, sha256, verdict.run_id):
            target.explained = wording.summary(found)
    return verdict


def _latest(db: Database, where: ColumnElement[bool], order: ColumnElement[Any]) -> Explanation | None:
    query = select(stage.c.run_id).join(explanation, explanation.c.result_id == stage.c.result_id)
    with db.read() as connection:
        run_id = connection.scalar(query.where(where).order_by(order, stage.c.run_id.desc()).limit(1))
    return load_explanation(db, run_id) if run_id else None
