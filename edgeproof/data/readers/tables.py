"""Tables of labels, as tools write them. Each becomes a sheet with the columns `path` and `label`."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from edgeproof.data.readers.listing import composed, naming, plain_split_name, some
from edgeproof.data.readers.tree import IMAGE_NAME
from edgeproof.data.sheets import MAX_BYTES, NoHeaderError, Sheet, heading, read_sheet
from edgeproof.errors import InputError

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl")

REQUIRED = {
    "path": ("file", "filename", "file_name", "filepath", "file_path", "image", "image_path", "image_name"),
    "label": ("labels", "class", "class_name", "category"),
}
OPTIONAL = {"split": ("set", "subset", "partition"), "group": ("group_id",)}
# The later headings count only where the earlier are absent: beside `filename`, an `id` is just a number.
_PATHS = (
    REQUIRED["path"],
    (
        "image_id",
        "imageid",
        "image_file",
        "images",
        "img",
        "img_id",
        "img_name",
        "img_path",
        "fname",
        "filepaths",
    ),
    ("id", "id_code"),
)
_LABELS = (
    REQUIRED["label"],
    ("target", "classname", "breed", "species", "diagnosis"),
    ("class_id", "classid", "label_id", "category_id"),
)
_FLAGS = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}


def read_table(path: Path, warnings: list[str]) -> Sheet:
    if path.suffix.lower() == ".jsonl":
        return from_records(path, _json_lines(path))
    for labels, paths in product(() if path.name == "_classes.csv" else _LABELS, _PATHS):
        try:
            return read_sheet(path, {"path": paths, "label": labels}, OPTIONAL)
        except NoHeaderError:
            continue
    for paths in _PATHS:
        try:
            return _labelled_by_other_columns(read_sheet(path, {"path": paths}), warnings)
        except NoHeaderError:
            continue
    # Failing that, the reader of ordinary manifests says what is missing.
    return _headerless(path) or read_sheet(path, REQUIRED, OPTIONAL)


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
                row[name] = composed(str(value).strip())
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


def _labelled_by_other_columns(sheet: Sheet, warnings: list[str]) -> Sheet:
    """A column of 0 and 1 for each class, as Roboflow writes it, or a lone column under any heading."""
    kept = {name: cells for name, cells in sheet.columns.items() if name in ("path", *OPTIONAL)}
    others = {sheet.titles[name]: cells for name, cells in sheet.columns.items() if name not in kept}
    labels = next(iter(others.values())) if len(others) == 1 else []
    if all(labels) and 1 < len(set(labels)) <= len(labels) / 2:
        warnings.append(f'The labels are taken from the column "{some(others)}" of {sheet.path.name}.')
        return Sheet(sheet.path, kept | {"label": labels}, sheet.lines)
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
            'each class. Otherwise call the column of classes "label".'
        )
    others.pop("Unlabeled", None)  # Roboflow's name for no class
    chosen = {}
    for row in range(len(sheet.lines)):
        classes = [name for name, cells in others.items() if _FLAGS[cells[row].lower()]]
        if len(classes) > 1:
            raise InputError(
                f"{sheet.where(row)}: {kept['path'][row]} is marked as {some(classes)}. "
                "edgeproof takes one class for each image: mark one, or delete the row."
            )
        if classes:
            chosen[row] = classes[0]
    if not chosen:
        raise InputError(f"{sheet.path} marks no image with a class.")
    if unmarked := [path for row, path in enumerate(kept["path"]) if row not in chosen]:
        warnings.append(naming(f"Left out, since {sheet.path.name} gives them no class", unmarked))
    columns = {name: [cells[row] for row in chosen] for name, cells in kept.items()}
    return Sheet(sheet.path, columns | {"label": list(chosen.values())}, [sheet.lines[row] for row in chosen])


def _headerless(path: Path) -> Sheet | None:
    """Lines such as `cats/1.jpg 0` or `cats/1.jpg,cat`. None unless the first line is one."""
    pattern = re.compile(r'"?(.+?\.\w{3,4})"?(?:\s*[,;|]\s*|\s+)"?([^,;|\t"]+?)"?[,;\s]*')
    bare_id = re.compile(r"([^\s,;|]*[\d/][^\s,;|]*)[\s,;|]+([^\s,;|]+)")
    sheet = Sheet(path, {"path": [], "label": []}, [])
    for number, line in _lines(path):
        found = pattern.fullmatch(line) if len(line) < 2000 else None
        found = found if found and IMAGE_NAME.search(found[1]) else bare_id.fullmatch(line[:2000])
        # Several numbers are a box, or a flag for each class, and not one label.
        if not found or re.fullmatch(r"[-\d.]+(\s+[-\d.]+)+", found[2]):
            if not sheet.lines:
                return None
            raise InputError(f'{path}, line {number}: "{line[:80]}" is not a path and then one label.')
        sheet.columns["path"].append(found[1])
        sheet.columns["label"].append(found[2])
        sheet.lines.append(number)
    words = [label.split() for label in sheet.columns["label"]]
    for end in (0, -1):
        splits = {len(parts) > 1 and plain_split_name(parts[end]) for parts in words}
        if len(splits) > 1 and all(splits):
            raise InputError(
                f'{path}, line {sheet.lines[0]}: "{" ".join(words[0])}" seems to be a label and a split. '
                "Save the list as a CSV manifest, with the columns path, label and split."
            )
    return sheet if sheet.lines else None


def _lines(path: Path) -> Iterable[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB for a list of labels.")
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    return [(number, composed(line.strip())) for number, line in enumerate(lines, 1) if line.strip(" \t,;")]
