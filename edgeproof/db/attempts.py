"""An attempt at a stage: finding that none is needed, claiming one, and publishing or failing it."""

import socket
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from sqlalchemy import Connection, Table, exists, insert, select

from edgeproof.db import checkpoints, leases, stages
from edgeproof.db.connect import now
from edgeproof.db.store import Store
from edgeproof.db.tables.core import attempt, blob, output, result
from edgeproof.errors import TransientError
from edgeproof.system.processes import this_process
from edgeproof.version import __version__

_ROWS_PER_INSERT = 5000


@dataclass(frozen=True)
class Work:
    """A stage's key on one machine, and the facts of that machine that the attempt records."""

    key: str
    libraries: Mapping[str, str]
    device: str | None = None
    device_id: str | None = None


def find_result(connection: Connection, key: str, since: datetime | None) -> int | None:
    """The key's newest result whose artifacts are all still stored."""
    lost = exists().where(
        output.c.result_id == result.c.result_id, blob.c.sha256 == output.c.sha256, blob.c.state != "stored"
    )
    query = select(result.c.result_id).where(result.c.key == key, ~lost)
    if since:
        query = query.where(result.c.created_at >= since)
    result_id: int | None = connection.scalar(query.order_by(result.c.result_id.desc()).limit(1))
    return result_id


def outputs(connection: Connection, result_id: int) -> dict[str, str]:
    rows = connection.execute(select(output).where(output.c.result_id == result_id))
    return {row.name: row.sha256 for row in rows}


def is_taken(connection: Connection, key: str) -> bool:
    return bool(connection.scalar(select(exists().where(attempt.c.key == key, attempt.c.state == "running"))))


def claim(connection: Connection, stage_id: int, work: Work) -> int:
    stages.move(connection, stage_id, "running")
    values = asdict(work) | {
        "stage_id": stage_id,
        "state": "running",
        "lease_until": leases.deadline(connection),
        "host": socket.gethostname(),
        "process": this_process(),
        "edgeproof_version": __version__,
        "started_at": now(connection),
    }
    return int(connection.execute(insert(attempt).returning(attempt.c.attempt_id), values).scalar_one())


def fail(
    connection: Connection, attempt_id: int, error: str, log: str | None = None, retry_helps: bool = True
) -> None:
    running = leases.held(connection, attempt_id)
    leases.close(connection, running, "failed", error=error, log=log)
    stages.move(connection, running.stage_id, "failed", error=error, retry_helps=retry_helps)


def publish(
    store: Store,
    attempt_id: int,
    hashes: Mapping[str, str],
    rows: Mapping[Table, Iterable[Mapping[str, Any]]],
    info: Mapping[str, Any],
    device: str | None,
) -> None:
    """Make the result, its artifacts and its rows visible together. `hashes` is by output name."""
    with store.db.write() as connection:
        running = leases.held(connection, attempt_id)
        for sha256 in set(hashes.values()):
            if connection.scalar(select(blob.c.state).where(blob.c.sha256 == sha256)) != "stored":
                raise TransientError(f"Artifact {sha256[:12]} was lost before it could be published.")
        values = {"key": running.key, "attempt_id": attempt_id, "info": info, "created_at": now(connection)}
        result_id = connection.execute(insert(result).returning(result.c.result_id), values).scalar_one()
        named = ({"name": name, "sha256": sha256} for name, sha256 in hashes.items())
        for table, table_rows in {output: named, **rows}.items():
            remaining = ({**row, "result_id": result_id} for row in table_rows)
            while batch := list(islice(remaining, _ROWS_PER_INSERT)):
                connection.execute(insert(table), batch)
        checkpoints.drop(connection, store, running.key)
        leases.close(connection, running, "done", device=device or running.device)
        stages.move(connection, running.stage_id, "done", result_id=result_id, reused=False)
