"""A run and a stage, as typed values. `tables/core.py` says what each column means."""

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


def every(shape: type[T], connection: Connection, query: Executable) -> list[T]:
    return [shape(**row) for row in connection.execute(query).mappings()]


def first(shape: type[T], connection: Connection, query: Executable) -> T | None:
    return next(iter(every(shape, connection, query)), None)
