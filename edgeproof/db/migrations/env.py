"""Alembic's entry point. It runs inside the transaction that `edgeproof.db.schema` opened."""

from alembic import context

from edgeproof.db.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
