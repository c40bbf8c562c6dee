"""What a shipped file made of field photographs."""

from sqlalchemy import Boolean, Column, Double, Integer, Table, Text

from edgeproof.db.tables.core import metadata, result_id

field_score = Table(
    "ep_field_score",
    metadata,
    result_id(),
    *(
        Column(name, Text, nullable=False)
        for name in ("study", "photographs", "sha256", "runtime", "headline")
    ),
    Column("device", Text),
    Column("release", Integer),
    *(Column(name, Integer, nullable=False) for name in ("file_run_id", "n_images", "n_labelled")),
    *(Column(name, Double) for name in ("top1", "top1_low", "top1_high")),
    Column("test_top1", Double, nullable=False),
    *(Column(name, Boolean, nullable=False) for name in ("clearly_worse", "drifted")),
    Column("drift_ruled_out", Boolean),
    *(Column(name, Double) for name in ("missed", "false_rejects", "answered")),
)

field_part = Table(
    "ep_field_part",
    metadata,
    result_id(),
    Column("position", Integer, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("part", "value")),
    Column("n_images", Integer, nullable=False),
    Column("top1", Double, nullable=False),
    *(Column(name, Double) for name in ("test_top1", "change_low", "change_high")),
    Column("clearly_worse", Boolean, nullable=False),
)

field_measure = Table(
    "ep_field_measure",
    metadata,
    result_id(),
    Column("position", Integer, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("kind", "measure")),
    Column("class_name", Text),
    Column("field", Double, nullable=False),
    *(
        Column(name, Double)
        for name in ("field_low", "field_high", "test", "change", "change_low", "change_high")
    ),
    Column("flagged", Boolean, nullable=False),
)

field_prediction = Table(
    "ep_field_prediction",
    metadata,
    result_id(),
    Column("path", Text, primary_key=True),
    Column("label", Text),
    Column("predicted", Text, nullable=False),
    Column("confidence", Double, nullable=False),
    Column("decision", Text),
    Column("defect", Text),
)
