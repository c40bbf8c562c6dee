"""A run's plan: each call of its policy, and the candidates that those calls added or dropped."""

from sqlalchemy import JSON, Boolean, Column, DateTime, Double, ForeignKey, Integer, Table, Text

from edgeproof.db.tables.core import columns, metadata

round_ = Table(
    "ep_round",
    metadata,
    Column("run_id", ForeignKey("ep_run.run_id"), primary_key=True),
    Column("round", Integer, primary_key=True),  # from 1
    Column("policy", Text, nullable=False),
    Column("summary", Text, nullable=False),
    Column("saw", JSON, nullable=False),  # the state of each stage that the policy was shown, by stage id
    Column("added", JSON, nullable=False),  # the ids of the new stages
    Column("decided_at", DateTime, nullable=False),
    Column("ran_out", Boolean),  # in a search's closing rounds, whether its budget stopped it
)

planned_candidate = Table(
    "ep_planned_candidate",
    metadata,
    Column("run_id", ForeignKey("ep_run.run_id"), primary_key=True),
    *columns(Text, "model", "config", "target", "precision", primary_key=True),
    Column("position", Integer, nullable=False),
    Column("seeds", JSON, nullable=False),
    Column("round", Integer, nullable=False),
    # Both are NULL while the candidate is in the running.
    Column("dropped_in_round", Integer),
    Column("reason", Text),
    # What a search knew of it.
    Column("val_top1", Double),
    Column("p99_ms", Double),
)
