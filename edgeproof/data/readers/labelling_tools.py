"""What labelling tools export: Label Studio, CVAT and Edge Impulse. Each becomes a sheet.

An image that a tool left unlabelled gets the label UNLABELLED, and is left out later, with a note.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from edgeproof.data.readers.listing import UNLABELLED, composed, some, split_named
from edgeproof.data.readers.tree import IMAGE_NAME
from edgeproof.data.sheets import Sheet, clean, heading, read_text
from edgeproof.errors import InputError

SUFFIXES = (".json", ".xml", ".labels")
_BOOKKEEPING = {"id", "annotation_id", "annotator", "lead_time", "created_at", "updated_at", "agreement"}
"""The columns that Label Studio adds to its CSV and JSON-MIN exports."""

Row = tuple[str, list[str], str]
"""An image's path, its classes, and what the tool calls its split."""


def read_export(path: Path) -> Sheet:
    text = read_text(path)
    try:
        if path.suffix.lower() == ".xml":
            rows = list(_cvat(ElementTree.fromstring(text), path.parent))
        elif isinstance(content := json.loads(text), dict):
            rows = list(_edge_impulse(content))
        else:
            rows = [row for task in content for row in _label_studio(task, path)]
    except (ElementTree.ParseError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged: {error}. Export it again.") from None
    except (LookupError, TypeError, AttributeError, RecursionError):
        rows = []
    if not rows:
        raise InputError(
            f"{path} is not an export that edgeproof reads: Label Studio's JSON or CSV, CVAT for images, or "
            "Edge Impulse's info.labels. Save the labels as a CSV manifest, with the columns path and label."
        )
    return _as_sheet(path, rows, range(1, len(rows) + 1), "image")


def is_label_studio_csv(path: Path) -> bool:
    top = heading(read_text(path)[:4000])
    return all(name in top for name in ("annotation_id", "annotator", "lead_time"))


def from_label_studio_csv(sheet: Sheet) -> Sheet:
    records = (
        dict(zip(sheet.columns, cells, strict=True)) for cells in zip(*sheet.columns.values(), strict=True)
    )
    return _as_sheet(sheet.path, [_flat(record, sheet.path) for record in records], sheet.lines, "line")


def _as_sheet(path: Path, rows: list[Row], numbers: Iterable[int], numbered: str) -> Sheet:
    labelled = {image for image, classes, _ in rows if classes}
    if not labelled:
        raise InputError(
            f"{path} gives no image a class. Boxes and outlines are not classes: give each whole image a tag "
            "or a choice, and export it again."
        )
    sheet = Sheet(path, {"path": [], "label": [], "split": []}, [], numbered=numbered)
    for number, (image, classes, split) in zip(numbers, rows, strict=True):
        if len(names := sorted({clean(str(name)) for name in classes})) > 1:
            raise InputError(
                f"{path}, {numbered} {number}: {image} is marked as {some(names)}. "
                "edgeproof takes one class for each image: keep one, and export it again."
            )
        if names or image not in labelled:
            cells = composed(str(image)), names[0] if names else UNLABELLED, split_named(str(split)) or ""
            for column, cell in zip(sheet.columns.values(), cells, strict=True):
                column.append(cell)
            sheet.lines.append(number)
    splits = sheet.columns.pop("split")
    if any(splits):
        sheet.columns["split"] = [split or "train" for split in splits]
    return sheet


def _cvat(annotations: ElementTree.Element, folder: Path) -> Iterator[Row]:
    """A task's images lie in images/, and a project's in a folder there for each subset."""
    for image in annotations.iterfind("image"):
        name, subset = image.attrib["name"], image.get("subset", "")
        places = (f"images/{subset}/{name}", f"images/{name}")
        path = next((place for place in places if (folder / place).is_file()), name)
        yield path, [tag.attrib["label"] for tag in image.iterfind("tag")], subset


def _edge_impulse(info: dict[str, Any]) -> Iterator[Row]:
    for file in info["files"]:
        label = file["label"]
        is_class = (
            label["type"] == "label" and not file.get("boundingBoxes") and label["label"] not in ("", "-")
        )
        yield file["path"], [label["label"]] if is_class else [], file.get("category", "")


def _label_studio(task: dict[str, Any], path: Path) -> Iterator[Row]:
    """A model's `predictions` are no labels, and an annotation that was skipped has none."""
    if not isinstance(task.get("data"), dict):
        if "annotation_id" in task or _images(task):
            yield _flat(task, path)
        return
    kept = (
        note for note in task.get("annotations", task.get("completions", [])) if not note.get("was_cancelled")
    )
    # A choice that has a box's `x` is about that box, and not about the image.
    values = [
        result["value"] for note in kept for result in note["result"] if "x" not in result.get("value", "x")
    ]
    classes = [name for value in values for name in value.get("choices", [])]
    classes += ["/".join(branch) for value in values for branch in value.get("taxonomy", [])]
    yield task["data"][_images(task["data"])[0]], classes, task["data"].get("split", "")


def _flat(record: dict[str, Any], path: Path) -> Row:
    """A row of the CSV export, or a task of JSON-MIN. The project's author names the column of choices."""
    image = next(iter(_images(record)), "image")
    if not record.get(image):
        raise InputError(
            f'{path}: task {record.get("id")} names no image. Call the column of images "image".'
        )
    others = [key for key in record if heading(key) not in (*_BOOKKEEPING, "split") and key != image]
    usual = [key for key in others if heading(key) in ("label", "choice", "choices", "class")]
    if len(keys := usual or others) > 1:
        raise InputError(
            f'{path}: {some(keys)} could each be the class. Call that one "label", and no other.'
        )
    value = record[keys[0]] if keys else ""
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            value = json.loads(value)
        except ValueError:
            value = [value]
    choices = (
        value.get("choices", []) if isinstance(value, dict) else value if isinstance(value, list) else [value]
    )
    classes = [str(name) for name in choices if isinstance(name, str | int) and name != ""]
    return record[image], classes, record.get("split", "")


def _images(record: dict[str, Any]) -> list[str]:
    """The keys whose values name an image, the usual one first."""
    keys = [key for key, value in record.items() if any(map(IMAGE_NAME.search, str(value).split("?")))]
    return sorted(keys, key=lambda key: key != "image")
