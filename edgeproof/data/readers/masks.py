"""Pixel masks: telling them from photographs, and finding an image's own."""

import re
from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgeproof.data.readers.tree import IMAGE_NAME, list_images
from edgeproof.errors import InputError
from edgeproof.images import picture
from edgeproof.images.decode import UnreadableImageError, decode_frame, on_disk, read_bytes
from edgeproof.images.manifest import Item
from edgeproof.study.camera import Camera

SAMPLES = 5
"""Of the files that are named alike in one folder, this many are looked at."""
VOTING_MASKS = 15
MOST_COLOURS = 32
MOST_FOLDERS = 200
"""In a dataset with more, names that recur in other folders are no reason to look at each folder's pixels."""

_WORD = r"masks?|gt|ground[ _-]?truths?|labels?|ann|annots?|annotations?|seg|segm|segmentations?|trimaps?"
_FOLDER = re.compile(rf"(?:.*[\W_])?(?:{_WORD}|targets?)(?:[\W_\d].*)?|.*(?:mask|groundtruth|segmentation).*")
_AFFIXED = re.compile(rf"(.+?)[ ._-]*(?:{_WORD})(?:[ _-]\d{{1,2}})?|(?:{_WORD})[ ._-]+(.+)")
_PHOTO_AFFIX = re.compile(r"^(?:img|image|rgb)[ ._-]+|[ ._-]+(?:img|image|rgb|orig|original|raw|colou?r)$")
_LAST_WORD = re.compile(r"(?<=.)[ ._-]+[a-z]+\d?$")


class _Look(IntEnum):
    """How much like a mask a file's pixels are."""

    PHOTOGRAPH = 0
    MOSTLY_BLACK = 1
    FEW_COLOURS = 2
    MASK = 3  # few colours, one of them black


def find_masks(root: Path, paths: Iterable[str]) -> tuple[set[str], list[str]]:
    """The masks among these images, and the folders that look like masks and could also be classes.

    Both the names and the pixels must say so: "mask" is also a class of faces, and a drawing has two colours.
    """
    families: dict[tuple[str, str, bool, str], list[str]] = defaultdict(list)
    namesakes: dict[str, list[str]] = defaultdict(list)  # by name, and by folder's name and name
    for path in filter(IMAGE_NAME.search, paths):
        folder, stem, extension = _parts(path)
        families[folder, extension, _image_stem(stem) != stem, _last_word(stem)].append(path)
        for name in {stem, _PHOTO_AFFIX.sub("", stem)}:
            namesakes[name].append(path)
            namesakes[f"{_folder_name(path)}/{name}"].append(path)
    look = cache(lambda path: _look(root / on_disk(path)))

    def partners(path: str) -> list[str]:
        """A few files that it could be the mask of, first those in a folder of the same name."""
        stem = _parts(path)[1]
        names = list(dict.fromkeys((stem, _image_stem(stem), _LAST_WORD.sub("", stem))))
        keys = [*(f"{_folder_name(path)}/{name}" for name in names), *names]
        return [other for key in keys for other in namesakes.get(key, [])[:SAMPLES] if other != path]

    masks, doubtful = set(), []
    for (folder, _, is_affixed, _), family in families.items():
        is_named = is_affixed or any(map(_FOLDER.fullmatch, folder.split("/")))
        samples = family[:: max(1, len(family) // SAMPLES)][:SAMPLES]
        places = {_parts(other)[0] for path in samples for other in partners(path)}
        if not (is_named or folder in places or (places and len(families) <= MOST_FOLDERS)):
            continue
        least = _Look.MOSTLY_BLACK if is_named else _Look.FEW_COLOURS
        if any(look(path)[0] < least and look(path)[1] for path in samples):
            continue
        samples = [path for path in samples if look(path)[1]]
        photographs = {
            path: other
            for path in samples
            for other in reversed(partners(path))
            if look(other)[1] and look(other)[0] < min(look(path)[0], _Look.FEW_COLOURS)
        }
        is_paired, pairs = len(photographs) > len(samples) / 2, photographs.items()
        is_plain = {look(path)[0] for path in samples} == {_Look.MASK}
        is_beside = all(_folder_name(path) == _folder_name(other) for path, other in pairs)
        if (is_named and is_plain) or (is_paired and (is_named or is_beside)):
            masks.update(family)
        elif is_plain and len(pairs) == SAMPLES and all(look(a)[1] == look(b)[1] for a, b in pairs):
            doubtful.append(samples[0].rpartition("/")[0])
    return masks, doubtful


class Masks:
    """The files of `dataset.masks`. `images` is the folder that the manifests' paths start from."""

    def __init__(self, folder: Path, images: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"dataset.masks: {folder} is not a folder. Name the folder that has the masks.")
        self._folder, self._images = folder, images

    def files(self, path: str, label: str) -> list[Path]:
        """Those named as the image is, perhaps with `_mask`, and not in another class's folder."""
        folder, stem, _ = _parts(path)
        own = {*folder.split("/"), *label.casefold().split("/")}
        named = self._by_stem.get(stem) or self._by_stem.get(_PHOTO_AFFIX.sub("", stem), [])
        fitting = [(len(folders), file) for folders, file in named if folders <= own]
        closest = max((depth for depth, _ in fitting), default=0)
        return [self._folder / on_disk(file) for depth, file in fitting if depth == closest]

    def of(self, item: Item) -> NDArray[np.bool_] | None:
        """True on the defect, for each pixel of the picture that `open_image` gives. None without a mask."""
        if not (files := self.files(item.path, item.label)):
            return None
        size = decode_frame(read_bytes(self._images / on_disk(item.path)), item.camera).size
        marked = np.zeros(size[::-1], bool)
        for file in files:
            try:
                values = _values(file)
            except UnreadableImageError as error:
                raise InputError(f"The mask {file} cannot be read: {error}. Repair or remove it.") from None
            values = (values.max() - values if self._are_on_white else values).max(axis=2)
            if values.min() >= MOST_COLOURS and np.ptp(values):  # on a coloured ground
                values = (values != np.median([values[0], values[-1]])).astype(np.uint8)
            # Small values number the kinds of defect. Large ones may be smoothed or compressed at the edges.
            found = Image.fromarray(values > (0 if values.max() < MOST_COLOURS else values.max() // 4))
            marked |= np.asarray(found.resize(size, Image.Resampling.NEAREST))
        return np.asarray(picture.cut_region(marked, vars(item.camera)))

    @cached_property
    def _are_on_white(self) -> bool:
        """One mask alone cannot tell, since a defect may reach all of its edges."""
        paths = sorted({path for named in self._by_stem.values() for _, path in named})
        rims = (
            _has_a_white_rim(self._folder / on_disk(path)) for path in Random(0).sample(paths, len(paths))
        )
        votes = list(islice((is_white for is_white in rims if is_white is not None), VOTING_MASKS))
        return sum(votes) > len(votes) / 2

    @cached_property
    def _by_stem(self) -> dict[str, list[tuple[set[str], str]]]:
        paths, of_photographs = list_images(self._folder), None
        if self._images.resolve().is_relative_to(self._folder.resolve()):  # They lie among the photographs.
            masks, _ = find_masks(self._folder, paths)
            of_photographs = {name for path in set(paths) - masks for name in _parts(path)[0].split("/")}
            paths = sorted(masks)
        found, last_words = defaultdict(list), {_last_word(_parts(path)[1]) for path in paths}
        suffix = min(last_words) if len(last_words) == 1 else ""
        for path in paths:
            folder, stem, _ = _parts(path)
            folders = {name for name in folder.split("/") if name and not _FOLDER.fullmatch(name)}
            folders &= of_photographs or folders
            for name in {stem, _image_stem(stem), stem.removesuffix(suffix)}:
                found[name].append((folders, path))
        return found


def common_folder(masks: Iterable[str]) -> str:
    """The folder to offer as `dataset.masks`. Empty for the dataset's own."""
    first, *others = {path.partition("/")[0] for path in masks}
    return first if not others and _FOLDER.fullmatch(first.casefold()) else ""


def _parts(path: str) -> tuple[str, str, str]:
    folder, _, name = path.casefold().rpartition("/")
    stem, _, extension = name.rpartition(".")
    return folder, stem, extension


def _image_stem(stem: str) -> str:
    """`007` for `007_mask`."""
    named = _AFFIXED.fullmatch(stem)
    return named[1] or named[2] if named else stem


def _last_word(stem: str) -> str:
    """`_defect` for `007_defect`. Empty if the name ends otherwise."""
    return found[0] if (found := _LAST_WORD.search(stem)) else ""


def _folder_name(path: str) -> str:
    """The same for `crack/7.jpg` and `pixels/crack/7.png`."""
    return "".join(path.split("/")[-2:-1])


def _values(file: Path) -> NDArray[Any]:
    """Without alpha, unless that is all that the file shows."""
    frame = decode_frame(read_bytes(file), Camera(pages=(1,))).region
    colours = frame[..., : 3 if frame.shape[2] > 2 else 1]
    is_in_alpha = frame.shape[2] in (2, 4) and np.ptp(frame[..., -1]) and (colours == colours[0, 0]).all()
    return frame[..., -1:] if is_in_alpha else colours


def _has_a_white_rim(file: Path) -> bool | None:
    """None if it cannot be read, or is all white: that may mean no defect, or nothing else."""
    try:
        values = _values(file)
    except UnreadableImageError:
        return None
    is_white = (values > 0.75 * values.max()).all(axis=2)
    rim = np.concatenate([is_white[0], is_white[-1], is_white[:, 0], is_white[:, -1]])
    return bool(rim.mean() > 0.75) if not is_white.all() else None


def _look(file: Path) -> tuple[_Look, tuple[int, ...]]:
    """With its size, which is empty if it cannot be read: the audit reports that."""
    try:
        values = _values(file)
    except (UnreadableImageError, MemoryError):
        return _Look.PHOTOGRAPH, ()
    step = max(1, max(values.shape) // 128)
    pixels = values[::step, ::step].reshape(-1, values.shape[2]).astype(np.int64)
    is_black, is_white = (pixels < 16).all(axis=1), (pixels > 239).all(axis=1) & (values.dtype == np.uint8)
    is_two_toned = (is_black | is_white).mean() > 0.92  # though smoothed or compressed
    if is_two_toned or len(np.unique(pixels @ 65536 ** np.arange(values.shape[2]))) <= MOST_COLOURS:
        return _Look.MASK if is_black.any() else _Look.FEW_COLOURS, values.shape[:2]
    return _Look.MOSTLY_BLACK if is_black.mean() > 0.5 else _Look.PHOTOGRAPH, values.shape[:2]
