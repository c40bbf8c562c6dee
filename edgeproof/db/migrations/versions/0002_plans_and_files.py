"""The plan as rows, and what verdicts about files add."""

from itertools import product

import sqlalchemy as sa
from alembic import op
from sqlalchemy import JSON, Boolean, Column, DateTime, Double, ForeignKey, Integer, Text

from edgeproof.db.tables.core import columns, result_key

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "ep_alert",
        Column("news", Text, primary_key=True),
        Column("run_id", Integer, ForeignKey("ep_run.run_id"), nullable=False, index=True),
        *columns(Text, "kind", "headline", nullable=False),
        Column("sent_at", DateTime, nullable=False),
        Column("delivered", Boolean, nullable=False),
    )
    op.create_table(
        "ep_planned_candidate",
        Column("run_id", Integer, ForeignKey("ep_run.run_id"), primary_key=True),
        *columns(Text, "model", "config", "target", "precision", primary_key=True),
        Column("position", Integer, nullable=False),
        Column("seeds", JSON, nullable=False),
        Column("round", Integer, nullable=False),
        Column("dropped_in_round", Integer),
        Column("reason", Text),
        *columns(Double, "val_top1", "p99_ms"),
    )
    op.create_table(
        "ep_release",
        *columns(Text, "study", "target", primary_key=True),
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("run_id", Integer, ForeignKey("ep_run.run_id"), nullable=False),
        Column("candidate", Text, nullable=False),
        Column("seed", Integer, nullable=False),
        *columns(Text, "runtime", "sha256", nullable=False),
        Column("top1", Double, nullable=False),
        Column("n_classes", Integer, nullable=False),
        Column("recommended", Boolean, nullable=False),
        Column("promoted_at", DateTime, nullable=False),
        Column("file", JSON, nullable=False),
    )
    op.create_table(
        "ep_released_blob", Column("sha256", Text, ForeignKey("ep_blob.sha256"), primary_key=True)
    )
    op.create_table(
        "ep_round",
        Column("run_id", Integer, ForeignKey("ep_run.run_id"), primary_key=True),
        Column("round", Integer, primary_key=True),
        *columns(Text, "policy", "summary", nullable=False),
        *columns(JSON, "saw", "added", nullable=False),
        Column("decided_at", DateTime, nullable=False),
        Column("ran_out", Boolean),
    )
    op.create_table(
        "ep_field_part",
        result_key(),
        Column("position", Integer, primary_key=True),
        *columns(Text, "part", "value", nullable=False),
        Column("n_images", Integer, nullable=False),
        Column("top1", Double, nullable=False),
        *columns(Double, "test_top1", "change_low", "change_high"),
        Column("clearly_worse", Boolean, nullable=False),
    )
    op.create_table(
        "ep_field_prediction",
        result_key(),
        Column("path", Text, primary_key=True),
        Column("label", Text),
        Column("predicted", Text, nullable=False),
        Column("confidence", Double, nullable=False),
    )
    op.create_table(
        "ep_field_score",
        result_key(),
        *columns(Text, "study", "photographs", "sha256", "runtime", "headline", nullable=False),
        Column("device", Text),
        Column("release", Integer),
        *columns(Integer, "file_run_id", "n_images", "n_labelled", nullable=False),
        *columns(Double, "top1", "top1_low", "top1_high"),
        Column("test_top1", Double, nullable=False),
        *columns(Boolean, "clearly_worse", "drifted", nullable=False),
    )
    op.create_table(
        "ep_image",
        result_key(),
        *columns(Text, "split", "path", primary_key=True),
        *columns(Text, "sha256", "label", nullable=False),
        Column("group", Text),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "ep_image_list",
        result_key(),
        Column("split", Text, primary_key=True),
        Column("digest", Text, nullable=False, index=True),
        Column("stored_with", Integer, ForeignKey("ep_result.result_id")),
    )
    op.create_table(
        "ep_threshold",
        result_key(),
        Column("candidate", Text, primary_key=True),
        Column("seed", Integer, nullable=False),
        Column("fit", Text, nullable=False),
        Column("score", Text),
        *columns(Double, "temperature", "threshold"),
        *columns(Integer, "val_n_images", "val_n_unknown", "n_images", "n_unknown"),
        *columns(Double, "val_answered", "val_error", "val_unknown_accepted"),
        *columns(Double, "answered", "error", "unknown_accepted"),
        *columns(Integer, "more_validation_images", "more_unknown_images"),
    )
    op.create_table(
        "ep_verdict_class",
        result_key(),
        *columns(Text, "target", "class_name", primary_key=True),
        Column("candidate", Text, nullable=False),
        Column("support", Integer, nullable=False),
        *columns(Double, "class_recall", "recall_low", "recall_high", nullable=False),
        Column("class_precision", Double),
    )
    for table, kind, names in (
        ("ep_candidate", Integer, ["seed_to_ship"]),
        ("ep_candidate", Double, ["judged_top1", "judged_top1_low", "judged_top1_high"]),
        ("ep_candidate", Double, ["judged_p99_ms", "judged_size_mb", "preprocess_ms"]),
        ("ep_decision", Integer, ["rule"]),
        ("ep_decision", Text, ["judge", "reason_code", "nearest", "alarms", "next_step", "error"]),
        ("ep_export", Integer, ["image_width", "resize_width"]),
        ("ep_export", Text, ["channels"]),
        ("ep_export", Integer, ["n_outputs"]),
        ("ep_mode_timing", Double, ["enqueue_p50_ms"]),
        ("ep_prediction", Text, ["runner_up"]),
        ("ep_prediction", Double, ["runner_up_confidence"]),
        ("ep_requirement", Double, ["preprocess_ms"]),
        ("ep_requirement", Boolean, ["includes_preprocessing"]),
        ("ep_timing", Double, ["enqueue_p50_ms"]),
    ):
        for name in names:
            op.add_column(table, Column(name, kind))
    op.add_column("ep_stage", Column("ssh", Text))
    op.add_column("ep_stage", Column("closing", Boolean, server_default=sa.false(), nullable=False))
    op.add_column("ep_stage", Column("retry_helps", Boolean))
    _store_the_grids()


def _store_the_grids() -> None:
    """Every earlier run was a grid, planned in one round."""
    connection, tables = op.get_bind(), sa.MetaData()
    run, stage, rounds, candidates = (
        sa.Table(f"ep_{name}", tables, autoload_with=connection)
        for name in ("run", "stage", "round", "planned_candidate")
    )
    connection.execute(sa.update(stage).where(stage.c.kind == "verdict").values(closing=True))
    for run_id, protocol, started_at in connection.execute(
        sa.select(run.c.run_id, run.c.protocol, run.c.started_at)
    ).all():
        first = {"run_id": run_id, "round": 1}
        added = list(connection.scalars(sa.select(stage.c.stage_id).where(stage.c.run_id == run_id)))
        connection.execute(
            sa.insert(rounds).values(
                **first,
                policy="grid",
                summary="Every combination in the study.",
                saw={},
                added=added,
                decided_at=started_at,
            )
        )
        grid = [
            {
                "model": model["name"],
                "config": config["name"],
                "target": target["name"],
                "precision": precision,
            }
            for model, config, target in product(protocol["models"], protocol["configs"], protocol["targets"])
            for precision in target["precisions"]
        ]
        connection.execute(
            sa.insert(candidates),
            [
                first | key | {"position": position, "seeds": protocol["seeds"]}
                for position, key in enumerate(grid)
            ],
        )
