"""Predictions from any tool, as a CSV file: path, label, predicted and, optionally, seed, group and leaked.

timm's inference.py writes no truth, and calls its prediction `label` or `index`. Such a file is read too.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeproof.data.readers.listing import spelling
from edgeproof.data.sheets import Sheet, heading, read_sheet
from edgeproof.errors import InputError
from edgeproof.report import words
from edgeproof.stats.noise import Array

PATH = ("file", "filename", "file_name", "file_path", "filepath", "image", "image_path")
PREDICTED = (
    *("prediction", "predictions", "pred", "preds", "y_pred"),
    *("predicted_label", "predicted_class", "pred_label", "pred_class"),
)
TRUTH = ("label", "true_label", "true", "truth", "ground_truth", "target", "y_true")
# These are the truth too often to be passed over when they disagree with the column that we would take.
MAYBE_TRUTH = ("gt", "gt_label", "true_class", "actual", "actual_label", "actual_class", "class")
_TIMM_SCORES = {"prob", "prob_0", "logit", "logit_0"}
_TIMM_ANSWERS = ("label", "label_0", "index", "index_0")
_TIMM_COLUMN = re.compile(r"(label|index|prob|logit)(_\d+)?|path|seed|group|leaked")
_YES, _NO = ("1", "true", "yes"), ("0", "false", "no", "")


@dataclass(frozen=True)
class Predictions:
    file: Path
    paths: list[str]
    labels: list[str] | None  # None where the file has no truth
    predicted: Array  # class names, of shape (seeds, images)
    lines: Array  # where each of them stands in the file
    leaked: Array
    groups: list[str]
    column: str  # the one that holds the predictions

    @property
    def numbered(self) -> bool:
        """Whether the predictions are positions in timm's list of classes."""
        return self.column.startswith("index")


def read_predictions(file: Path) -> Predictions:
    optional = {"predicted": PREDICTED, "seed": (), "leaked": (), "group": ("group_id",)}
    sheet = read_sheet(file, {"path": PATH}, optional)
    answer = _answer_column(sheet)
    truth = _truth_column(sheet, answer)
    paths = [posixpath.normpath(path.replace("\\", "/")) for path in _cells(sheet, "path")]
    predicted = [_best(cell) if answer != "predicted" else cell for cell in _cells(sheet, answer)]
    labels = _cells(sheet, truth) if truth else None
    rows = _rows_by_seed(sheet, paths, labels, from_timm=answer != "predicted")
    leaked = {paths[row] for row in _leaked_rows(sheet)}
    groups = sheet.columns.get("group") or [""] * len(paths)
    return Predictions(
        file,
        paths=[paths[row] for row in rows[0]],
        labels=labels and [labels[row] for row in rows[0]],
        predicted=np.array(predicted, object)[rows],
        lines=np.array(sheet.lines)[rows],
        leaked=np.array([paths[row] in leaked for row in rows[0]]),
        groups=[groups[row] for row in rows[0]],
        column=answer,
    )


def ambiguous_label(file: Path, cause: str) -> InputError:
    return InputError(
        f'{file}: the column "label" could be the true class or the model\'s answer: {cause}. If it is the '
        'answer, call it "predicted". If it is the true class, add a column "predicted".'
    )


def _answer_column(sheet: Sheet) -> str:
    if "predicted" in sheet.columns:
        return "predicted"
    answers = [name for name in _TIMM_ANSWERS if name in sheet.columns]
    # With no score beside it, `label` is likelier the truth: a manifest must not pass for a perfect model.
    # A column that timm does not write may hold the predictions, under a heading that we do not know.
    others = [name for name in sheet.columns if not _TIMM_COLUMN.fullmatch(name) and name not in TRUTH]
    if answers and _TIMM_SCORES.intersection(sheet.columns) and not others:
        is_timms = heading(sheet.titles["path"]) == "filename" or len(set(TRUTH) & set(sheet.columns)) > 1
        if answers[0] == "label" and not is_timms:
            raise ambiguous_label(sheet.path, "a score stands beside it, but no column of predictions")
        return answers[0]
    raise InputError(
        f"{sheet.path} has no column of predictions: its columns are {words.listed(list(sheet.columns))}. "
        'Call that column "predicted", and the true class "label".'
    )


def _truth_column(sheet: Sheet, answer: str) -> str | None:
    found = [name for name in TRUTH if name in sheet.columns and name != answer]
    for other in (*found[1:], *MAYBE_TRUTH) if found else ():
        ours, theirs = sheet.columns[found[0]], sheet.columns.get(other)
        # Names beside numbers are one truth written twice, if each name has one number.
        if theirs and ours != theirs and not _is_renaming(ours, theirs):
            row = next(row for row, cell in enumerate(ours) if cell != theirs[row])
            raise InputError(
                f'{sheet.where(row)}: the columns "{found[0]}" and "{other}" could both be the true class, '
                f'and they differ: "{ours[row]}" and "{theirs[row]}". Keep the true one, and call it "label".'
            )
    return next(iter(found), None)


def _is_renaming(first: list[str], second: list[str]) -> bool:
    one_to_one = len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))
    return one_to_one and set(first).isdisjoint(second)


def _cells(sheet: Sheet, name: str) -> list[str]:
    cells = sheet.columns[name]
    if "" in cells:
        raise InputError(f"{sheet.where(cells.index(''))}: this row has no {name}. Fill it in or delete it.")
    return cells


def _best(cell: str) -> str:
    """With --topk, timm writes a whole array into one cell, as `[3 0 7]` or `['cat' 'dog']`."""
    first = re.fullmatch(r"""\[\s*(?:'([^']*)'|"([^"]*)"|(\d+)).*\]""", cell, re.DOTALL)
    return first[first.lastindex or 0] if first else cell


def _rows_by_seed(sheet: Sheet, paths: list[str], labels: list[str] | None, from_timm: bool) -> Array:
    """Row numbers, of shape (seeds, images). The images are in the order in which they first appear."""
    seeds = sheet.columns.get("seed") or [""] * len(paths)
    if any(seeds) and not all(seeds):
        raise InputError(f"{sheet.where(seeds.index(''))}: this row has no seed, and others do. Fill it in.")
    first_row: dict[str, int] = {}
    by_seed: dict[str, dict[str, int]] = defaultdict(dict)
    for row, (path, seed) in enumerate(zip(paths, seeds, strict=True)):
        if path in by_seed[seed]:
            fix = "Run inference.py with --fullname" if from_timm else "Keep one row, or add a seed column"
            again = f"again for seed {seed}. Keep one row" if seed else f"again. {fix}"
            raise InputError(f"{sheet.where(row)}: {path} is listed {again}.")
        first = first_row.setdefault(path, row)
        if labels and labels[first] != labels[row]:
            raise InputError(
                f'{sheet.where(row)}: {path} has the label "{labels[row]}" here and "{labels[first]}" above. '
                "Every seed must be scored on the same labels."
            )
        by_seed[seed][path] = row
    for seed, rows in by_seed.items():
        if lacking := [path for path in first_row if path not in rows]:
            raise InputError(
                f"{sheet.path}: seed {seed} has no row for {words.listed(lacking, 4)}. "
                "Every seed must be scored on the same images."
            )
    return np.array([[rows[path] for path in first_row] for rows in by_seed.values()])


def _leaked_rows(sheet: Sheet) -> Iterator[int]:
    for row, cell in enumerate(sheet.columns.get("leaked", ())):
        if spelling(cell) in _YES:
            yield row
        elif spelling(cell) not in _NO:
            raise InputError(f'{sheet.where(row)}: leaked is "{cell}". Write 1 or 0.')
