"""Reads what a run's search tried."""

from sqlalchemy import select

from edgeproof.db import plans
from edgeproof.db.connect import Database
from edgeproof.db.tables.plan import round_
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.verdict.schema import SearchRecord, Tried


def load_search(db: Database, run_id: int, protocol: ResolvedStudy) -> SearchRecord | None:
    if protocol.search is None:
        return None
    target = protocol.targets[0].name
    with db.read() as connection:
        planned = plans.candidates(connection, run_id)
        last = connection.execute(
            select(round_).where(round_.c.run_id == run_id).order_by(round_.c.round.desc()).limit(1)
        ).one()
    tried = [
        Tried(**vars(entry), name="/".join(entry.key), finalist=not entry.reason)
        for entry in planned
        # A baseline or a user's ONNX file is judged beside the finalists, but the search knows nothing of it.
        if entry.target == target and (entry.reason or entry.p99_ms is not None)
    ]
    if not tried:  # the audit failed, so the search never began
        return None
    return SearchRecord(
        target=target,
        minutes=protocol.search.minutes,
        ran_out=bool(last.ran_out),
        account=last.summary,
        tried=tried,
    )
