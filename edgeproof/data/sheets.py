"""The one reader of the CSV files that users write: manifests and predictions.

Every cell stays text, so that the labels `NA` and `007` survive.
"""

import csv
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from edgeproof.errors import InputError

MAX_BYTES = 256 * 2**20
MAX_TITLE_LINES = 50
SEPARATORS = ",;\t|"

_NO_RECORD = re.compile(r"(grand )?total:?|sum:?|```", re.IGNORECASE)

Columns = Mapping[str, Sequence[str]]
"""Each column's name, and the other headings that mean the same."""


class NoHeaderError(InputError):
    """No line has the required headings."""


@dataclass(frozen=True)
class Sheet:
    """A table of text, by column. Headings are in lower case, with `_` between words."""

    path: Path
    columns: dict[str, list[str]]
    lines: list[int]
    titles: dict[str, str] = field(default_factory=dict)  # each column's heading as it was written
    numbered: str = "line"  # what `lines` counts

    def where(self, row: int) -> str:
        """The start of a message about a row, counted from 0."""
        return f"{self.path}, {self.numbered} {self.lines[row]}"


def read_sheet(
    path: Path, required: Columns, optional: Columns | None = None, separators: str = SEPARATORS
) -> Sheet:
    """Read the table whose header has the `required` columns, each of which every row must fill.

    Columns that are neither required nor optional are kept under their own headings.
    """
    with _opened(path) as file:
        return _read(path, file, required, {**required, **(optional or {})}, separators)


def read_text(path: Path) -> str:
    """Any other file of labels, with the same limit and the same messages."""
    with _opened(path) as file:
        return file.read()


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB for a file of labels.")
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(
            f'{path} is not UTF-8 text. Save it again as UTF-8 ("CSV UTF-8" in a spreadsheet).'
        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def heading(text: str) -> str:
    """One spelling for `Image Path`, `image-path` and ` image_path`."""
    return re.sub(r"[\s_-]+", "_", clean(text).casefold())


def clean(cell: str) -> str:
    """Without the byte-order mark that joined exports leave, or the apostrophe that disarms a formula."""
    text = unicodedata.normalize("NFC", cell.lstrip("\ufeff").strip())
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


def _read(path: Path, file: Iterator[str], required: Columns, known: Columns, separators: str) -> Sheet:
    header_line, separator, titles = _find_header(path, file, required, separators)
    headings = [heading(title) for title in titles]
    names = _name_columns(f"{path}, line {header_line}", headings, known)
    sheet = Sheet(path, {name: [] for name in names if name}, [], dict(zip(names, titles, strict=True)))
    needed = [(names.index(name), name) for name in required]
    for line, cells in _rows(path, file, separator, header_line):
        if heading(cells[0]) == headings[0] and [heading(cell) for cell in cells] == headings:
            continue
        if _is_no_record(cells, needed[0][0]):
            continue
        if any(cells[len(names) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under a header of {len(names)}. "
                f"Put quotes around a cell that has {separator!r} in it."
            )
        cells += [""] * (len(names) - len(cells))
        for index, name in needed:
            if not cells[index]:
                shown = separator.join(cells).strip(separator)[:80]
                raise InputError(
                    f'{path}, line {line}: "{shown}" has no {name}. Fill it in or delete the row.'
                )
        for name, cell in zip(names, cells, strict=False):
            if name:
                sheet.columns[name].append(cell)
        sheet.lines.append(line)
    if not sheet.lines:
        raise InputError(f"{path} has a header and no rows.")
    return sheet


def _is_no_record(cells: list[str], key_column: int) -> bool:
    """A spreadsheet's row of totals, or the fence of a table that was pasted from Markdown."""
    return not any(cells[1 : key_column + 1]) and bool(_NO_RECORD.fullmatch(cells[0]))


def _find_header(
    path: Path, file: Iterator[str], required: Columns, separators: str
) -> tuple[int, str, list[str]]:
    """The separator is the one that makes a line into the header, so it is never guessed."""
    first = ""
    for number, line in enumerate(itertools.islice(file, MAX_TITLE_LINES + 1), start=1):
        first = first or line.strip()
        for separator in separators:
            try:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            except csv.Error:
                continue
            headings = [heading(cell) for cell in cells]
            if all({name, *others}.intersection(headings) for name, others in required.items()):
                return number, separator, [clean(cell) for cell in cells]
    found = f"Its first line is {first[:80]!r}." if first else "It is empty."
    raise NoHeaderError(
        f"{path} has no header with the columns {' and '.join(required)}. {found}\n"
        f'Start it with a line such as "{",".join(required)}".'
    )


def _name_columns(where: str, headings: list[str], known: Columns) -> list[str]:
    names = list(headings)
    for name, others in known.items():
        matches = [text for text in headings if text == name] or [text for text in headings if text in others]
        if len(matches) > 1:
            raise InputError(
                f"{where}: the columns {' and '.join(matches)} could both be the {name}. "
                f'Call just one of them "{name}".'
            )
        if matches:
            names[headings.index(matches[0])] = name
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f'{where}: two columns are called "{repeated[0]}". Rename one.')
    return names


def _rows(
    path: Path, file: Iterator[str], separator: str, header_line: int
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with the line on which it starts."""
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for row in reader:
            cells = [clean(cell) for cell in row]
            if "\0" in "".join(cells):
                raise InputError(f"{path}, line {line}: a NUL character, so this is not a text file.")
            if any(cells):
                yield line, cells
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Look for a quote that is not closed.") from None
