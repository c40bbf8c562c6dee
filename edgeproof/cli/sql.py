"""`edgeproof sql`."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any, Literal

from edgeproof.cli.output import JsonFlag, as_json, print_table
from edgeproof.errors import InputError
from edgeproof.report.console import err, out, printable
from edgeproof.report.spreadsheet import csv_line

TABLE_ROWS = 1000


def sql(query: str, /, *, format: Literal["table", "csv", "json"] = "table", json: JsonFlag = False) -> None:
    """Query every run's results with read-only SQL.

    Args:
        query: One SELECT, on views such as runs, stages, results, class_results, predictions and latency.
        format: A table shows the first 1,000 rows. CSV and JSON stream them all.
    """
    from edgeproof.db.query import select_rows

    with select_rows(query) as (columns, rows):
        if json or format == "json":
            _print_objects(columns, rows)
        elif format == "csv":
            _print_csv(chain([columns], rows))
        else:
            print_table(columns, islice(rows, TABLE_ROWS))
            if next(rows, None):
                err.print(f"Only the first {TABLE_ROWS:,} rows are shown. Use --format csv for all of them.")


def _print_csv(rows: Iterable[Sequence[Any]]) -> None:
    """A file or a pipe gets the text as it is stored. A terminal gets control characters written out."""
    to_terminal = out.file.isatty()
    for row in rows:
        line = csv_line(row)
        print(printable(line, out.encoding) if to_terminal else line)


def _print_objects(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    if twice := sorted({name for name in columns if columns.count(name) > 1}):
        raise InputError(
            f'Two columns are named "{twice[0]}", and a JSON object holds only one. Rename one with AS.'
        )
    opening = "[\n"
    for row in rows:
        cells = (None if isinstance(cell, float) and not math.isfinite(cell) else cell for cell in row)
        print(opening, as_json(dict(zip(columns, cells, strict=True))), end="")
        opening = ",\n"
    print("[]" if opening == "[\n" else "\n]")
