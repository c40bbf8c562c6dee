"""The first released schema, from which the upgrades start. A new database is made from `db/tables`."""

revision = "0001"
down_revision = None
