"""Pixel masks: telling them from photographs, and finding an image's own."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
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
MOST_COLOURS = 32
MOST_FOLDERS = 200
"""In a dataset with more, names that recur in other folders are no reason to look at each folder's pixels."""

_WORD = r"masks?|gt|ground[ _-]?truths?|labels?|ann|annots?|annotations?|seg|segm|segmentations?|trimaps?"
_FOLDER = re.compile(rf"(?:.*[\W_])?(?:{_WORD})(?:[\W_\d].*)?|segmentation\w+", re.IGNORECASE)
_AFFIXED = re.compile(rf"(.+?)[ ._-]*(?:{_WORD})(?:[ _-]\d{{1,2}})?|(?:{_WORD})[ ._-]+(.+)", re.IGNORECASE)
_LOSSLESS = ("png", "bmp", "tif", "tiff", "gif", "pgm", "pbm")


def find_masks(root: Path, paths: Iterable[str]) -> tuple[set[str], list[str]]:
    """The masks among these images, and the folders that look like masks and could also be classes.

    Both the names and the pixels must say so: "mask" is also a class of faces, and a drawing has two colours.
    """
    families: dict[tuple[str, str, bool], list[str]] = defaultdict(list)
    namesakes: dict[str, list[str]] = defaultdict(list)
    for path in filter(IMAGE_NAME.search, paths):
        folder, stem, extension = _parts(path)
        families[folder, extension, _image_stem(stem) != stem].append(path)
        namesakes[stem].append(path)
    look = cache(lambda path: _look(root / on_disk(path)))

    def has_photograph(path: str, beside: bool) -> bool:
        """One of the same name and size, in the same folder or in another."""
        folder, stem, _ = _parts(path)
        others = [other for other in namesakes[stem] if (_parts(other)[0] == folder) == beside][:SAMPLES]
        return any(look(other) == (False, look(path)[1]) for other in others)

    masks, doubtful = set(), []
    for (folder, extension, is_affixed), family in families.items():
        is_named = is_affixed or any(map(_FOLDER.fullmatch, folder.split("/")))
        twins = [_parts(path)[0] for path in namesakes[_parts(family[0])[1]] if path != family[0]]
        may_pair = folder in twins or (twins and len(families) <= MOST_FOLDERS)
        if not is_named and not (extension in _LOSSLESS and may_pair):
            continue
        samples = family[:: max(1, len(family) // SAMPLES)][:SAMPLES]
        if not all(look(path)[0] for path in samples):
            continue
        if is_named or all(has_photograph(path, beside=True) for path in samples):
            masks.update(family)
        elif len(samples) == SAMPLES and all(has_photograph(path, beside=False) for path in samples):
            doubtful.append(folder)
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
        fitting = [(len(folders), file) for folders, file in self._by_stem.get(stem, ()) if folders <= own]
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
                values = _values(file).max(axis=2)
            except UnreadableImageError as error:
                raise InputError(f"The mask {file} cannot be read: {error}. Repair or remove it.") from None
            # Small values number the kinds of defect. Large ones may be smoothed or compressed at the edges.
            found = Image.fromarray(values > (0 if values.max() < MOST_COLOURS else values.max() // 4))
            marked |= np.asarray(found.resize(size, Image.Resampling.NEAREST))
        return np.asarray(picture.cut_region(marked, vars(item.camera)))

    @cached_property
    def _by_stem(self) -> dict[str, list[tuple[set[str], str]]]:
        paths, of_photographs = list_images(self._folder), None
        if self._images.resolve().is_relative_to(self._folder.resolve()):  # They lie among the photographs.
            masks, _ = find_masks(self._folder, paths)
            of_photographs = {name for path in set(paths) - masks for name in _parts(path)[0].split("/")}
            paths = sorted(masks)
        found = defaultdict(list)
        for path in paths:
            folder, stem, _ = _parts(path)
            folders = {name for name in folder.split("/") if name and not _FOLDER.fullmatch(name)}
            folders &= of_photographs or folders
            for name in {stem, _image_stem(stem)}:
                found[name].append((folders, path))
        return found


def common_folder(masks: Iterable[str]) -> str:
    """The folder to offer as `dataset.masks`. Empty for the dataset's own."""
    first, *others = {path.partition("/")[0] for path in masks}
    return first if not others and _FOLDER.fullmatch(first) else ""


def _parts(path: str) -> tuple[str, str, str]:
    folder, _, name = path.casefold().rpartition("/")
    stem, _, extension = name.rpartition(".")
    return folder, stem, extension


def _image_stem(stem: str) -> str:
    """`007` for `007_mask`."""
    named = _AFFIXED.fullmatch(stem)
    return named[1] or named[2] if named else stem


def _values(file: Path) -> NDArray[Any]:
    frame = decode_frame(read_bytes(file), Camera(pages=(1,))).region
    return frame[..., : 3 if frame.shape[2] > 2 else 1]


def _look(file: Path) -> tuple[bool | None, tuple[int, ...]]:
    """Whether it looks like a mask, and its size. None if it cannot be read: the audit reports that."""
    try:
        values = _values(file)
    except (UnreadableImageError, MemoryError):
        return None, ()
    step = max(1, max(values.shape) // 128)
    pixels = values[::step, ::step].reshape(-1, values.shape[2]).astype(np.int64)
    is_black, is_white = (pixels < 16).all(axis=1), (pixels > 239).all(axis=1) & (values.dtype == np.uint8)
    has_few_colours = len(np.unique(pixels @ 65536 ** np.arange(values.shape[2]))) <= MOST_COLOURS
    is_two_toned = (is_black | is_white).mean() > 0.92  # though smoothed or compressed
    return bool(is_black.any() and (has_few_colours or is_two_toned)), values.shape[:2]
