"""The plan as rows, and what verdicts about files add."""

from itertools import product

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "ep_alert",
        sa.Column("news", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("headline", sa.Text(), nullable=False),
        sa.Column("sent_at", sa.DateTime(), nullable=False),
        sa.Column("delivered", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["ep_run.run_id"], name=op.f("fk_ep_alert_run_id")),
        sa.PrimaryKeyConstraint("news", name=op.f("pk_ep_alert")),
    )
    op.create_index(op.f("ix_ep_alert_run_id"), "ep_alert", ["run_id"], unique=False)
    op.create_table(
        "ep_planned_candidate",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("config", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("precision", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("seeds", sa.JSON(), nullable=False),
        sa.Column("round", sa.Integer(), nullable=False),
        sa.Column("dropped_in_round", sa.Integer(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("val_top1", sa.Double(), nullable=True),
        sa.Column("p99_ms", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["run_id"], ["ep_run.run_id"], name=op.f("fk_ep_planned_candidate_run_id")),
        sa.PrimaryKeyConstraint(
            "run_id", "model", "config", "target", "precision", name=op.f("pk_ep_planned_candidate")
        ),
    )
    op.create_table(
        "ep_release",
        sa.Column("study", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("candidate", sa.Text(), nullable=False),
        sa.Column("seed", sa.Integer(), nullable=False),
        sa.Column("runtime", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("top1", sa.Double(), nullable=False),
        sa.Column("n_classes", sa.Integer(), nullable=False),
        sa.Column("recommended", sa.Boolean(), nullable=False),
        sa.Column("promoted_at", sa.DateTime(), nullable=False),
        sa.Column("file", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["ep_run.run_id"], name=op.f("fk_ep_release_run_id")),
        sa.PrimaryKeyConstraint("study", "target", "number", name=op.f("pk_ep_release")),
    )
    op.create_table(
        "ep_released_blob",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["sha256"], ["ep_blob.sha256"], name=op.f("fk_ep_released_blob_sha256")),
        sa.PrimaryKeyConstraint("sha256", name=op.f("pk_ep_released_blob")),
    )
    op.create_table(
        "ep_round",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("round", sa.Integer(), nullable=False),
        sa.Column("policy", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("saw", sa.JSON(), nullable=False),
        sa.Column("added", sa.JSON(), nullable=False),
        sa.Column("decided_at", sa.DateTime(), nullable=False),
        sa.Column("ran_out", sa.Boolean(), nullable=True),
        sa.ForeignKeyConstraint(["run_id"], ["ep_run.run_id"], name=op.f("fk_ep_round_run_id")),
        sa.PrimaryKeyConstraint("run_id", "round", name=op.f("pk_ep_round")),
    )
    op.create_table(
        "ep_field_part",
        sa.Column("result_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("part", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("n_images", sa.Integer(), nullable=False),
        sa.Column("top1", sa.Double(), nullable=False),
        sa.Column("test_top1", sa.Double(), nullable=True),
        sa.Column("change_low", sa.Double(), nullable=True),
        sa.Column("change_high", sa.Double(), nullable=True),
        sa.Column("clearly_worse", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"], ["ep_result.result_id"], name=op.f("fk_ep_field_part_result_id")
        ),
        sa.PrimaryKeyConstraint("result_id", "position", name=op.f("pk_ep_field_part")),
    )
    op.create_table(
        "ep_field_prediction",
        sa.Column("result_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=True),
        sa.Column("predicted", sa.Text(), nullable=False),
        sa.Column("confidence", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"], ["ep_result.result_id"], name=op.f("fk_ep_field_prediction_result_id")
        ),
        sa.PrimaryKeyConstraint("result_id", "path", name=op.f("pk_ep_field_prediction")),
    )
    op.create_table(
        "ep_field_score",
        sa.Column("result_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("study", sa.Text(), nullable=False),
        sa.Column("photographs", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("runtime", sa.Text(), nullable=False),
        sa.Column("headline", sa.Text(), nullable=False),
        sa.Column("device", sa.Text(), nullable=True),
        sa.Column("release", sa.Integer(), nullable=True),
        sa.Column("file_run_id", sa.Integer(), nullable=False),
        sa.Column("n_images", sa.Integer(), nullable=False),
        sa.Column("n_labelled", sa.Integer(), nullable=False),
        sa.Column("top1", sa.Double(), nullable=True),
        sa.Column("top1_low", sa.Double(), nullable=True),
        sa.Column("top1_high", sa.Double(), nullable=True),
        sa.Column("test_top1", sa.Double(), nullable=False),
        sa.Column("clearly_worse", sa.Boolean(), nullable=False),
        sa.Column("drifted", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"], ["ep_result.result_id"], name=op.f("fk_ep_field_score_result_id")
        ),
        sa.PrimaryKeyConstraint("result_id", name=op.f("pk_ep_field_score")),
    )
    op.create_table(
        "ep_image",
        sa.Column("result_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("split", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("group", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["result_id"], ["ep_result.result_id"], name=op.f("fk_ep_image_result_id")),
        sa.PrimaryKeyConstraint("result_id", "split", "path", name=op.f("pk_ep_image")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "ep_image_list",
        sa.Column("result_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("split", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("stored_with", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["result_id"], ["ep_result.result_id"], name=op.f("fk_ep_image_list_result_id")
        ),
        sa.ForeignKeyConstraint(
            ["stored_with"], ["ep_result.result_id"], name=op.f("fk_ep_image_list_stored_with")
        ),
        sa.PrimaryKeyConstraint("result_id", "split", name=op.f("pk_ep_image_list")),
    )
    op.create_index(op.f("ix_ep_image_list_digest"), "ep_image_list", ["digest"], unique=False)
    op.create_table(
        "ep_threshold",
        sa.Column("result_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("candidate", sa.Text(), nullable=False),
        sa.Column("seed", sa.Integer(), nullable=False),
        sa.Column("fit", sa.Text(), nullable=False),
        sa.Column("score", sa.Text(), nullable=True),
        sa.Column("temperature", sa.Double(), nullable=True),
        sa.Column("threshold", sa.Double(), nullable=True),
        sa.Column("val_n_images", sa.Integer(), nullable=True),
        sa.Column("val_n_unknown", sa.Integer(), nullable=True),
        sa.Column("n_images", sa.Integer(), nullable=True),
        sa.Column("n_unknown", sa.Integer(), nullable=True),
        sa.Column("val_answered", sa.Double(), nullable=True),
        sa.Column("val_error", sa.Double(), nullable=True),
        sa.Column("val_unknown_accepted", sa.Double(), nullable=True),
        sa.Column("answered", sa.Double(), nullable=True),
        sa.Column("error", sa.Double(), nullable=True),
        sa.Column("unknown_accepted", sa.Double(), nullable=True),
        sa.Column("more_validation_images", sa.Integer(), nullable=True),
        sa.Column("more_unknown_images", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["result_id"], ["ep_result.result_id"], name=op.f("fk_ep_threshold_result_id")
        ),
        sa.PrimaryKeyConstraint("result_id", "candidate", name=op.f("pk_ep_threshold")),
    )
    op.create_table(
        "ep_verdict_class",
        sa.Column("result_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("class_name", sa.Text(), nullable=False),
        sa.Column("candidate", sa.Text(), nullable=False),
        sa.Column("support", sa.Integer(), nullable=False),
        sa.Column("class_recall", sa.Double(), nullable=False),
        sa.Column("recall_low", sa.Double(), nullable=False),
        sa.Column("recall_high", sa.Double(), nullable=False),
        sa.Column("class_precision", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(
            ["result_id"], ["ep_result.result_id"], name=op.f("fk_ep_verdict_class_result_id")
        ),
        sa.PrimaryKeyConstraint("result_id", "target", "class_name", name=op.f("pk_ep_verdict_class")),
    )
    op.add_column("ep_candidate", sa.Column("seed_to_ship", sa.Integer(), nullable=True))
    op.add_column("ep_candidate", sa.Column("judged_top1", sa.Double(), nullable=True))
    op.add_column("ep_candidate", sa.Column("judged_top1_low", sa.Double(), nullable=True))
    op.add_column("ep_candidate", sa.Column("judged_top1_high", sa.Double(), nullable=True))
    op.add_column("ep_candidate", sa.Column("judged_p99_ms", sa.Double(), nullable=True))
    op.add_column("ep_candidate", sa.Column("judged_size_mb", sa.Double(), nullable=True))
    op.add_column("ep_candidate", sa.Column("preprocess_ms", sa.Double(), nullable=True))
    op.add_column("ep_decision", sa.Column("rule", sa.Integer(), nullable=True))
    op.add_column("ep_decision", sa.Column("judge", sa.Text(), nullable=True))
    op.add_column("ep_decision", sa.Column("reason_code", sa.Text(), nullable=True))
    op.add_column("ep_decision", sa.Column("nearest", sa.Text(), nullable=True))
    op.add_column("ep_decision", sa.Column("alarms", sa.Text(), nullable=True))
    op.add_column("ep_decision", sa.Column("next_step", sa.Text(), nullable=True))
    op.add_column("ep_decision", sa.Column("error", sa.Text(), nullable=True))
    op.add_column("ep_export", sa.Column("image_width", sa.Integer(), nullable=True))
    op.add_column("ep_export", sa.Column("resize_width", sa.Integer(), nullable=True))
    op.add_column("ep_export", sa.Column("channels", sa.Text(), nullable=True))
    op.add_column("ep_export", sa.Column("n_outputs", sa.Integer(), nullable=True))
    op.add_column("ep_mode_timing", sa.Column("enqueue_p50_ms", sa.Double(), nullable=True))
    op.add_column("ep_prediction", sa.Column("runner_up", sa.Text(), nullable=True))
    op.add_column("ep_prediction", sa.Column("runner_up_confidence", sa.Double(), nullable=True))
    op.add_column("ep_requirement", sa.Column("preprocess_ms", sa.Double(), nullable=True))
    op.add_column("ep_requirement", sa.Column("includes_preprocessing", sa.Boolean(), nullable=True))
    op.add_column("ep_stage", sa.Column("ssh", sa.Text(), nullable=True))
    op.add_column("ep_stage", sa.Column("closing", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("ep_stage", sa.Column("retry_helps", sa.Boolean(), nullable=True))
    op.add_column("ep_timing", sa.Column("enqueue_p50_ms", sa.Double(), nullable=True))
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
