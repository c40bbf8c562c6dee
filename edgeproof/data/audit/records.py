"""What an audit works on, and what it finds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from PIL import Image

from edgeproof.data.readers.listing import SPLITS, quoted, some
from edgeproof.images.decode import decode, on_disk, read_bytes
from edgeproof.images.manifest import Item, Manifest
from edgeproof.study.camera import Camera

VAL_COPIES = "val_copies"
LeakKind = Literal["identical_file", "identical_pixels", "near_duplicate", "same_source", "same_group"]
Cue = Literal["brightness", "colour cast", "image size", "file format", "border", "corner mark"]


class DatasetImage(NamedTuple):
    """A listed image that could be decoded."""

    path: str
    label: str
    split: str
    group: str
    slices: tuple[tuple[str, str], ...]
    sha256: str
    pixels: str
    size: tuple[int, int]  # the width and height of the picture


class Leak(NamedTuple):
    """Two copies of one picture, or two images of one group. `path` is in test, or failing that in val."""

    path: str
    match: str
    kind: LeakKind
    split: str
    match_split: str
    similarity: float | None  # None where only the names or the groups of the files link them
    leaked: bool  # `path` is a test image, and `match` stayed in the training or validation split

    @property
    def identical_across_splits(self) -> bool:
        return self.kind.startswith("identical") and self.split != self.match_split


class Finding(NamedTuple):
    """Something about one image. With any kind but `label_conflict`, the image is in no split."""

    path: str
    kind: Literal["unreadable", "dropped", "set_aside", "copy_in_train", "label_conflict", "not_unknown"]
    detail: str


class Shortcut(NamedTuple):
    """Something other than the object that tells some classes from the others."""

    cue: Cue
    classes: list[str]
    how: str  # what their images are or have
    score: float  # 0.5 is chance
    examples: list[str]  # typical paths of those classes
    others: list[str]  # and of the other classes

    @property
    def warning(self) -> str:
        return f"Shortcut: {self.cue}. {self.explanation}"

    @property
    def explanation(self) -> str:
        return (
            f"The training images of {some(map(quoted, self.classes))} {self.how}. "
            f"That alone tells them from the others in {self.score:.0%} of pairs, where chance is 50%. A "
            "model can learn it in place of the object, and the test split would not show that. Unless the "
            f"classes really differ so, {_CURES.get(self.cue, 'photograph all classes in one set-up')}."
        )


_CURES = {
    "image size": "crop and resize all classes alike",
    "file format": "save all classes in one format, from the camera's own files",
    "border": 'photograph all classes in one set-up, or cut the edge off with "region" under "dataset"',
    "corner mark": 'take the images again without it, or cut it off with "region" under "dataset"',
}


@dataclass(frozen=True)
class Audit:
    root: Path
    camera: Camera
    classes: list[str]
    samples: list[DatasetImage]
    made: tuple[str, ...]  # the splits that were held out of the training images
    origins: dict[str, str]  # where each split comes from, in words
    leaks: list[Leak]
    findings: list[Finding]
    warnings: list[str]
    shortcuts: list[Shortcut]  # each has its sentence among the warnings
    draws: dict[str, bytes]  # the record of the made splits, if any, under the name to ask for it by
    val_copies: list[DatasetImage]  # left out of `samples`, because train has a copy of each
    dropped: list[DatasetImage]  # left out by `on_leak: drop`
    near_duplicates_sought: bool
    units: dict[str, int]  # by path: the copies that were found and the images of one group share a number
    has_one_layout: bool  # the pictures agree in their detail, as parts in a fixture do
    unknown: Sequence[DatasetImage] = ()  # their paths start from `dataset.unknown`

    def manifest(self, split: str) -> Manifest:
        """Of a split, of a part of the unknown objects, or of VAL_COPIES."""
        everything = (*self.samples, *self.unknown)
        chosen = self.val_copies if split == VAL_COPIES else (s for s in everything if s.split == split)
        images = [Item(path=s.path, label=s.label, sha256=s.sha256) for s in chosen]
        return Manifest(classes=self.classes, images=images, camera=self.camera)

    def picture(self, path: str) -> Image.Image:
        return decode(read_bytes(self.root / on_disk(path)), self.camera)

    @property
    def counts(self) -> dict[str, int]:
        tally = Counter(sample.split for sample in self.samples)
        return {split: tally[split] for split in SPLITS}

    @property
    def unknown_counts(self) -> dict[str, int]:
        return dict(sorted(Counter(sample.split for sample in self.unknown).items(), reverse=True))

    @property
    def n_leaked(self) -> int:
        """The test images that a model will have seen a copy of, or another image of their group."""
        return len({leak.path for leak in self.leaks if leak.leaked})
