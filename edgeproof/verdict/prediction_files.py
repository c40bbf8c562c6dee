"""Predictions from any tool, as a CSV file: path, label, predicted and, optionally, seed and leaked."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgeproof.data.sheets import Sheet, read_sheet
from edgeproof.errors import InputError
from edgeproof.stats.noise import Array
from edgeproof.verdict import words

REQUIRED = {
    "path": ("file", "filename", "file_name", "file_path", "filepath", "image", "image_path"),
    "label": ("true_label", "true", "truth", "ground_truth", "target", "y_true"),
    "predicted": ("prediction", "pred", "predicted_label", "predicted_class", "y_pred"),
}
_YES, _NO = ("1", "true", "yes"), ("0", "false", "no", "")


class Predictions(NamedTuple):
    labels: dict[str, str]  # by path; the arrays' images are in this order
    right: Array  # (seeds, images)
    leaked: Array


def read_predictions(file: Path) -> Predictions:
    sheet = read_sheet(file, REQUIRED, {"seed": (), "leaked": ()})
    paths, labels, predicted = ([_unguarded(cell) for cell in sheet.columns[name]] for name in REQUIRED)
    paths = [posixpath.normpath(path.replace("\\", "/")) for path in paths]
    _check_spelling(sheet, labels, predicted)
    seeds = sheet.columns.get("seed") or [""] * len(paths)
    if any(seeds) and not all(seeds):
        raise InputError(f"{sheet.where(seeds.index(''))}: this row has no seed, and others do. Fill it in.")

    label_of: dict[str, str] = {}
    by_seed: dict[str, dict[str, bool]] = defaultdict(dict)
    for row, (path, label, guess, seed) in enumerate(zip(paths, labels, predicted, seeds, strict=True)):
        if path in by_seed[seed]:
            fix = f"for seed {seed}. Keep one row" if seed else "Keep one row, or add a seed column"
            raise InputError(f"{sheet.where(row)}: {path} is listed again{' ' if seed else '. '}{fix}.")
        if label_of.setdefault(path, label) != label:
            raise InputError(
                f'{sheet.where(row)}: {path} has the label "{label}" here and "{label_of[path]}" above. '
                "Every seed must be scored on the same labels."
            )
        by_seed[seed][path] = guess == label
    for seed, right in by_seed.items():
        if lacking := [path for path in label_of if path not in right]:
            raise InputError(
                f"{file}: seed {seed} has no row for {words.listed(lacking, 4)}. "
                "Every seed must be scored on the same images."
            )
    leaked = {paths[row] for row in _leaked_rows(sheet)}
    return Predictions(
        label_of,
        np.array([[right[path] for path in label_of] for right in by_seed.values()]),
        np.array([path in leaked for path in label_of]),
    )


def _leaked_rows(sheet: Sheet) -> Iterator[int]:
    for row, cell in enumerate(sheet.columns.get("leaked", ())):
        if _loosely(cell) in _YES:
            yield row
        elif _loosely(cell) not in _NO:
            raise InputError(f'{sheet.where(row)}: leaked is "{cell}". Write 1 or 0.')


def _unguarded(cell: str) -> str:
    """Our own CSV files put an apostrophe before text that a spreadsheet would run as a formula."""
    return re.sub(r"^'(?=[=+@-])", "", cell)


def _check_spelling(sheet: Sheet, labels: list[str], predicted: list[str]) -> None:
    """A class spelled two ways would be scored as wrong without a word."""
    known = set(labels)
    spellings = {_loosely(label): label for label in known}
    for guess in dict.fromkeys(predicted):
        if guess not in known and (label := spellings.get(_loosely(guess))):
            raise InputError(
                f'{sheet.where(predicted.index(guess))}: the prediction "{guess}" looks like the label '
                f'"{label}". Spell each class the same way in both columns.'
            )
    if known.isdisjoint(predicted):
        raise InputError(
            f'{sheet.path}: no prediction is among the labels: one has "{predicted[0]}" and the other '
            f'"{labels[0]}". Write both as class names, or both as class numbers.'
        )


def _loosely(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).rstrip(".")
    if number := re.fullmatch(r"0*(\d+)(?:[.,]0+)?", name):
        return number[1]
    return re.sub(r"[\s_-]+", " ", name.casefold())
