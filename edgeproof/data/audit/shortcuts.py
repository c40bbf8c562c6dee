"""Shortcuts: something other than the object that tells the classes apart, and that a model would learn.

Each cue is one number for each training image. Its score is the share of pairs, one image from each side,
that this number alone puts in the right order (the area under the ROC curve).
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeproof.data.audit.records import Cue, DatasetImage, Shortcut
from edgeproof.data.audit.units import Search, group_links, joined
from edgeproof.data.copies.pictures import Mask, Pixels

MOST_OF_A_CLASS = 200
MOST_CLASSES = 100
MOST_OF_A_PART = 20
"""A larger group or set of copies is taken to hold many parts, as a day's photographs do."""
FAR_BETTER = ((5, 10, 30), (0.85, 0.93, 0.99))
"""The least score, by the number of classes: among many products, some really are the reddest."""
GOES_ALONG = 0.78
"""The least score of a picture's lowest and highest values: light and a colour cast shift both."""
RISK = 0.002
"""The chance of a false alarm, for each cue."""
VISIBLE = 3
"""The least difference that counts, in grey levels."""
MARK = 35
"""The least step that a mark makes, as a distance between two colours."""
EVEN = 1.6
"""A cast moves a picture's lowest and highest values alike, within this factor."""
COLOURED = 60
"""A difference in hue of this many levels, over the whole picture, is a product's colour and no cast."""
COLOURFUL = 25
"""The spread of hues within a picture's surround, above which it is no plain ground."""
CORNER = 5
"""The side of a corner, in cells of the preview."""
EXAMPLES = 4

Values = NDArray[Any]


class _Cut(NamedTuple):
    """Some classes against the others, by one cue."""

    score: float
    side: Mask  # the images with the higher values
    values: Values


def sample(images: Sequence[DatasetImage]) -> list[DatasetImage]:
    """Of the largest classes, each picture once, drawn by its hash."""
    by_class = defaultdict(list)
    for image in sorted({image.pixels: image for image in images}.values(), key=lambda image: image.pixels):
        by_class[image.label].append(image)
    largest = sorted(by_class.values(), key=len, reverse=True)[:MOST_CLASSES]
    return [image for members in largest for image in members[:MOST_OF_A_CLASS]]


def one_of_each_part(
    drawn: Sequence[DatasetImage], listed: Sequence[DatasetImage], search: Search
) -> list[int]:
    """Positions in `drawn`. Six exposures of one cracked part are no more evidence than one of them.

    `listed` has the dataset's own groups, without the blocks that `split_by` cuts.
    """
    pictures, sizes = {image.pixels for image in listed}, Counter(image.group for image in listed)
    grouped = [image for image in listed if sizes[image.group] <= MOST_OF_A_PART]
    links = [*search({image.pixels for image in drawn}), *group_links(grouped, pictures)]
    units = (unit for unit in joined(pictures, links, seed=0) if len(unit) <= MOST_OF_A_PART)
    part = {pixels: unit[0] for unit in units for pixels in unit}
    return sorted({(part.get(i.pixels, i.pixels), i.label): at for at, i in enumerate(drawn)}.values())


def find_shortcuts(
    images: Sequence[DatasetImage], previews: Pixels, formats: Sequence[str]
) -> list[Shortcut]:
    """At most one for each cue."""
    if len({image.label for image in images}) < 2:
        return []
    classes = _Classes(images)
    found = [
        *_of_files(classes, images, formats),
        *_of_light(classes, previews),
        *_of_corners(classes, previews),
    ]
    best = {shortcut.cue: shortcut for shortcut in sorted(found, key=lambda shortcut: shortcut.score)}
    if {"border", "corner mark"} <= best.keys() and best["border"].how.endswith("edge"):
        del best["corner mark"]  # It is where the edge turns.
    return list(best.values())[::-1]


def share_a_template(previews: Pixels) -> bool:
    """Whether pictures drawn at random agree in their detail, as parts under a fixed camera do."""
    grey = previews.mean(axis=3)
    slopes = np.hstack([np.diff(grey, axis=axis).reshape(len(grey), -1) for axis in (1, 2)])
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-6
    return len(grey) >= 20 and bool(np.median((slopes[1:] * slopes[:-1]).sum(axis=1)) > 0.8)


class _Classes:
    def __init__(self, images: Sequence[DatasetImage]) -> None:
        self._images = images
        self.names, labels = np.unique([image.label for image in images], return_inverse=True)
        self.members = [labels == label for label in range(len(self.names))]
        self._least = float(np.interp(len(self.names), *FAR_BETTER))

    def cuts(self, values: Values) -> Iterator[_Cut]:
        """Sorts the classes by their values, and gives each cut of that order that clearly beats chance."""
        ranks, side, count = _ranks(values), np.zeros(len(values), bool), len(self.names)
        for taken, members in enumerate(sorted(self.members, key=lambda m: -ranks[m].mean())[:-1], 1):
            side = side | members
            if self.is_clear(score := float(_score(ranks, side)), side, math.comb(count, taken)):
                yield _Cut(score, side, values)

    def is_clear(self, score: float, side: Mask, tries: int) -> bool:
        """By Mann and Whitney's test, which allows for the number of `tries` that this is the best of."""
        error = math.sqrt((len(side) + 1) / (12 * side.sum() * (~side).sum()))
        return score >= self._least and math.erfc((score - 0.5) / error / math.sqrt(2)) / 2 * tries < RISK

    def shortcut(self, cue: Cue, cut: _Cut, higher: str, lower: str = "") -> Shortcut:
        """The side with fewer classes is named. `higher` and `lower` describe the two sides."""
        above = [str(name) for name, m in zip(self.names, self.members, strict=True) if cut.side[m].all()]
        is_above = not lower or len(above) <= len(self.names) / 2
        side = cut.side if is_above else ~cut.side

        def typical(chosen: Mask) -> list[str]:
            rows = np.flatnonzero(chosen)
            nearest = np.argsort(np.abs(cut.values[rows] - np.median(cut.values[rows])), kind="stable")
            return [self._images[row].path for row in rows[nearest[:EXAMPLES]]]

        named = above if is_above else sorted(set(map(str, self.names)) - set(above))
        return Shortcut(
            cue, named, higher if is_above else lower, round(cut.score, 3), typical(side), typical(~side)
        )


def _of_files(
    classes: _Classes, images: Sequence[DatasetImage], formats: Sequence[str]
) -> Iterator[Shortcut]:
    width, height = np.array([image.size for image in images], float).T
    for values, words in (
        (width * height, ("are larger", "are smaller")),
        (width / height, ("are wider", "are taller")),
    ):
        yield from (classes.shortcut("image size", cut, *words) for cut in classes.cuts(values))
    sizes = ["{} x {} px".format(*image.size) for image in images]
    kinds: dict[Cue, list[str]] = {"image size": sizes, "file format": [f"{name} files" for name in formats]}
    for cue, cells in kinds.items():
        for kind, _ in Counter(cells).most_common(len(classes.names))[::-1]:
            cuts = classes.cuts((np.array(cells) == kind).astype(float))
            yield from (classes.shortcut(cue, cut, f"are {kind}") for cut in cuts)


def _of_light(classes: _Classes, previews: Pixels) -> Iterator[Shortcut]:
    """Judged towards the edge of the picture, because in its middle the objects are meant to differ."""
    red, green, blue = np.moveaxis(previews.astype(np.float32), 3, 0)
    planes = [0.299 * red + 0.587 * green + 0.114 * blue, red - blue, green - (red + blue) / 2]
    inwards = np.minimum(np.arange(len(red[0])), np.arange(len(red[0]))[::-1])
    depth = np.minimum.outer(inwards, inwards)
    middles = [plane[:, depth > CORNER].mean(axis=1) for plane in planes]
    surrounds = [plane[:, (depth > 0) & (depth < CORNER)] for plane in planes]
    is_colourful = np.median(np.hypot(*(values.std(axis=1) for values in surrounds[1:]))) > COLOURFUL
    spreads = np.array(
        [middle - around.mean(axis=1) for middle, around in zip(middles, surrounds, strict=True)]
    ).T

    def chance(side: Mask) -> float:
        """The standard error of the difference between the middle's gap and the surround's."""
        return math.sqrt(sum(spreads[part].var(axis=0).sum() / part.sum() for part in (side, ~side)))

    for at, (higher, lower) in enumerate(
        (("brighter", "darker"), ("warmer", "bluer"), ("greener", "pinker"))
    ):
        surround, edge = surrounds[at].mean(axis=1), np.median(planes[at][:, depth == 0], axis=1)
        ends = np.quantile(surrounds[at], (0.1, 0.9), axis=1)
        for cut in (
            cut for values in (surround, planes[at].mean(axis=(1, 2))) for cut in classes.cuts(values)
        ):
            gap, inner = _gap(surround, cut.side), [_gap(middle, cut.side) for middle in middles]
            hue = math.hypot(*(_gap(values, cut.side) for values in surrounds[1:]))
            # Light moves the lowest values and the highest. Red fruit adds red, and leaves the rest.
            least, most = sorted(_gap(values, cut.side) for values in ends)
            is_even = least > most / (EVEN if at else 2 * EVEN)
            is_even &= all(_score(_ranks(values), cut.side) > GOES_ALONG for values in ends)
            if gap < VISIBLE or not is_even or min(hue, math.hypot(*inner[1:])) > COLOURED:
                continue
            if not at and hue > gap:  # Another colour is also another brightness.
                continue
            # In a colourful scene the objects reach the edge too, but they differ more in the middle.
            outer = [_gap(values, cut.side) for values in surrounds]
            if is_colourful and math.dist(inner, outer) > math.hypot(*outer) / 5 + chance(cut.side):
                continue
            if max(map(abs, inner)) < gap / 3:
                words = (f"have a {word} background" for word in (higher, lower))
                yield classes.shortcut("border", cut, *words)
            else:
                words = (f"are {word}, right up to the border" for word in (higher, lower))
                yield classes.shortcut("colour cast" if at else "brightness", cut, *words)
        for cut in classes.cuts(edge):
            if _gap(edge, cut.side) > max(2 * VISIBLE, 3 * abs(_gap(surround, cut.side))):
                yield classes.shortcut("border", cut, f"have a {higher} edge", f"have a {lower} edge")


def _of_corners(classes: _Classes, previews: Pixels) -> Iterator[Shortcut]:
    """A mark makes a sharp step, at one place, in the pictures of its class. A border makes it all along."""
    steps, places = [], []
    for (down, top), (across, left) in product(((1, "top"), (-1, "bottom")), ((1, "left"), (-1, "right"))):
        turned = previews[:, ::down, ::across].astype(np.int16)
        for grid in (turned, turned.swapaxes(1, 2)):
            step = grid[:, :CORNER] - grid[:, 2 : CORNER + 2]
            own = step[:, :, :CORNER] - np.median(step[:, :, CORNER:], axis=2, keepdims=True)
            steps.append(own.reshape(len(previews), -1, 3).astype(np.float32))
            places += [f"{top} {left}"] * CORNER**2
    cells = np.concatenate(steps, axis=1)
    everywhere = np.median(cells, axis=0)
    for members in classes.members:
        usual = np.median(cells[members], axis=0)
        others = np.median(cells[~members], axis=0) if members.mean() > 0.1 else everywhere
        marked = np.flatnonzero(np.linalg.norm(usual, axis=1) > np.linalg.norm(others, axis=1) + MARK)
        likeness = np.einsum("icb,cb->ic", cells[:, marked], (usual - others)[marked])
        if marked.size:
            scores = _score(_ranks(likeness), members)
            if classes.is_clear(scores.max(), members, len(places) * len(classes.names)):
                cut = _Cut(float(scores.max()), members, likeness[:, scores.argmax()])
                where = places[marked[scores.argmax()]]
                yield classes.shortcut("corner mark", cut, f"have a mark in the {where} corner")


def _gap(values: Values, side: Mask) -> float:
    return float(values[side].mean() - values[~side].mean())


def _ranks(values: Values) -> Values:
    from scipy.stats import rankdata

    return np.asarray(rankdata(values, axis=0))


def _score(ranks: Values, side: Mask) -> Any:
    return (ranks[side].mean(axis=0) - (side.sum() + 1) / 2) / (~side).sum()
