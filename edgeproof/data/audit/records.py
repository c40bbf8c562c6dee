"""What an audit works on, and what it finds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from edgeproof.data.readers.listing import SPLITS
from edgeproof.images.manifest import Item, Manifest

VAL_COPIES = "val_copies"


class DatasetImage(NamedTuple):
    """A listed image that could be decoded."""

    path: str
    label: str
    split: str
    group: str
    slices: tuple[tuple[str, str], ...]
    sha256: str
    pixels: str
    short_side: int


class Leak(NamedTuple):
    """Two copies of one picture. `path` is in the test split, or failing that in the validation split."""

    path: str
    match: str
    kind: Literal["identical_file", "identical_pixels", "near_duplicate", "same_source"]
    split: str
    match_split: str
    similarity: float | None  # None for `same_source`, which only the names of the files show
    leaked: bool  # `path` is a test image, and `match` stayed in the training or validation split

    @property
    def identical_across_splits(self) -> bool:
        return self.kind.startswith("identical") and self.split != self.match_split


class Finding(NamedTuple):
    """Something about one image. With any kind but `label_conflict`, the image is in no split."""

    path: str
    kind: Literal["unreadable", "dropped", "set_aside", "copy_in_train", "label_conflict", "not_unknown"]
    detail: str


@dataclass(frozen=True)
class Audit:
    root: Path
    classes: list[str]
    samples: list[DatasetImage]
    made: tuple[str, ...]  # the splits that were held out of the training images
    leaks: list[Leak]
    findings: list[Finding]
    warnings: list[str]
    draws: dict[str, bytes]  # the record of the made splits, if any, under the name to ask for it by
    val_copies: list[DatasetImage]  # left out of `samples`, because train has a copy of each
    near_duplicates_sought: bool
    unknown: Sequence[DatasetImage] = ()  # their paths start from `dataset.unknown`

    def manifest(self, split: str) -> Manifest:
        """Of a split, of a part of the unknown objects, or of VAL_COPIES."""
        everything = (*self.samples, *self.unknown)
        chosen = self.val_copies if split == VAL_COPIES else (s for s in everything if s.split == split)
        images = [Item(path=s.path, label=s.label, sha256=s.sha256) for s in chosen]
        return Manifest(classes=self.classes, images=images)

    @property
    def counts(self) -> dict[str, int]:
        tally = Counter(sample.split for sample in self.samples)
        return {split: tally[split] for split in SPLITS}

    @property
    def unknown_counts(self) -> dict[str, int]:
        return dict(sorted(Counter(sample.split for sample in self.unknown).items(), reverse=True))

    @property
    def n_leaked(self) -> int:
        """The test images that a model will have seen a copy of."""
        return len({leak.path for leak in self.leaks if leak.leaked})
