"""The register of workers, from which keys are resolved without waking one."""

import socket
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from edgeproof.db import stages
from edgeproof.db.connect import now
from edgeproof.db.tables.core import worker
from edgeproof.system import settings
from edgeproof.system.processes import is_dead, this_process


def register(connection: Connection, pool: str, facts: Mapping[str, Any]) -> None:
    """A worker repeats this to stay listed."""
    leave(connection, pool)
    moment = now(connection)
    connection.execute(delete(worker).where(worker.c.seen_at < moment - timedelta(days=30)))
    values = {"process": this_process(), "pool": pool, "host": socket.gethostname(), "facts": facts}
    connection.execute(insert(worker).values(**values, seen_at=moment))


def leave(connection: Connection, pool: str) -> None:
    connection.execute(delete(worker).where(worker.c.process == this_process(), worker.c.pool == pool))


def live(connection: Connection, pool: str) -> list[dict[str, Any]]:
    """The facts that each live worker of the pool has registered."""
    recent = worker.c.seen_at >= now(connection) - timedelta(seconds=settings.lease_seconds())
    query = select(worker).where(worker.c.pool == pool, recent).order_by(worker.c.process)
    return [row.facts for row in connection.execute(query) if not is_dead(row.process)]


def unserved(connection: Connection, run_id: int) -> list[str]:
    """The pools that the run needs, now or later, and that have no worker."""
    return [pool for pool in stages.wanted_pools(connection, run_id) if not live(connection, pool)]
