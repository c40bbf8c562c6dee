"""One side of a comparison: a stored candidate, or a file of predictions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeproof.comparing.differences import StoredRun
from edgeproof.comparing.misreadings import check_shift, check_spelling, in_natural_order
from edgeproof.comparing.prediction_files import Predictions, ambiguous_label
from edgeproof.errors import InputError
from edgeproof.images.manifest import Item
from edgeproof.report import words
from edgeproof.stats.noise import Array
from edgeproof.stats.units import units_of
from edgeproof.verdict.evidence import Key


@dataclass(frozen=True)
class Side:
    name: str
    images: list[Item]
    right: Array
    leaked: Array
    units: Array | None = None  # equal for images that count as one
    checkpoints: tuple[str, ...] = ()
    origin: tuple[StoredRun, Key] | None = None
    notes: tuple[str, ...] = ()
    doubt: str | None = None  # why its score may be wrong

    @classmethod
    def from_run(cls, run: StoredRun, key: Key) -> "Side":
        holdout = run.evidence.holdout
        assert holdout  # It has a candidate.
        scored = sorted(run.evidence.trials[key].scored, key=lambda seed: seed.checkpoint)
        name, right = f"{run.evidence.run_id}:{key}", holdout.everything().right(scored)
        checkpoints = tuple(seed.checkpoint for seed in scored)
        return cls(
            name, list(run.splits["test"]), right, holdout.leaked, holdout.units, checkpoints, (run, key)
        )

    @classmethod
    def from_file(cls, file: Predictions, other: "Side | None") -> "Side":
        """The other side lends its spelling of the paths, and its labels to a file that has none."""
        paths, notes = file.paths, []
        if other and (paths := _respelled(file, other)) != file.paths:
            ours, theirs = next(pair for pair in zip(file.paths, paths, strict=True) if pair[0] != pair[1])
            notes.append(f"The paths of {file.file} were matched by their ends, such as {ours} to {theirs}.")
        if file.labels is None:
            labels = _borrowed_labels(file, paths, other)
            notes.append(f"{file.file} has no true classes, so it is scored on the other side's.")
        else:
            labels = np.array(file.labels, object)
        known, predicted = labels != "", file.predicted
        classes = in_natural_order([*labels[known], *(_classes(other) if other else ())])
        if file.numbered and not _numbers_are_names(file, classes):
            predicted = _named(file, classes)
            notes.append(
                f"The class numbers of {file.file} were read in the order of the class names, as timm "
                f"numbers folders: 0 is {classes[0]}, and {len(classes) - 1} is {classes[-1]}."
            )
        check_spelling(file.file, labels[known], predicted[:, known], file.lines[:, known])
        # A file has no hashes, so its paths stand for them.
        images = [Item(path=p, label=label, sha256=p) for p, label in zip(paths, labels, strict=True)]
        doubt = check_shift(file.file, labels[known], predicted[:, known])
        if file.labels is None and file.column == "label" and (predicted == labels)[:, known].mean() >= 0.99:
            raise ambiguous_label(
                file.file, "it matches the other side's labels on 99% of the images or more"
            )
        right, units = predicted == labels, units_of(file.groups)
        return cls(str(file.file), images, right, file.leaked, units, notes=tuple(notes), doubt=doubt)


def both_sides(a: Side | Predictions, b: Side | Predictions) -> tuple[Side, Side]:
    if isinstance(a, Predictions) and (isinstance(b, Side) or a.labels is None):
        second = b if isinstance(b, Side) else Side.from_file(b, None)
        return Side.from_file(a, second), second
    first = a if isinstance(a, Side) else Side.from_file(a, None)
    return first, b if isinstance(b, Side) else Side.from_file(b, first)


def _respelled(file: Predictions, other: Side) -> list[str]:
    """Where no path agrees, one side may start from another folder, or give bare file names."""
    theirs = {item.path for item in other.images}
    if not theirs.isdisjoint(file.paths):
        return file.paths
    by_ending = defaultdict(list)
    for item in other.images:
        for ending in _endings(item.path):
            by_ending[ending].append(item.path)
    claimed: dict[str, str] = {}
    for path in file.paths:
        found = by_ending.get(path) or [ending for ending in _endings(path) if ending in theirs][:1] or [path]
        rivals = found if len(found) > 1 else [claimed[found[0]], path] if found[0] in claimed else []
        if rivals:
            raise InputError(
                f"The images of {file.file} and {other.name} cannot be matched: "
                f"{path if len(found) > 1 else found[0]} could be {' or '.join(rivals[:2])}. "
                "Write the paths with their class folders. For timm's inference.py, add --fullname."
            )
        claimed[found[0]] = path
    return list(claimed)


def _endings(path: str) -> list[str]:
    """The longest first."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _borrowed_labels(file: Predictions, paths: Sequence[str], other: Side | None) -> Array:
    """Empty for an image that the other side lacks."""
    if other is None:
        raise InputError(
            f"Neither file says what the true classes are. Add them to {file.file} in a column "
            '"true_label", or compare it with a stored candidate.'
        )
    truth = {item.path: item.label for item in other.images}
    if truth.keys().isdisjoint(paths):
        raise InputError(
            f"{file.file} and {other.name} have no image in common: one has {paths[0]}, and the other "
            f"{other.images[0].path}. Score both on the same images."
        )
    return np.array([truth.get(path, "") for path in paths], object)


def _classes(side: Side) -> set[str]:
    """With those that have training images only: they have a number too."""
    splits = side.origin[0].splits.values() if side.origin else [side.images]
    return {item.label for images in splits for item in images}


def _numbers_are_names(file: Predictions, classes: list[str]) -> bool:
    """Classes named 0, 217 and 482 may be a larger model's outputs. An index past the last shows that."""
    positions = list(map(str, range(len(classes))))
    is_past_the_last = not set(file.predicted.flat) <= set(positions)
    return all(map(str.isdecimal, classes)) and (classes == positions or is_past_the_last)


def _named(file: Predictions, classes: list[str]) -> Array:
    names = {str(number): name for number, name in enumerate(classes)}
    if foreign := in_natural_order(set(file.predicted.flat) - names.keys()):
        raise InputError(
            f"{file.file} predicts the class numbers {words.listed(foreign, 4)}, but there are only "
            f'{len(classes)} classes, counted from 0. Write the class names in a column "predicted".'
        )
    return np.asarray(np.vectorize(names.get, otypes=[object])(file.predicted))
