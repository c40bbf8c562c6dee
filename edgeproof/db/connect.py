"""Opening the database, and its two kinds of transaction."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DatabaseError

from edgeproof import settings
from edgeproof.db import schema
from edgeproof.errors import InputError, first_line
from edgeproof.redact import redact

_WRITERS_LOCK = 0x65646765  # any constant that other programs on the same PostgreSQL are unlikely to pick


class UnreachableError(InputError):
    """The database does not answer: a wrong URL at the start of a command, a passing fault later on."""


class Database:
    def __init__(self, url: URL) -> None:
        self.url = url
        self.is_sqlite = url.get_backend_name() == "sqlite"
        if self.is_sqlite:
            self.engine = create_engine(url, connect_args={"isolation_level": None, "timeout": 60})
            event.listen(self.engine, "connect", _set_up_sqlite)
        else:
            patience = {"connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 60_000}
            self.engine = create_engine(url, pool_pre_ping=True, hide_parameters=True, connect_args=patience)

    def __str__(self) -> str:
        return redact(self.url.set(drivername=self.url.get_backend_name()).render_as_string())

    def read(self) -> Connection:
        """Use as `with db.read() as connection`."""
        return self.engine.connect()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A short transaction. Writers take turns, so what one reads inside it stays true until it commits.

        SQLite works that way by nature. One lock gives PostgreSQL the same rule, and rules out deadlocks.
        """
        with self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                # The server ends a writer that has gone silent, such as a board that lost its power.
                connection.exec_driver_sql(
                    "SELECT set_config('idle_in_transaction_session_timeout', '60s', true),"
                    f" pg_advisory_xact_lock({_WRITERS_LOCK})"
                )
            yield connection


def connect(upgrade: bool = True) -> Database:
    """The configured database, created or migrated if need be. Workers never change the schema."""
    return _open(settings.database_url(), upgrade)


def describe() -> str:
    db = connect()
    return f"{db} (version {'.'.join(map(str, db.engine.dialect.server_version_info or ()))})"


def now(connection: Connection) -> datetime:
    """UTC on the database's clock: a board without a battery may believe that it is 1970."""
    if connection.dialect.name == "sqlite":
        text = connection.exec_driver_sql("SELECT strftime('%Y-%m-%d %H:%M:%f', 'now')").scalar_one()
        return datetime.fromisoformat(text)
    moment: datetime = connection.exec_driver_sql("SELECT clock_timestamp() AT TIME ZONE 'UTC'").scalar_one()
    return moment


@functools.cache
def _open(text: str, upgrade: bool) -> Database:
    db = Database(parse_url(text))
    try:
        schema.require_current(db, upgrade)
    except DatabaseError as error:
        cause = redact(first_line(error.orig))
        raise UnreachableError(
            f"Cannot open the database {db}: {cause}\nCheck EDGEPROOF_DATABASE_URL, and that its server runs."
        ) from None
    return db


def parse_url(text: str) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() in ("postgres", "postgresql") and "@" not in f"{url.host}{url.database}":
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(database=str(settings.absolute(str(url.database))))
    raise InputError(
        "EDGEPROOF_DATABASE_URL is not a database that edgeproof can use. Write sqlite:////path/to/file.db or"
        " postgresql://user:password@host/database, with %40 for an @ in the password."
    )


def _set_up_sqlite(connection: Any, _: Any) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute("PRAGMA journal_size_limit = 67108864")
