"""Printing, shared by the commands. Users' text is never read as markup, nor as a terminal's commands."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from cyclopts import Parameter
from rich import box
from rich.table import Table
from rich.text import Text

from edgeproof.report.console import PlainConsole, out, printable

JsonFlag = Annotated[bool, Parameter(name="--json", negative=(), help="Print only JSON on standard output.")]


def print_json(value: Any) -> None:
    print(as_json(value, indent=2))


def as_json(value: Any, indent: int | None = None) -> str:
    """Safe to print. `json` itself would leave some control characters, and lone surrogates, unescaped."""
    text = json.dumps(value, indent=indent, ensure_ascii=not out.encoding.startswith("utf"), default=str)
    return re.sub(r"[\x7f-\x9f\ud800-\udfff]", lambda found: f"\\u{ord(found[0]):04x}", text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """No cell is ever cut short: it folds in a terminal, and keeps its whole width in a pipe."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in header:
        table.add_column(Text(_cell(name)), overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(_cell(cell)) for cell in row))
    (out if out.is_terminal else PlainConsole(width=10_000)).print(table, soft_wrap=False)


def _cell(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.6g}" if isinstance(value, float) else printable(str(value), out.encoding)
