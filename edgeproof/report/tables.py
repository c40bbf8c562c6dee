"""A table as plain text, so that the terminal, the Prefect UI and the page cannot disagree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace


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
        used = [index for index in range(len(self.header)) if any(row[index] for row in self.rows)]
        rows = [[row[i] for i in used] for row in self.rows]
        return replace(self, header=[self.header[i] for i in used], rows=rows)
