"""Requirements for single classes, decision rules, and production as one more candidate."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, Integer, Text

from edgeproof.db.tables.core import columns, result_key

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    with op.batch_alter_table("ep_requirement") as table:
        table.add_column(Column("class_name", Text, nullable=False, server_default=""))
        table.add_column(Column("n_parts", Integer))
        table.drop_constraint("pk_ep_requirement", type_="primary")
        table.create_primary_key("pk_ep_requirement", ["result_id", "candidate", "requirement", "class_name"])
    for name in ("reject_from", "val_missed", "val_false_rejects", "missed", "false_rejects"):
        op.add_column("ep_threshold", Column(name, Double))
    op.create_table(
        "ep_verdict_figure",
        result_key(),
        Column("position", Integer, primary_key=True),
        *columns(Text, "target", "section", "candidate", "figure", nullable=False),
        *columns(Text, "item", "other"),
        Column("value", Double, nullable=False),
        *columns(Double, "low", "high"),
    )
    op.create_table(
        "ep_field_measure",
        result_key(),
        Column("position", Integer, primary_key=True),
        *columns(Text, "kind", "measure", nullable=False),
        Column("class_name", Text),
        Column("field", Double, nullable=False),
        *columns(Double, "field_low", "field_high", "test", "change", "change_low", "change_high"),
        Column("flagged", Boolean, nullable=False),
    )
    for name in ("decision", "defect"):
        op.add_column("ep_field_prediction", Column(name, Text))
    op.add_column("ep_field_score", Column("drift_ruled_out", Boolean))
    for name in ("missed", "false_rejects", "answered"):
        op.add_column("ep_field_score", Column(name, Double))
    op.create_table(
        "ep_explanation",
        result_key(),
        *columns(Text, "study", "candidate", "sha256", "runtime", "method", nullable=False),
        *columns(Integer, "file_run_id", "n_images", "n_stressed", nullable=False),
        *columns(Double, "hottest_drop", "random_drop", nullable=False),
        Column("maps_are_true", Boolean, nullable=False),
        *columns(Text, "device", "photographs"),
        *columns(Double, "pointing", "pointing_by_chance"),
        *columns(Integer, "n_right", "n_survived"),
        Column("ignores_marks", Boolean),
    )
    op.create_table(
        "ep_condition",
        result_key(),
        *columns(Text, "precision", "name", primary_key=True),
        Column("level", Double, primary_key=True),
        Column("same_answers", Double, nullable=False),
        Column("holds", Boolean, nullable=False),
        *columns(Double, "top1", "missed", "false_rejects"),
    )
    op.drop_column("ep_stage", "dispatches")  # a stage now keeps one flow run, however often it is sent
