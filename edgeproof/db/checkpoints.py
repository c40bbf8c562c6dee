"""The last epoch of an unfinished training, kept under its stage's key so that any successor can resume."""

from pathlib import Path

from sqlalchemy import Connection, delete, exists, insert, select, update

from edgeproof.db import leases, stages
from edgeproof.db.holders import holder
from edgeproof.db.store import LostArtifactError, Store
from edgeproof.db.tables.core import attempt, blob, checkpoint, output


def save(store: Store, attempt_id: int, path: Path) -> None:
    sha256 = store.put(path)
    with store.db.write() as connection:
        running = leases.held(connection, attempt_id)
        key = running.key
        stages.change(connection, running.stage_id, losses=0)  # it has made progress
        drop(connection, store, key, but=sha256)
        connection.execute(insert(checkpoint).values(key=key, attempt_id=attempt_id, sha256=sha256))


def fetch(store: Store, attempt_id: int) -> Path | None:
    key = select(attempt.c.key).where(attempt.c.attempt_id == attempt_id).scalar_subquery()
    with store.db.read() as connection:
        sha256 = connection.scalar(select(checkpoint.c.sha256).where(checkpoint.c.key == key))
    try:
        return store.fetch(sha256) if sha256 else None
    except LostArtifactError:
        return None  # training from the start gives the same weights


def drop(connection: Connection, store: Store, key: str, but: str | None = None) -> None:
    """Forget the key's checkpoint and free its bytes, which are several times the model's."""
    old = connection.execute(select(blob).join(checkpoint).where(checkpoint.c.key == key)).one_or_none()
    if old is None:
        return
    connection.execute(delete(checkpoint).where(checkpoint.c.key == key))
    named = exists().where(checkpoint.c.sha256 == old.sha256) | exists().where(output.c.sha256 == old.sha256)
    if old.sha256 != but and not connection.scalar(select(named)):
        holder(store.db, old.sha256, old.url).delete(connection)
        connection.execute(update(blob).where(blob.c.sha256 == old.sha256).values(state="freed"))
        store.cache.discard(old.sha256)
