"""Verifying stored artifacts, and freeing those that no kept run needs."""

import shutil
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, delete, exists, func, select, update

from edgeproof.db import disk
from edgeproof.db.connect import Database
from edgeproof.db.holders import holder
from edgeproof.db.store import LostArtifactError, Store
from edgeproof.db.tables.core import attempt, blob, checkpoint, output, run, stage
from edgeproof.db.tables.release import released_blob
from edgeproof.study.model_file import ModelFile

_SHRINK_STEP_BYTES = 64 << 20
_RELEASED = exists().where(released_blob.c.sha256 == blob.c.sha256)


@dataclass(frozen=True)
class Checked:
    artifacts: int
    n_bytes: int
    damaged: list[str]


def check(store: Store) -> Checked:
    """Read every artifact back. A damaged one is marked, and the next run that needs it computes it again."""
    named = exists().where(output.c.sha256 == blob.c.sha256) | _RELEASED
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


def unneeded(
    store: Store, keep: int | None, history: Collection[str], abandoned: Collection[str] = ()
) -> Sequence[Row[Any]]:
    """`history` names the kinds of stage whose files stay for every run, even of an `abandoned` study."""
    with store.db.read() as connection:
        query = select(blob).where(_is_unneeded(keep, history, abandoned), _is_not_being_scored(connection))
        return connection.execute(query).all()


def free(
    store: Store, keep: int | None, history: Collection[str], abandoned: Collection[str] = ()
) -> Iterator[Row[Any]]:
    """Each blob is judged again under the writers' lock, because a study may have reused it meanwhile."""
    is_unneeded = _is_unneeded(keep, history, abandoned)
    for candidate in unneeded(store, keep, history, abandoned):
        this = blob.c.sha256 == candidate.sha256
        with store.db.write() as connection:
            query = select(blob).where(this, is_unneeded, _is_not_being_scored(connection))
            found = connection.execute(query).first()
            if found is None:
                continue
            connection.execute(delete(checkpoint).where(checkpoint.c.sha256 == found.sha256))
            connection.execute(update(blob).where(this).values(state="freed"))
            holder(store.db, found.sha256, found.url).delete(connection)
        store.cache.discard(found.sha256)
        if store.db.file and disk.is_nearly_full(store.db.file.parent):
            _shrink(store.db)  # or the deletions themselves would use up what is left
        yield found
    _shrink(store.db)


def _is_unneeded(
    keep: int | None, history: Collection[str], abandoned: Collection[str]
) -> ColumnElement[bool]:
    kept = stage.c.run_id.in_(
        _kept_runs(keep).where(run.c.study.not_in(abandoned) | (run.c.state == "running"))
    )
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
    # An attempt uploads its files before it publishes them, so any blob touched since it began may be one.
    maybe_in_flight = exists().where(is_running, running.c.started_at <= blob.c.touched_at)
    return (blob.c.state != "freed") & ~by_a_stage & ~_RELEASED & ~to_resume & ~maybe_in_flight


def _is_not_being_scored(connection: Connection) -> ColumnElement[bool]:
    """`score` may be given a file that was never promoted. Only its run's protocol names that file."""
    protocols = connection.scalars(select(run.c.protocol).where(run.c.state == "running"))
    files = (file for protocol in protocols for file in protocol.get("production", {}).values())
    return blob.c.sha256.not_in(
        {sha256 for file in files for sha256 in ModelFile.model_validate(file).artifacts}
    )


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


def _shrink(db: Database) -> None:
    """SQLite gives its free pages back to the disk. PostgreSQL keeps them for new artifacts."""
    with db.read() as connection:
        if not db.file:
            connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql("VACUUM ep_chunk")
            return
        sqlite: Any = connection.connection.driver_connection
        (page_bytes,) = sqlite.execute("PRAGMA page_size").fetchone()
        (left,) = sqlite.execute("PRAGMA freelist_count").fetchone()
        while True:
            # Each page that moves is first written to the log, so a step must fit in the space that is free.
            room = shutil.disk_usage(db.file.parent).free
            pages = max(16, min(room // 2, _SHRINK_STEP_BYTES) // page_bytes)
            # As a script, since `execute` would stop this pragma after one page.
            sqlite.executescript(f"PRAGMA incremental_vacuum({pages})")
            db.flush()
            if (left := left - pages) <= 0:
                return
