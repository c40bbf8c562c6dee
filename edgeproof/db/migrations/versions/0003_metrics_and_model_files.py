"""Requirements for single classes, decision rules, and production as one more candidate."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.drop_column("ep_stage", "dispatches")  # a stage now keeps one flow run, however often it is sent
