"""Tables of labels, as tools write them. Each becomes a sheet with the columns `path` and `label`."""

import json
import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from edgeproof.data.readers import labelling_tools
from edgeproof.data.readers.listing import UNLABELLED, composed, plain_split_name, some
from edgeproof.data.readers.tree import IMAGE_NAME
from edgeproof.data.sheets import SEPARATORS, NoHeaderError, Sheet, clean, heading, read_sheet, read_text
from edgeproof.errors import InputError

LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl")
SUFFIXES = (*LIST_SUFFIXES, *labelling_tools.SUFFIXES)

REQUIRED = {
    "path": ("file", "filename", "file_name", "filepath", "file_path", "image", "image_path", "image_name"),
    "label": ("labels", "class", "class_name", "category"),
}
OPTIONAL = {"split": ("set", "subset", "partition"), "group": ("group_id",)}
# The later headings count only where the earlier are absent: beside `filename`, an `id` is just a number.
_PATHS = (
    REQUIRED["path"],
    (
        *("image_id", "imageid", "image_file", "images", "image_url", "url", "video"),
        *("img", "img_id", "img_name", "img_path", "fname", "filepaths"),
    ),
    ("id", "id_code"),
)
_LABELS = (
    REQUIRED["label"],
    ("target", "classname", "breed", "species", "diagnosis", "choice"),
    ("class_id", "classid", "label_id", "category_id"),
)
_LIST_OF_ONE = re.compile(r"""\[\s*(['"]?)([^'",]+?)\1\s*\]""")
_FLAGS = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}


def read_table(path: Path) -> Sheet:
    sheet = _read_any(path)
    _refuse_several_labels(sheet)
    return sheet


def _read_any(path: Path) -> Sheet:
    if path.suffix.lower() in labelling_tools.SUFFIXES:
        return labelling_tools.read_export(path)
    if path.suffix.lower() == ".jsonl":
        return from_records(path, _json_lines(path))
    if labelling_tools.is_label_studio_csv(path):
        return labelling_tools.from_label_studio_csv(read_sheet(path, {"id": ()}, OPTIONAL))
    for labels, paths in product(() if path.name == "_classes.csv" else _LABELS, _PATHS):
        with suppress(NoHeaderError):
            return read_sheet(path, {"path": paths, "label": labels}, OPTIONAL)
    for paths in _PATHS:
        with suppress(NoHeaderError):
            return _labelled_by_flags(read_sheet(path, {"path": paths}, OPTIONAL))
    # Failing those, the columns may be lined up with spaces. If not, this says what is missing.
    return _headerless(path) or read_sheet(path, REQUIRED, OPTIONAL, SEPARATORS + " ")


def _refuse_several_labels(sheet: Sheet) -> None:
    """A list of one class, as pandas writes it, becomes that class."""
    cells = sheet.columns["label"]
    single = {cell: found[2] for cell in set(cells) if (found := _LIST_OF_ONE.fullmatch(cell))}
    cells[:] = [single.get(cell, UNLABELLED if cell == "[]" else cell) for cell in cells]
    labels = dict.fromkeys(cells)
    are_tags = _are_tags([_words(label) for label in labels])
    for label in labels:
        if _is_several(label, labels) or (are_tags and len(_words(label)) > 1):
            joined = "_".join(re.findall(r"[\w.-]+", label))
            raise InputError(
                f'{sheet.where(cells.index(label))}: "{label}" seems to be several classes. edgeproof takes '
                "one class for each image: keep one, or delete the row. If it is a class of its own, join "
                f'its words: "{joined}".'
            )


def _words(label: str) -> list[str]:
    return re.split(r"\s*[,+&/:]\s*|\s+", label)


def _is_several(label: str, labels: Container[str]) -> bool:
    """A list by its punctuation, or other labels put together."""
    if re.search(r"\S\s*[;|]\s*\S|^[\[({].*[,\s].*[\])}]$|^\d+( \d+)+$", label):
        return True
    gaps = re.finditer(r"\s*[,+&/:]\s*|\s+and\s+|\s+", label)
    for first, gap, rest in ((label[: found.start()], found[0], label[found.end() :]) for found in gaps):
        if first in labels and (rest in labels or ("," in gap and rest[:1].isalpha())):
            return True
    return len(words := _words(label)) > 1 and all(word in labels for word in words)


def _are_tags(labels: list[list[str]]) -> bool:
    """Tags are combined freely: in more ways than there are tags, or with one tag now first and now last."""
    uses = Counter(word for words in labels for word in set(words))
    firsts, lasts = ({words[end] for words in labels if len(words) > 1} for end in (0, -1))
    is_free = len(labels) > len(uses) + 1 and len(set(map(len, labels))) > 2
    return is_free or (min(uses.values()) > 1 and not firsts.isdisjoint(lasts))


def from_records(path: Path, records: Iterable[tuple[int, Mapping[str, Any]]]) -> Sheet:
    """From numbered records, such as those of Hugging Face's metadata.jsonl."""
    known = {other: name for name, others in (REQUIRED | OPTIONAL).items() for other in (name, *others)}
    lines, rows = [], []
    for line, record in records:
        row: dict[str, str] = {}
        for key, value in record.items():
            name = known.get(heading(key), heading(key))
            if name in row:
                raise InputError(f"{path}, line {line}: two keys could both be the {name}. Keep one.")
            if isinstance(value, str | int | float):
                row[name] = clean(str(value))
        if not (row.get("path") and row.get("label")):
            raise InputError(f'{path}, line {line}: it needs a "file_name" and one "label".')
        lines.append(line)
        rows.append(row)
    if not rows:
        raise InputError(f"{path} is empty.")
    names = dict.fromkeys(name for row in rows for name in row)
    return Sheet(path, {name: [row.get(name, "") for row in rows] for name in names}, lines)


def _json_lines(path: Path) -> Iterable[tuple[int, Mapping[str, Any]]]:
    for number, line in _lines(path):
        try:
            yield number, dict(json.loads(line).items())
        except (ValueError, AttributeError, RecursionError):
            raise InputError(f"{path}, line {number}: this is not a JSON object.") from None


def _labelled_by_flags(sheet: Sheet) -> Sheet:
    """A column of 0 and 1 for each class, as Roboflow writes it. No other column is taken for the label."""
    kept = {name: cells for name, cells in sheet.columns.items() if name in ("path", *OPTIONAL)}
    others = {sheet.titles[name]: cells for name, cells in sheet.columns.items() if name not in kept}
    odd = [
        (row, name)
        for name, cells in others.items()
        for row, c in enumerate(cells)
        if c.lower() not in _FLAGS
    ]
    if len(others) < 2 or len(odd) > len(others) * len(sheet.lines) / 2:
        raise InputError(
            f"{sheet.path} has no column of labels{f' among {some(others)}' if others else ''}. "
            'Call the column that has each image\'s class "label".'
        )
    if odd:
        row, name = min(odd)
        raise InputError(
            f'{sheet.where(row)}: the column "{name}" has "{others[name][row]}". Write 0 or 1 under '
            'each class, and delete other columns. Otherwise call the column of classes "label".'
        )
    labels = []
    for row in range(len(sheet.lines)):
        classes = [name for name, cells in others.items() if _FLAGS[cells[row].lower()]]
        if len(classes) > 1:
            raise InputError(
                f"{sheet.where(row)}: {kept['path'][row]} is marked as {some(classes)}. "
                "edgeproof takes one class for each image: mark one, or delete the row."
            )
        labels.append(classes[0] if classes else UNLABELLED)
    return Sheet(sheet.path, kept | {"label": labels}, sheet.lines)


def _headerless(path: Path) -> Sheet | None:
    """Lines such as `cats/1.jpg 0` or `cats/1.jpg,cat`. None unless the first line is one."""
    pattern = re.compile(r'"?(.+?\.\w{3,4})"?(?:\s*[,;|]\s*|\s+)"?([^,;|\t"]+?)"?[,;\s]*')
    bare_id = re.compile(r"([^\s,;|]*[\d/][^\s,;|]*)[\s,;|]+([^\s,;|]+)")
    sheet, lines, is_spaced = Sheet(path, {"path": [], "label": []}, []), _lines(path), True
    for number, line in lines:
        found = pattern.fullmatch(line) if len(line) < 2000 else None
        found = found if found and IMAGE_NAME.search(found[1]) else bare_id.fullmatch(line[:2000])
        # Several numbers are a box, or a flag for each class, and not one label.
        if not found or re.fullmatch(r"[-\d.]+(\s+[-\d.]+)+", found[2]):
            if IMAGE_NAME.search(re.split(r"[\s,;|]", line)[0]) and len(re.findall(r"[^\s,;|]+", line)) > 2:
                raise _more_columns(path, number, line)
            if not sheet.lines:
                return None
            raise InputError(f'{path}, line {number}: "{line[:80]}" is not a path and then one label.')
        sheet.columns["path"].append(clean(found[1]))
        sheet.columns["label"].append(clean(found[2]))
        sheet.lines.append(number)
        is_spaced &= not re.search(r"[,;|\t\"]", line)
    words = [label.split() for label in sheet.columns["label"]]
    for end in (0, -1):
        splits = {len(parts) > 1 and plain_split_name(parts[end]) for parts in words}
        if len(splits) > 1 and all(splits):
            raise InputError(
                f'{path}, line {sheet.lines[0]}: "{" ".join(words[0])}" seems to be a label and a split. '
                "Save the list as a CSV manifest, with the columns path, label and split."
            )
    if sheet.lines and is_spaced and _are_columns(sheet.columns["label"]):
        raise _more_columns(path, *lines[0])
    return sheet if sheet.lines else None


def _are_columns(cells: list[str]) -> bool:
    """Whether what follows the paths is several columns, and not names with spaces in them."""
    labels = set(cells)
    rows = [label.split() for label in labels]
    if any(re.search(r"(\s[-\d.]+){2}$", label) for label in labels):
        return True
    if min(map(len, rows)) < 2:
        return False
    firsts, lasts = ({row[end] for row in rows} for end in (0, -1))
    has_numbers = any(
        len(column) > 1 and all(re.fullmatch(r"[-\d.]+", cell) for cell in column)
        for column in (firsts, lasts)
    )
    vary_apart = len(rows) > min(max(len(firsts), len(lasts)), max(len(cells) / 2, 2 * len(firsts)))
    return has_numbers or vary_apart or any("  " in label for label in labels)


def _more_columns(path: Path, number: int, line: str) -> InputError:
    separator = next((mark for mark in SEPARATORS if mark in line), " ")
    n_cells = len(line.split(separator.strip(" ") or None))
    header = separator.join(["path", "label", *(f"column{at}" for at in range(3, n_cells + 1))])
    return InputError(
        f'{path}, line {number}: "{line[:80]}" has more than one column after the path, and any could be the '
        f'class. Add a first line that names them, with "label" above the class, such as "{header}". If they '
        "are the words of one name, put a comma between the path and the name."
    )


def _lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    lines = re.split(r"\r\n?|\n", read_text(path))
    return [(number, composed(line.strip())) for number, line in enumerate(lines, 1) if line.strip(" \t,;")]
