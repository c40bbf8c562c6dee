"""Datasets in the forms that users have them, as lists of images with their labels."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from edgeproof.data.readers import parquet, published, tables
from edgeproof.data.readers.directory import read_tree
from edgeproof.data.readers.folders import read_folders
from edgeproof.data.readers.listing import (
    SPLITS,
    Listing,
    class_names,
    in_listed_order,
    pooled_if_defects_are_held_out,
    splits_to_make,
)
from edgeproof.data.readers.manifests import read_manifest
from edgeproof.data.readers.tree import walk
from edgeproof.data.readers.videos import with_frames
from edgeproof.data.shapes import SAMPLED, picture_sizes, typical_aspect, typical_size
from edgeproof.errors import InputError
from edgeproof.study.dataset import Dataset
from edgeproof.study.paths import nearest_path


@dataclass(frozen=True)
class Outline:
    """A dataset before its audit. `counts` has the splits that it brings; `made` will come out of train."""

    classes: list[str]
    counts: dict[str, int]
    made: tuple[str, ...]
    aspect: float = 1.0  # the width of a typical picture over its height
    size: tuple[int, int] | None = None  # its width and height, where any picture could be read


def outline(dataset: Dataset) -> Outline:
    source, files = published.find(dataset.path), []
    if isinstance(source, published.ImageNet) and not source.folder.exists():
        classes, counts = source.outline()
        classes = in_listed_order(classes, dataset.classes)
    else:
        listing = list_dataset(dataset)
        entries = listing.entries
        paths = sorted(entry.path for entry in entries if entry.split == "train")
        paths = paths or sorted(entry.path for entry in entries)
        files = [listing.root / path for path in paths[:: len(paths) // SAMPLED + 1]]
        tally = Counter(entry.split for entry in entries)
        classes = class_names(entries, dataset.classes)
        counts = {split: tally[split] for split in SPLITS if tally[split]}
    sizes, made = picture_sizes(dataset, files), tuple(splits_to_make(counts, dataset))
    return Outline(classes, counts, made, typical_aspect(sizes), typical_size(sizes))


def list_dataset(dataset: Dataset) -> Listing:
    listing = pooled_if_defects_are_held_out(_read(dataset))
    listing.entries, notes = with_frames(listing.root, listing.entries, dataset.every)
    listing.warnings += notes
    return listing


def _read(dataset: Dataset) -> Listing:
    path = dataset.path
    if source := published.find(path):
        return read_folders(walk(source.unpack()), "stop")
    if shards := parquet.find(path):
        return shards.listing()
    if path.is_dir():
        return read_tree(walk(path), dataset)
    if not path.exists():
        raise InputError(
            f"The dataset {path} does not exist. {nearest_path(path)} "
            "Name a folder of images or a CSV manifest."
        )
    if path.suffix.lower() not in (*tables.SUFFIXES, ".parquet"):
        raise InputError(
            f"{path} is neither a folder, a CSV manifest nor a labelling tool's export. "
            'Unpack an archive first, and save a spreadsheet as "CSV UTF-8".'
        )
    return read_manifest(path)


def image_folder(dataset: Path) -> Path:
    """The folder that a dataset's image paths are relative to."""
    if source := published.find(dataset) or parquet.find(dataset):
        return source.unpack()  # This may not be the machine that audited it.
    return dataset.parent if dataset.is_file() else dataset
