"""A run and a stage, as typed values. `tables/core.py` says what each column means."""

from dataclasses import KW_ONLY, dataclass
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
class StageDefinition:
    """The columns of a stage that are fixed when it is planned."""

    kind: str
    name: str  # no two stages of a run have the same
    params: Any
    _: KW_ONLY
    closing: bool = False
    model: str | None = None
    weights: str | None = None
    config: str | None = None
    seed: int | None = None
    target: str | None = None
    runtime: str | None = None
    precision: str | None = None
    split: str | None = None
    pool: str | None = None
    ssh: str | None = None


@dataclass(frozen=True)
class StageRow(StageDefinition):
    stage_id: int
    run_id: int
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
