"""What `explain` found."""

from sqlalchemy import Boolean, Column, Double, Integer, Text

from edgeproof.db.tables.core import columns, result_table

explanation = result_table(
    "ep_explanation",
    *columns(Text, "study", "candidate", "sha256", "runtime", "method", nullable=False),
    *columns(Text, "device", "photographs"),
    *columns(Integer, "file_run_id", "n_images", "n_stressed", nullable=False),
    *columns(Double, "hottest_drop", "random_drop", nullable=False),
    Column("maps_are_true", Boolean, nullable=False),
    *columns(Double, "pointing", "pointing_by_chance"),
    *columns(Integer, "n_right", "n_survived"),
    Column("ignores_marks", Boolean),
)

condition = result_table(
    "ep_condition",
    *columns(Text, "precision", "name", primary_key=True),
    Column("level", Double, primary_key=True),
    *columns(Double, "top1", "missed", "false_rejects"),
    Column("same_answers", Double, nullable=False),
    Column("holds", Boolean, nullable=False),
)

figure = result_table(
    "ep_explanation_figure",
    Column("position", Integer, primary_key=True, autoincrement=False),
    *columns(Text, "section", "figure", nullable=False),
    Column("item", Text),
    Column("value", Double, nullable=False),
)
