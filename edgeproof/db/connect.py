"""Opening the database, and its two kinds of transaction."""

import atexit
import functools
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DatabaseError

from edgeproof.db import disk, schema
from edgeproof.errors import InputError, first_line
from edgeproof.system import settings
from edgeproof.system.redact import redact

_SETTING = "EDGEPROOF_DATABASE_URL"
_OLDEST_SQLITE = (3, 35)  # the first with RETURNING
_WRITERS_LOCK = 0x65646765  # any constant that other programs on the same PostgreSQL are unlikely to pick


class UnreachableError(InputError):
    """The database does not answer: a wrong URL at the start of a command, a passing fault later on."""


class Database:
    def __init__(self, url: URL) -> None:
        self.url = url
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.file = Path(str(url.database)) if self.is_sqlite else None
        self._has_written = False
        if self.is_sqlite:
            _require_recent_sqlite()
            self.engine = create_engine(url, connect_args={"isolation_level": None, "timeout": 60})
            event.listen(self.engine, "connect", _set_up_sqlite)
        else:
            timeouts = {"connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 60_000}
            # Without an encoding of our own, a SQL_ASCII database would hand back bytes in place of text.
            options = {**timeouts, "client_encoding": "utf8"}
            self.engine = create_engine(url, pool_pre_ping=True, hide_parameters=True, connect_args=options)

    def __str__(self) -> str:
        if self.is_sqlite:
            return f"sqlite:///{self.url.database}"
        return redact(self.url.set(drivername=self.url.get_backend_name()).render_as_string())

    def read(self) -> Connection:
        """Use as `with db.read() as connection`."""
        return self.engine.connect()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A short transaction. Writers take turns, so what one reads inside it stays true until it commits.

        SQLite works that way by nature. One lock gives PostgreSQL the same rule, and rules out deadlocks.
        """
        self._has_written = True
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

    def flush(self) -> None:
        """Move what SQLite has in its `-wal` file into the main file, so that a copy of that is whole.

        If another process is in the way for too long, the data stays safely where it is until the next flush.
        """
        if self.file and Path(f"{self.file}-wal").exists():
            with suppress(sqlite3.Error), closing(sqlite3.connect(self.file, 5)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        if self._has_written:  # a command that only reads must not hold up a running study
            self.flush()
        self.engine.dispose()


def connect(upgrade: bool = True) -> Database:
    """The configured database, created or migrated if need be. Workers never change the schema."""
    return open_database(configured_url(), upgrade)


def configured_url() -> URL:
    if text := settings.database_url():
        return parse_url(text)
    # Not through a URL's text, where "?" and "%20" in the path would mean something else.
    return URL.create("sqlite", database=str(settings.home() / "edgeproof.db"))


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
def open_database(url: URL, upgrade: bool, setting: str = _SETTING) -> Database:
    """`setting` is where the user wrote the URL, for messages."""
    try:
        db = Database(url)
    except (ArgumentError, ValueError, TypeError) as error:
        raise InputError(f"{setting} has a mistake after its '?': {redact(first_line(error))}") from None
    try:
        schema.require_current(db, upgrade)
    except DatabaseError as error:
        raise _cannot_open(db, error, setting) from None
    if db.file:
        disk.keep_reserve(db.file)
        atexit.register(db.close)
    return db


def _cannot_open(db: Database, error: DatabaseError, setting: str) -> InputError:
    cause = f"Cannot open the database {db}: {redact(first_line(error.orig))}"
    if db.file:
        folder = db.file.parent
        advice = f"Check EDGEPROOF_HOME and {setting}, and that you may write to {folder}."
        return UnreachableError(
            f"{cause}\n{disk.full_message(folder) if disk.is_nearly_full(folder) else advice}"
        )
    # PostgreSQL's codes for a missing privilege, and for a role that may not use any schema.
    if getattr(error.orig, "sqlstate", None) not in ("42501", "3F000"):
        return UnreachableError(f"{cause}\nCheck {setting}, and that its server runs.")
    with db.read() as connection:
        role, place, owner = connection.exec_driver_sql(
            "SELECT quote_ident(current_user), quote_ident(coalesce(current_schema(), 'public')),"
            " (SELECT min(quote_ident(tableowner)) FROM pg_tables WHERE tablename = 'ep_schema')"
        ).one()
    # Only the tables' owner, or a member of that role, may upgrade them.
    grant = f"USAGE, CREATE ON SCHEMA {place}" if owner in (None, role) else owner
    return InputError(f"{cause}\nAs an administrator, run this in that database: GRANT {grant} TO {role};")


def parse_url(text: str, setting: str = _SETTING) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() in ("postgres", "postgresql") and "@" not in f"{url.host}{url.database}":
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(database=str(settings.absolute(str(url.database))))
    raise InputError(
        f"{setting} is not a database that edgeproof can use. Write sqlite:////path/to/file.db or"
        " postgresql://user:password@host/database, with %40 for an @ in the password."
    )


def _require_recent_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise InputError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and edgeproof needs"
            f" {'.'.join(map(str, _OLDEST_SQLITE))} or newer. Use a newer Python, such as conda's or uv's,"
            f" or set {_SETTING} to a PostgreSQL database."
        )


def _set_up_sqlite(connection: Any, _: Any) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = NORMAL")
    # Some builds overwrite what is deleted, which takes as much free space as the deletion is to give back.
    connection.execute("PRAGMA secure_delete = OFF")
    connection.execute("PRAGMA journal_size_limit = 67108864")
