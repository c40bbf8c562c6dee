"""Text in a CSV file stays text when a spreadsheet opens it."""

import csv
import io
from collections.abc import Iterable
from typing import Any


def as_text(cell: Any) -> Any:
    """An apostrophe before text that would be run as a formula. Negative numbers are left alone."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell


def csv_line(cells: Iterable[Any]) -> str:
    """One row, without a line ending. No cell can end it early or start a formula."""
    line = io.StringIO()
    # The writer quotes a cell that holds "\r" only while its own lines end in "\r\n".
    csv.writer(line).writerow(map(as_text, cells))
    return line.getvalue().removesuffix("\r\n")
