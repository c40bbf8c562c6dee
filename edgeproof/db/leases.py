"""Leases: an attempt may write only while it holds one, and keeps it by renewing it in time."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, select, update

from edgeproof.db import stages
from edgeproof.db.connect import Database, now
from edgeproof.db.tables.core import attempt
from edgeproof.errors import EdgeproofError
from edgeproof.system import settings
from edgeproof.system.processes import is_dead


class LeaseLostError(EdgeproofError):
    def __init__(self) -> None:
        super().__init__("This attempt was cancelled or given up for dead, so it publishes nothing.")


def deadline(connection: Connection) -> datetime:
    return now(connection) + timedelta(seconds=settings.lease_seconds())


def held(connection: Connection, attempt_id: int) -> Row[Any]:
    """The attempt, if it may still write. A lease that has run out is good until `expire` takes it away."""
    found = connection.execute(select(attempt).where(attempt.c.attempt_id == attempt_id)).one()
    if found.state != "running":
        raise LeaseLostError
    return found


def renew(db: Database, attempt_id: int, progress: str | None) -> None:
    with db.write() as connection:
        _change(connection, held(connection, attempt_id), lease_until=deadline(connection), progress=progress)


def restart_clock(db: Database, attempt_id: int) -> None:
    """The attempt's work begins now, so that its `seconds` leave out a wait for the machine."""
    with db.write() as connection:
        _change(connection, held(connection, attempt_id), started_at=now(connection))


def close(connection: Connection, running: Row[Any], state: str, **values: Any) -> None:
    seconds = (now(connection) - running.started_at).total_seconds()
    _change(connection, running, state=state, seconds=seconds, progress=None, **values)


def expire(connection: Connection) -> None:
    """Give up silent attempts, of every run, and offer their stages again."""
    moment = now(connection)
    # Nobody could renew while the server was down, so after a restart everyone gets one more lease.
    is_fair = _uptime(connection) > timedelta(seconds=settings.lease_seconds())
    for running in connection.execute(select(attempt).where(attempt.c.state == "running")).all():
        if (is_fair and running.lease_until < moment) or is_dead(running.process):
            error = f"Its process on {running.host} died or lost the database."
            close(connection, running, "lost", error=error)
            stages.offer_again(
                connection, running.stage_id, f"{error} Check that machine's memory and power."
            )


def _change(connection: Connection, running: Row[Any], **values: Any) -> None:
    connection.execute(update(attempt).where(attempt.c.attempt_id == running.attempt_id).values(values))


def _uptime(connection: Connection) -> timedelta:
    if connection.dialect.name == "sqlite":
        return timedelta.max
    uptime: timedelta = connection.exec_driver_sql("SELECT now() - pg_postmaster_start_time()").scalar_one()
    return uptime
