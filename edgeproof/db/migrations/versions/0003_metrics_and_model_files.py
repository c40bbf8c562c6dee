"""Requirements for single classes, decision rules, and production as one more candidate."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _requirements_for_classes_and_inspections()
    _every_figure_of_the_report()
    _decisions_in_the_field()
    _explanations()
    op.drop_column("ep_stage", "dispatches")  # a stage now keeps one flow run, however often it is sent


def _requirements_for_classes_and_inspections() -> None:
    with op.batch_alter_table("ep_requirement") as table:
        table.add_column(sa.Column("class_name", sa.Text(), nullable=False, server_default=""))
        table.add_column(sa.Column("n_parts", sa.Integer(), nullable=True))
        table.drop_constraint("pk_ep_requirement", type_="primary")
        table.create_primary_key("pk_ep_requirement", ["result_id", "candidate", "requirement", "class_name"])
    for name in ("reject_from", "val_missed", "val_false_rejects", "missed", "false_rejects"):
        op.add_column("ep_threshold", sa.Column(name, sa.Double(), nullable=True))


def _explanations() -> None:
    def create(table: str, key: list[str], required: dict[Any, str], optional: dict[Any, str]) -> None:
        op.create_table(
            table,
            sa.Column("result_id", sa.Integer(), autoincrement=False, nullable=False),
            *(
                sa.Column(name, kind(), nullable=columns is optional)
                for columns in (required, optional)
                for kind, names in columns.items()
                for name in names.split()
            ),
            sa.ForeignKeyConstraint(
                ["result_id"], ["ep_result.result_id"], name=op.f(f"fk_{table}_result_id")
            ),
            sa.PrimaryKeyConstraint("result_id", *key, name=op.f(f"pk_{table}")),
        )

    create(
        "ep_explanation",
        [],
        {
            sa.Text: "study candidate sha256 runtime method",
            sa.Integer: "file_run_id n_images n_stressed",
            sa.Double: "hottest_drop random_drop",
            sa.Boolean: "maps_are_true",
        },
        {
            sa.Text: "device photographs",
            sa.Double: "pointing pointing_by_chance",
            sa.Integer: "n_right n_survived",
            sa.Boolean: "ignores_marks",
        },
    )
    create(
        "ep_condition",
        ["precision", "name", "level"],
        {sa.Text: "precision name", sa.Double: "level same_answers", sa.Boolean: "holds"},
        {sa.Double: "top1 missed false_rejects"},
    )
    create(
        "ep_explanation_figure",
        ["position"],
        {sa.Integer: "position", sa.Text: "section figure", sa.Double: "value"},
        {sa.Text: "item"},
    )


def _decisions_in_the_field() -> None:
    op.create_table(
        "ep_field_measure",
        sa.Column("result_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("kind", "measure")),
        sa.Column("class_name", sa.Text(), nullable=True),
        sa.Column("field", sa.Double(), nullable=False),
        *(
            sa.Column(name, sa.Double(), nullable=True)
            for name in ("field_low", "field_high", "test", "change", "change_low", "change_high")
        ),
        sa.Column("flagged", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["result_id"], ["ep_result.result_id"], name=op.f("fk_ep_field_measure_result_id")
        ),
        sa.PrimaryKeyConstraint("result_id", "position", name=op.f("pk_ep_field_measure")),
    )
    for name in ("decision", "defect"):
        op.add_column("ep_field_prediction", sa.Column(name, sa.Text(), nullable=True))
    op.add_column("ep_field_score", sa.Column("drift_ruled_out", sa.Boolean(), nullable=True))
    for name in ("missed", "false_rejects", "answered"):
        op.add_column("ep_field_score", sa.Column(name, sa.Double(), nullable=True))


def _every_figure_of_the_report() -> None:
    op.create_table(
        "ep_verdict_figure",
        sa.Column("result_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        *(
            sa.Column(name, sa.Text(), nullable=False)
            for name in ("target", "section", "candidate", "figure")
        ),
        *(sa.Column(name, sa.Text(), nullable=True) for name in ("item", "other")),
        sa.Column("value", sa.Double(), nullable=False),
        *(sa.Column(name, sa.Double(), nullable=True) for name in ("low", "high")),
        sa.ForeignKeyConstraint(
            ["result_id"], ["ep_result.result_id"], name=op.f("fk_ep_verdict_figure_result_id")
        ),
        sa.PrimaryKeyConstraint("result_id", "position", name=op.f("pk_ep_verdict_figure")),
    )
