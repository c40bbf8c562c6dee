"""Bringing a database to this release's schema."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, inspect

from edgeproof.errors import InputError
from edgeproof.system import settings
from edgeproof.version import __version__

if TYPE_CHECKING:
    from edgeproof.db.connect import Database

VERSION_TABLE = "ep_schema"
MIGRATIONS = Path(__file__).parent / "migrations"
# Revisions are numbered, so the common case, a current database, is settled without importing Alembic.
REVISIONS = sorted(file.name[:4] for file in (MIGRATIONS / "versions").glob("[0-9]*.py"))
# Views read tables, never each other. Each migration recreates them all, so a changed view needs a revision.
VIEWS = sorted((Path(__file__).parent / "views").glob("*.sql"))


def require_current(db: Database, upgrade: bool) -> None:
    with db.read() as connection:
        found = _revision(connection)
    if found == REVISIONS[-1]:
        return
    if found is not None and found not in REVISIONS:
        raise InputError(
            f"The database {db} has schema {found}, and edgeproof {__version__} knows schemas up to"
            f" {REVISIONS[-1]}. Install the release that your other machines run."
        )
    if not upgrade:
        has = f"schema {found}" if found else "no edgeproof tables"
        raise InputError(
            f"The database {db} has {has}, and this worker needs schema {REVISIONS[-1]}. Install one release"
            " on every machine, and run `edgeproof up` on one with the same EDGEPROOF_DATABASE_URL."
        )
    if db.is_sqlite:
        _prepare_file(db)
    with db.write() as connection:
        if _revision(connection) != REVISIONS[-1]:  # another process may have got here first
            _migrate(connection)


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()


def _prepare_file(db: Database) -> None:
    from filelock import FileLock

    # Changing the journal mode fails at once, without waiting, where another process is doing the same.
    with FileLock(f"{db.url.database}.lock"), db.read() as connection:
        if Path(str(db.url.database)).exists():
            settings.make_private(Path(str(db.url.database)))
        connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")  # lets `gc` shrink the file
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # readers never wait for a writer


def _migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    from edgeproof.db.tables import metadata

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    if _revision(connection):
        for view in VIEWS:
            connection.exec_driver_sql(f"DROP VIEW IF EXISTS {view.stem}")
        command.upgrade(config, "head")
    else:
        metadata.create_all(connection, checkfirst=False)
        command.stamp(config, "head")
    for view in VIEWS:
        statement = f"CREATE VIEW {view.stem} AS\n{view.read_text(encoding='utf-8')}"
        connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
