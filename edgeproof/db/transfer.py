"""Copying a whole history from SQLite to PostgreSQL, and proving that the copy is the same."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import psycopg
from sqlalchemy import JSON, Connection, LargeBinary, Table, Text, cast, func, select

from edgeproof.db import runs, workers
from edgeproof.db.connect import Database
from edgeproof.db.tables import metadata
from edgeproof.db.tables.core import worker
from edgeproof.errors import InputError, StageError, first_line

Rows = Sequence[Sequence[Any]]


@dataclass
class Contents:
    """What a table holds. The checksum adds up the rows' hashes, so their order does not matter."""

    n_rows: int = 0
    checksum: int = 0

    def add(self, rows: Rows) -> None:
        self.n_rows += len(rows)
        for row in rows:
            cells = [hashlib.sha256(cell).digest() if isinstance(cell, bytes) else cell for cell in row]
            self.checksum += int.from_bytes(hashlib.sha256(ascii(cells).encode()).digest(), "big")


def transfer(source: Database, target: Database, on_table: Callable[[str], None]) -> dict[str, int]:
    """Returns each table's number of rows. The target gets everything or nothing, and the source is kept.

    A target that already holds this very history is only compared, so the command is safe to repeat.
    """
    # The source's write lock is held throughout, so that no study can start in the middle of the copy.
    with source.write() as old, target.write() as new:
        _require_idle(old)
        # Reading a large table of the source can take longer than a writer may usually be silent.
        new.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        new.exec_driver_sql("SET LOCAL extra_float_digits = 3")  # floats come back with every digit
        tables = [table for table in metadata.sorted_tables if table is not worker]
        is_empty = not any(new.execute(select(1).select_from(table).limit(1)).first() for table in tables)
        counts = {}
        for table in tables:
            on_table(table.name)
            sent, arrived = Contents(), Contents()
            for rows in _batches(old, table):
                sent.add(rows)
                if is_empty:
                    _append(new, table, rows)
            for rows in _batches(new, table):
                arrived.add(rows)
            if arrived != sent and not is_empty:
                raise InputError(
                    f"{target} holds another history, and two cannot be merged. Name an empty database."
                )
            if arrived != sent:
                raise StageError(
                    f"The copy of the table {table.name} differs from the original. Nothing was changed."
                )
            _continue_numbering(new, table)
            counts[table.name] = sent.n_rows
    return counts


def _require_idle(connection: Connection) -> None:
    """Whatever is still at work would go on writing to the old database."""
    runs.sweep(connection)
    if running := runs.running(connection):
        raise InputError(
            f"Run {running[0].run_id} of {running[0].study} is still running. Let it end, or cancel it."
        )
    if any(workers.live(connection, pool) for pool in connection.scalars(select(worker.c.pool)).all()):
        raise InputError("`edgeproof up` is running on this database. Stop it first.")


def _batches(connection: Connection, table: Table) -> Iterator[Rows]:
    # JSON travels as text. Parsed, its `null` could not be told from SQL's NULL.
    columns = [cast(column, Text) if isinstance(column.type, JSON) else column for column in table.c]
    size = 4 if any(isinstance(column.type, LargeBinary) for column in table.c) else 2000
    # In key order, a row that refers to an earlier row of its own table comes after it.
    query = select(*columns).order_by(*table.primary_key).execution_options(yield_per=size)
    yield from connection.execute(query).partitions()


def _append(connection: Connection, table: Table, rows: Rows) -> None:
    quote = connection.dialect.identifier_preparer.quote
    statement = f"COPY {quote(table.name)} ({', '.join(quote(column.name) for column in table.c)}) FROM STDIN"
    driver: Any = connection.connection.driver_connection
    try:
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row(row)
    except psycopg.Error as error:
        raise StageError(
            f"PostgreSQL did not take the table {table.name}: {first_line(error)}\nNothing was changed."
        ) from None


def _continue_numbering(connection: Connection, table: Table) -> None:
    """Rows that bring their own ids do not advance PostgreSQL's counter, so the next run would be run 1."""
    column = table.autoincrement_column
    if column is not None and (last := connection.scalar(select(func.max(column)))):
        connection.execute(select(func.setval(func.pg_get_serial_sequence(table.name, column.name), last)))
