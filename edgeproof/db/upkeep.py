"""Verifying stored artifacts, and freeing those that no kept run needs."""

from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Select, delete, exists, func, select, update

from edgeproof.db import rows
from edgeproof.db.holders import holder
from edgeproof.db.rows import BlobRow
from edgeproof.db.store import LostArtifactError, Store
from edgeproof.db.tables.core import attempt, blob, checkpoint, output, run, stage


@dataclass(frozen=True)
class Checked:
    artifacts: int
    n_bytes: int
    damaged: list[str]


def check(store: Store) -> Checked:
    """Read every artifact back. A damaged one is marked, and the next run that needs it computes it again."""
    named = exists().where(output.c.sha256 == blob.c.sha256)
    with store.db.read() as connection:
        stored = connection.execute(select(blob).where(blob.c.state.in_(("stored", "damaged")), named)).all()
    for found in stored:
        try:
            deque(store.stream(found.sha256), maxlen=0)
        except LostArtifactError:
            continue  # marked by now, unless `gc` has just freed it
    with store.db.read() as connection:
        damaged = connection.scalars(select(blob.c.sha256).where(blob.c.state == "damaged", named)).all()
    return Checked(len(stored), sum(found.n_bytes for found in stored), sorted(damaged))


def unneeded(store: Store, keep: int | None, history: Collection[str]) -> list[BlobRow]:
    """`history` names the kinds of stage whose files stay for every run."""
    with store.db.read() as connection:
        return rows.every(BlobRow, connection, select(blob).where(_is_unneeded(keep, history)))


def free(store: Store, keep: int | None, history: Collection[str]) -> Iterator[BlobRow]:
    """Each blob is judged again under the writers' lock, because a study may have reused it meanwhile."""
    for candidate in unneeded(store, keep, history):
        this = blob.c.sha256 == candidate.sha256
        with store.db.write() as connection:
            found = rows.first(BlobRow, connection, select(blob).where(this, _is_unneeded(keep, history)))
            if found is None:
                continue
            connection.execute(delete(checkpoint).where(checkpoint.c.sha256 == found.sha256))
            connection.execute(update(blob).where(this).values(state="freed"))
            holder(store.db, found.sha256, found.url).delete(connection)
        store.cache.discard(found.sha256)
        yield found
    _shrink(store)


def _is_unneeded(keep: int | None, history: Collection[str]) -> ColumnElement[bool]:
    kept = stage.c.run_id.in_(_kept_runs(keep))
    running = attempt.alias("running")
    is_running = running.c.state == "running"
    by_a_stage = exists().where(
        output.c.sha256 == blob.c.sha256,
        stage.c.result_id == output.c.result_id,
        kept | stage.c.kind.in_(history),
    )
    to_resume = exists().where(
        checkpoint.c.sha256 == blob.c.sha256,
        attempt.c.attempt_id == checkpoint.c.attempt_id,
        stage.c.stage_id == attempt.c.stage_id,
        kept | checkpoint.c.key.in_(select(running.c.key).where(is_running)),
    )
    # An attempt uploads before it publishes, so whatever was touched since one began may be its own.
    maybe_in_flight = exists().where(is_running, running.c.started_at <= blob.c.touched_at)
    return (blob.c.state != "freed") & ~by_a_stage & ~to_resume & ~maybe_in_flight


def _kept_runs(keep: int | None) -> Select[Any]:
    """Each study's newest runs, its newest complete run, and whatever is running."""
    if keep is None:
        return select(run.c.run_id)
    newer = run.alias("newer")
    newer_runs = select(func.count()).where(newer.c.study == run.c.study, newer.c.run_id > run.c.run_id)
    last_done = (run.c.state == "done") & (newer_runs.where(newer.c.state == "done").scalar_subquery() == 0)
    return select(run.c.run_id).where(
        (run.c.state == "running") | (newer_runs.scalar_subquery() < keep) | last_done
    )


def _shrink(store: Store) -> None:
    with store.db.read() as connection:
        if store.db.is_sqlite:
            # As a script, since `execute` would stop this pragma after one page.
            sqlite: Any = connection.connection.driver_connection
            sqlite.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")
        else:
            connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql("VACUUM ep_chunk")
