"""Runs, their stages, the attempts at them, and the results and artifacts that attempts publish.

Times are UTC, on the database's clock.
"""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    text,
)
from sqlalchemy.types import TypeEngine

# SQLite can only alter a constraint that has a name.
metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "pk": "pk_%(table_name)s",
    }
)

run = Table(
    "ep_run",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("study", Text, nullable=False, index=True),
    Column("protocol", JSON, nullable=False),
    Column("protocol_hash", Text, nullable=False),
    Column("state", Text, nullable=False),  # running, done, failed, cancelled, interrupted
    Column("remeasure", Boolean, nullable=False),
    Column("git_commit", Text),
    Column("edgeproof_version", Text, nullable=False),
    Column("started_at", DateTime, nullable=False),
    Column("finished_at", DateTime),
    Column("flow_run_id", Text),
    # The process that runs the stages that have no pool, and when it last gave a sign of life.
    Column("driver", Text),
    Column("driver_seen_at", DateTime),
    sqlite_autoincrement=True,
)

stage = Table(
    "ep_stage",
    metadata,
    Column("stage_id", Integer, primary_key=True),
    Column("run_id", ForeignKey("ep_run.run_id"), nullable=False),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("model", Text),
    Column("weights", Text),
    Column("config", Text),
    Column("seed", Integer),
    Column("target", Text),
    Column("runtime", Text),
    Column("precision", Text),
    Column("split", Text),
    Column("pool", Text),
    Column("ssh", Text),  # the board that does its work, where that is not the machine that runs it
    Column("params", JSON, nullable=False),
    Column("closing", Boolean, nullable=False, server_default=false()),  # the verdict, which runs last
    # waiting, ready, queued (with Prefect), running, done, failed, blocked (by a failure), cancelled,
    # dropped (it failed or was blocked, and the policy went on without it)
    Column("state", Text, nullable=False),
    Column("changed_at", DateTime, nullable=False),
    Column("result_id", ForeignKey("ep_result.result_id"), index=True),
    Column("reused", Boolean, nullable=False, default=False),
    Column("error", Text),
    # False where the error is in the study or its data as this run froze them, so only a new run can help.
    Column("retry_helps", Boolean),
    Column("losses", Integer, nullable=False, default=0),  # attempts given up since a user last asked for it
    Column("flow_run_id", Text),
    Index("ix_ep_stage_run_id_state", "run_id", "state"),
    Index("ix_ep_stage_place", "run_id", "kind", "model", "config", "seed"),
    sqlite_autoincrement=True,
)

stage_input = Table(
    "ep_stage_input",
    metadata,
    Column("stage_id", ForeignKey("ep_stage.stage_id"), primary_key=True),
    Column("role", Text, primary_key=True),
    Column("source_id", ForeignKey("ep_stage.stage_id"), nullable=False, index=True),
    Column("output", Text, nullable=False),
    Column("keyed", Boolean, nullable=False),
)

_RUNNING = text("state = 'running'")

attempt = Table(
    "ep_attempt",
    metadata,
    Column("attempt_id", Integer, primary_key=True),
    Column("stage_id", Integer, nullable=False, index=True),  # no foreign key: it would close a cycle
    Column("key", Text, nullable=False),
    Column("state", Text, nullable=False),  # running, done, failed, lost, cancelled
    Column("lease_until", DateTime, nullable=False),
    Column("host", Text, nullable=False),
    Column("process", Text, nullable=False),
    Column("device", Text),
    Column("device_id", Text),  # equal on devices that can load each other's engines
    Column("libraries", JSON, nullable=False),
    Column("edgeproof_version", Text, nullable=False),
    Column("started_at", DateTime, nullable=False),
    Column("seconds", Double),
    Column("progress", Text),
    Column("error", Text),
    Column("log", Text),
    # However many workers and studies want the same work, one of them does it.
    Index("uq_ep_attempt_key", "key", unique=True, sqlite_where=_RUNNING, postgresql_where=_RUNNING),
    sqlite_autoincrement=True,
)

result = Table(
    "ep_result",
    metadata,
    Column("result_id", Integer, primary_key=True),
    Column("key", Text, nullable=False, index=True),
    Column("attempt_id", ForeignKey("ep_attempt.attempt_id"), nullable=False, unique=True),
    Column("info", JSON, nullable=False),
    Column("created_at", DateTime, nullable=False),
    sqlite_autoincrement=True,
)

# A result is reusable while each of its outputs has a stored blob. Its rows outlive the bytes.
output = Table(
    "ep_output",
    metadata,
    Column("result_id", ForeignKey("ep_result.result_id"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("sha256", ForeignKey("ep_blob.sha256"), nullable=False, index=True),
)

blob = Table(
    "ep_blob",
    metadata,
    Column("sha256", Text, primary_key=True),
    Column("n_bytes", BigInteger, nullable=False),
    Column("state", Text, nullable=False),  # uploading, stored, damaged, freed
    Column("url", Text),  # in an object store; NULL where the bytes are in ep_chunk
    Column("touched_at", DateTime, nullable=False),
)

chunk = Table(
    "ep_chunk",
    metadata,
    Column("sha256", ForeignKey("ep_blob.sha256"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

checkpoint = Table(
    "ep_checkpoint",
    metadata,
    Column("key", Text, primary_key=True),
    Column("attempt_id", ForeignKey("ep_attempt.attempt_id"), nullable=False),
    Column("sha256", ForeignKey("ep_blob.sha256"), nullable=False),
)

worker = Table(
    "ep_worker",
    metadata,
    Column("process", Text, primary_key=True),
    Column("pool", Text, primary_key=True),
    Column("host", Text, nullable=False),
    Column("facts", JSON, nullable=False),
    Column("seen_at", DateTime, nullable=False),
)


def result_table(name: str, *own: Column[Any], **options: Any) -> Table:
    """A table that a stage fills through `Output.rows`. Its primary key begins with `result_id`."""
    first = Column[int]("result_id", ForeignKey(result.c.result_id), primary_key=True, autoincrement=False)
    return Table(name, metadata, first, *own, **options)


def columns(kind: type[TypeEngine[Any]], *names: str, **options: Any) -> list[Column[Any]]:
    """Several columns that differ only in their names."""
    return [Column(name, kind, **options) for name in names]
