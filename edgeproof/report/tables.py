"""A table as plain text, so that the terminal, the Prefect UI and the page cannot disagree."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

LEAST_NEEDED_FIRST = (
    *("MB", "images/s", "macro", "seeds", "seed", "answers changed", "top-5", "p50 ms", "with leaks"),
    *("all seeds ± SD", "temperature", "score", "photographs", "95% bounds"),
)


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""

    @classmethod
    def of(cls, title: str, rows: Sequence[Mapping[str, str]], caption: str = "") -> "Table":
        """From each row's cells by heading, without the columns that are empty in every row."""
        header = list(rows[0]) if rows else []
        return cls(title, header, [list(row.values()) for row in rows], caption).trimmed()

    def trimmed(self) -> "Table":
        return self._with([i for i in range(len(self.header)) if any(row[i] for row in self.rows)])

    def narrowed(self, fits: Callable[["Table"], bool]) -> "Table":
        """Without as many of the least needed columns as it takes, or without all of them."""
        table = self
        for name in LEAST_NEEDED_FIRST:
            if not fits(table):
                table = table._with([i for i, heading in enumerate(table.header) if heading != name])
        return table

    def _with(self, used: Sequence[int]) -> "Table":
        rows = [[row[i] for i in used] for row in self.rows]
        return replace(self, header=[self.header[i] for i in used], rows=rows)
