"""Requirements for single classes, decision rules, and production as one more candidate."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _requirements_for_classes_and_inspections()
    op.drop_column("ep_stage", "dispatches")  # a stage now keeps one flow run, however often it is sent


def _requirements_for_classes_and_inspections() -> None:
    with op.batch_alter_table("ep_requirement") as table:
        table.add_column(sa.Column("class_name", sa.Text(), nullable=False, server_default=""))
        table.add_column(sa.Column("n_parts", sa.Integer(), nullable=True))
        table.drop_constraint("pk_ep_requirement", type_="primary")
        table.create_primary_key("pk_ep_requirement", ["result_id", "candidate", "requirement", "class_name"])
    for name in ("reject_from", "val_missed", "val_false_rejects", "missed", "false_rejects"):
        op.add_column("ep_threshold", sa.Column(name, sa.Double(), nullable=True))
