"""What a shipped file made of field photographs."""

from sqlalchemy import Boolean, Column, Double, Integer, Text

from edgeproof.db.tables.core import columns, result_table

field_score = result_table(
    "ep_field_score",
    *columns(Text, "study", "photographs", "sha256", "runtime", "headline", nullable=False),
    Column("device", Text),
    Column("release", Integer),
    *columns(Integer, "file_run_id", "n_images", "n_labelled", nullable=False),
    *columns(Double, "top1", "top1_low", "top1_high"),
    Column("test_top1", Double, nullable=False),
    *columns(Boolean, "clearly_worse", "drifted", nullable=False),
    Column("drift_ruled_out", Boolean),
    *columns(Double, "missed", "false_rejects", "answered"),
)

field_part = result_table(
    "ep_field_part",
    Column("position", Integer, primary_key=True),
    *columns(Text, "part", "value", nullable=False),
    Column("n_images", Integer, nullable=False),
    Column("top1", Double, nullable=False),
    *columns(Double, "test_top1", "change_low", "change_high"),
    Column("clearly_worse", Boolean, nullable=False),
)

field_measure = result_table(
    "ep_field_measure",
    Column("position", Integer, primary_key=True),
    *columns(Text, "kind", "measure", nullable=False),
    Column("class_name", Text),
    Column("field", Double, nullable=False),
    *columns(Double, "field_low", "field_high", "test", "change", "change_low", "change_high"),
    Column("flagged", Boolean, nullable=False),
)

field_prediction = result_table(
    "ep_field_prediction",
    Column("path", Text, primary_key=True),
    Column("label", Text),
    Column("predicted", Text, nullable=False),
    Column("confidence", Double, nullable=False),
    Column("decision", Text),
    Column("defect", Text),
)
