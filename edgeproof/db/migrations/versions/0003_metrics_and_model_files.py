"""Requirements for single classes, decision rules, and production as one more candidate."""

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    pass
