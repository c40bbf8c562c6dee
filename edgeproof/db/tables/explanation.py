"""What `explain` found."""

from sqlalchemy import Boolean, Column, Double, Integer, Table, Text

from edgeproof.db.tables.core import metadata, result_id

explanation = Table(
    "ep_explanation",
    metadata,
    result_id(),
    *(Column(name, Text, nullable=False) for name in ("study", "candidate", "sha256", "runtime", "method")),
    *(Column(name, Text) for name in ("device", "photographs")),
    *(Column(name, Integer, nullable=False) for name in ("file_run_id", "n_images", "n_stressed")),
    *(Column(name, Double, nullable=False) for name in ("hottest_drop", "random_drop")),
    Column("maps_are_true", Boolean, nullable=False),
    *(Column(name, Double) for name in ("pointing", "pointing_by_chance")),
    *(Column(name, Integer) for name in ("n_right", "n_survived")),
    Column("ignores_marks", Boolean),
)

condition = Table(
    "ep_condition",
    metadata,
    result_id(),
    *(Column(name, Text, primary_key=True) for name in ("precision", "name")),
    Column("level", Double, primary_key=True),
    *(Column(name, Double) for name in ("top1", "missed", "false_rejects")),
    Column("same_answers", Double, nullable=False),
    Column("holds", Boolean, nullable=False),
)
