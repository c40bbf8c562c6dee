"""The rows of the core tables, as typed values. `tables/core.py` says what each column means."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import Connection, Executable

T = TypeVar("T")


@dataclass(frozen=True)
class RunRow:
    run_id: int
    study: str
    protocol: dict[str, Any]
    protocol_hash: str
    state: str
    remeasure: bool
    git_commit: str | None
    edgeproof_version: str
    started_at: datetime
    finished_at: datetime | None
    flow_run_id: str | None
    driver: str | None
    driver_seen_at: datetime | None


@dataclass(frozen=True)
class StageRow:
    stage_id: int
    run_id: int
    kind: str
    name: str
    model: str | None
    weights: str | None
    config: str | None
    seed: int | None
    target: str | None
    runtime: str | None
    precision: str | None
    split: str | None
    pool: str | None
    ssh: str | None
    params: Any
    closing: bool
    state: str
    changed_at: datetime
    result_id: int | None
    reused: bool
    error: str | None
    retry_helps: bool | None
    losses: int
    flow_run_id: str | None


@dataclass(frozen=True)
class AttemptRow:
    attempt_id: int
    stage_id: int
    key: str
    state: str
    lease_until: datetime
    host: str
    process: str
    device: str | None
    device_id: str | None
    libraries: dict[str, str]
    edgeproof_version: str
    started_at: datetime
    seconds: float | None
    progress: str | None
    error: str | None
    log: str | None


@dataclass(frozen=True)
class BlobRow:
    sha256: str
    n_bytes: int
    state: str
    url: str | None
    touched_at: datetime


@dataclass(frozen=True)
class WorkerRow:
    process: str
    pool: str
    host: str
    facts: dict[str, Any]
    seen_at: datetime


def every(shape: type[T], connection: Connection, query: Executable) -> list[T]:
    return [shape(**row) for row in connection.execute(query).mappings()]


def first(shape: type[T], connection: Connection, query: Executable) -> T | None:
    return next(iter(every(shape, connection, query)), None)


def one(shape: type[T], connection: Connection, query: Executable) -> T:
    return shape(**connection.execute(query).mappings().one())
