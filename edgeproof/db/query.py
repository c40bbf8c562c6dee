"""Users' own SQL, which can read everything and change nothing."""

from __future__ import annotations

import difflib
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from sqlalchemy import inspect

from edgeproof.db.connect import Database, connect
from edgeproof.db.schema import VIEWS
from edgeproof.errors import InputError, first_line

if TYPE_CHECKING:
    import pandas

_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)


def query(sql: str) -> pandas.DataFrame:
    """The result of one SELECT on edgeproof's database."""
    import pandas

    with select_rows(sql) as (columns, rows):
        return pandas.DataFrame(list(rows), columns=columns)


@contextmanager
def select_rows(sql: str) -> Iterator[tuple[list[str], Iterator[tuple[Any, ...]]]]:
    """The column names and a stream of the rows."""
    db = connect()
    with closing(db.engine.raw_connection()) as pooled:
        connection: Any = pooled.driver_connection
        pooled.detach()  # what follows restricts the connection, so it must not return to the pool
        try:
            with closing(_read_only_cursor(db, connection)) as cursor:
                cursor.execute(sql.strip().removesuffix(";"))
                if cursor.description is None:
                    raise _refusal("there is no SELECT in it")
                columns = [column[0] for column in cursor.description]
                yield (
                    columns,
                    (tuple(float(v) if isinstance(v, Decimal) else v for v in row) for row in cursor),
                )
        except (db.engine.dialect.loaded_dbapi.Error, sqlite3.Warning) as error:
            raise _refusal(first_line(error), _column_help(db, sql, first_line(error))) from None


def _read_only_cursor(db: Database, connection: Any) -> Any:
    if db.is_sqlite:
        connection.execute("PRAGMA query_only = ON")
        # On first use json_each registers itself through a schema update, which the guard would refuse.
        connection.execute("SELECT 1 FROM json_each('0'), json_tree('0')").close()
        # `query_only` alone could be switched off again, and still lets ATTACH and VACUUM INTO create files.
        connection.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY
        )
        return connection.cursor()
    connection.rollback()
    connection.read_only = True
    # A named cursor takes exactly one SELECT, so no COMMIT can end the read-only transaction early.
    cursor = connection.cursor(name="query")
    cursor.itersize = 5000
    return cursor


def _column_help(db: Database, sql: str, cause: str) -> list[str]:
    """For an unknown column: the nearest name, and the columns of the views that the query names."""
    unknown = re.search(r'no such column: (\S+)|column "?([^" ]+)"? does not exist', cause)
    if unknown is None:
        return []
    words = set(re.findall(r"\w+", sql.lower()))
    columns = {
        view.stem: [column["name"] for column in inspect(db.engine).get_columns(view.stem)]
        for view in VIEWS
        if view.stem in words
    }
    typed = (unknown[1] or unknown[2]).rpartition(".")[2].lower()
    others = {name for names in columns.values() for name in names} - {typed}
    return [
        *(f'Did you mean "{name}"?' for name in difflib.get_close_matches(typed, sorted(others), n=1)),
        *(f"The columns of {view} are: {', '.join(names)}." for view, names in columns.items()),
    ]


def _refusal(cause: str, hints: Sequence[str] = ()) -> InputError:
    views = ", ".join(view.stem for view in VIEWS)
    advice = f"Write one SELECT on these read-only views: {views}."
    return InputError("\n".join([f"The query failed: {cause.rstrip('.')}.", *hints, advice]))
