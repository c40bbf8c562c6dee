"""Alembic's entry point. It runs inside the transaction that `edgeproof.db.schema` opened."""

from alembic import context

from edgeproof.db.schema import VERSION_TABLE
from edgeproof.db.tables import metadata

# With `metadata`, new constraints and indexes are named by its convention, as in a new database.
context.configure(
    context.config.attributes["connection"], version_table=VERSION_TABLE, target_metadata=metadata
)
context.run_migrations()
