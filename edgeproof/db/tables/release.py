"""The files that were promoted to production, and the alerts that were sent."""

from sqlalchemy import JSON, Boolean, Column, DateTime, Double, ForeignKey, Integer, Table, Text

from edgeproof.db.tables.core import metadata

# Rows are only added. A rollback is a new release of an earlier file.
release = Table(
    "ep_release",
    metadata,
    Column("study", Text, primary_key=True),
    Column("target", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),  # from 1; the highest is in production
    Column("run_id", ForeignKey("ep_run.run_id"), nullable=False),
    Column("candidate", Text, nullable=False),
    Column("seed", Integer, nullable=False),
    Column("runtime", Text, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("top1", Double, nullable=False),
    Column("n_classes", Integer, nullable=False),
    Column("recommended", Boolean, nullable=False),
    Column("promoted_at", DateTime, nullable=False),
    Column("file", JSON, nullable=False),  # a `ModelFile`
)

# What some release needs. `gc` never frees these.
released_blob = Table(
    "ep_released_blob",
    metadata,
    Column("sha256", ForeignKey("ep_blob.sha256"), primary_key=True),
)

# A row is written before its message is sent, so that two processes never send the same news.
alert = Table(
    "ep_alert",
    metadata,
    Column("news", Text, primary_key=True),  # equal for news that should be told only once
    Column("run_id", ForeignKey("ep_run.run_id"), nullable=False, index=True),
    Column("kind", Text, nullable=False),  # verdict_changed, beats_production, drift, failed
    Column("headline", Text, nullable=False),
    Column("sent_at", DateTime, nullable=False),
    Column("delivered", Boolean, nullable=False),
)
