"""From a map for each class to the one that is shown. It needs only numpy, since bundles hold a copy."""

from typing import Any

import numpy as np

BELL = 0.55  # its standard deviation, in cells


def evidence(scores: Any, subject: int, good: Any = ()) -> Any:
    """How much the scores, one row for each class, speak for `subject`.

    A defect is set against the good classes, and any other class against all the rest.
    """
    rivals = list(good) if len(good) and subject not in good else np.arange(len(scores)) != subject
    return scores[subject] - scores[rivals].mean(axis=0) if len(scores) > 1 else scores[subject]


def shown_class(logits: Any, good: Any = ()) -> int:
    """The answer or, in an inspection, the likeliest defect: a part is good where nothing is found."""
    return int(np.where(np.isin(np.arange(len(logits)), good), -np.inf, logits).argmax())


def enlarged(cells: Any, height: int, width: int) -> Any:
    """A value for each pixel. Each cell spreads as a bell, so that the peak can lie between two of them."""

    def spread(n_pixels: int, n_cells: int) -> Any:
        apart = (np.arange(n_pixels)[:, None] + 0.5) * n_cells / n_pixels - np.arange(n_cells) - 0.5
        return np.exp(-0.5 * (apart / BELL) ** 2) / (BELL * np.sqrt(2 * np.pi))

    usual = np.median(cells)  # the value that is assumed beyond the edges
    return usual + spread(height, cells.shape[0]) @ (cells - usual) @ spread(width, cells.shape[1]).T


def overlay(picture: Any, cells: Any, hottest: float = 0) -> Any:
    """RGB bytes, tinted from red to yellow. Full yellow is the map's own peak, or `hottest` if higher."""
    heat = enlarged(cells, *picture.shape[:2])
    floor = max(float(np.median(heat)), 0)
    heat = np.clip((heat - floor) / max(max(float(heat.max()), hottest) - floor, 1e-6), 0, 1)[..., None]
    colour = np.concatenate([np.full_like(heat, 255), 235 * heat**2, 60 * (1 - heat)], axis=2)
    # The picture's own colours fade, or a red fruit or a yellow lesion would look like heat.
    faded = 0.25 * picture + 0.75 * picture.mean(axis=2, keepdims=True)
    return (faded + 0.6 * heat**0.7 * (colour - faded)).astype(np.uint8)


def beside_answer(picture: Any, maps: Any, outputs: Any, rule: Any, decision: str) -> Any:
    """For an operator's screen: the picture with its map, or as it is for a part that was passed."""
    good = rule["good"] if rule else []
    return (
        picture if decision == "pass" else overlay(picture, evidence(maps, shown_class(outputs, good), good))
    )
