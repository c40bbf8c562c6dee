"""Signs that a file's predictions do not mean what they seem to, so that its score would be wrong."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from edgeproof.data.readers.listing import spelling
from edgeproof.errors import InputError
from edgeproof.report import words
from edgeproof.stats.classic import mcnemar
from edgeproof.stats.noise import Array

SHIFT_GAIN = 0.2
"""Undoing a shift must raise the accuracy by this much before the shift is believed."""


def in_natural_order(names: Iterable[str]) -> list[str]:
    """As timm numbers class folders: whatever the letter case, and with `a2` before `a10`."""

    def key(name: str) -> list[tuple[int, str]]:
        parts = re.split(r"(\d+)", name.lower())
        return [(len(p.lstrip("0")), p.lstrip("0")) if p.isdecimal() else (0, p) for p in parts]

    return sorted(sorted(set(names)), key=key)


def check_spelling(file: Path, labels: Array, predicted: Array, lines: Array) -> None:
    """A class spelled two ways would be scored as wrong without a word."""
    known = set(labels)
    spellings = {spelling(label): label for label in known}
    for guess in dict.fromkeys(predicted.flat):
        if guess not in known and (label := spellings.get(spelling(guess))):
            raise InputError(
                f'{file}, line {lines[predicted == guess].min()}: the prediction "{guess}" looks like the '
                f'label "{label}". Spell each class the same way in both columns.'
            )
    if known.isdisjoint(predicted.flat):
        raise InputError(
            f'{file}: no prediction is among the labels: one has "{predicted.flat[0]}" and the other '
            f'"{labels[0]}". Write both as class names, or both as class numbers.'
        )


def check_shift(file: Path, labels: Array, predicted: Array) -> str | None:
    """A warning if the predictions fit far better moved by one. Where that is certain, an InputError."""
    right = predicted == labels
    for how, moved in _shifts(labels, predicted):
        better = moved == labels
        # Seeds share their images, so the test counts images and not rows.
        gained, lost = ((x & ~y).mean(axis=0).sum() for x, y in ((better, right), (right, better)))
        if better.mean() < right.mean() + SHIFT_GAIN or mcnemar(gained, lost) > 0.001:
            continue
        finding = (
            f"{file}: the predictions seem to be shifted by one. As written, {words.percent(right.mean())} "
            f"are right; {how}, {words.percent(better.mean())} would be."
        )
        never, foreign = set(labels) - set(predicted.flat), set(predicted.flat) - set(labels)
        if never and foreign:
            raise InputError(
                f'{finding} "{min(never)}" is never predicted, and "{min(foreign)}" is no label. '
                "A background class, or counting from 1, does that. Number both columns the same way."
            )
        return f"{finding} Check how the file was made before you trust this comparison."
    return None


def _shifts(labels: Array, predicted: Array) -> Iterator[tuple[str, Array]]:
    names = {*labels, *predicted.flat}
    for order in dict.fromkeys((tuple(in_natural_order(names)), tuple(sorted(names)))):
        for step, which in ((-1, "before"), (1, "after")):
            neighbour = {name: order[(at + step) % len(order)] for at, name in enumerate(order)}
            moved = np.vectorize(neighbour.get, otypes=[object])(predicted)
            yield f"if each meant the class {which} it", moved
    for step, which in ((-1, "above"), (1, "below")):
        yield f"if each belonged to the row {which}", np.roll(predicted, step, axis=1)
