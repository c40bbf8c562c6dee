"""Manifests: a path and a label for each image, and perhaps its split, group and slices."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from edgeproof.data.readers import parquet
from edgeproof.data.readers.listing import Entry, Listing, naming, plain_split_name, some, split_named
from edgeproof.data.readers.masks import find_masks
from edgeproof.data.readers.paths import PathFinder, SuffixIndex, split_of
from edgeproof.data.readers.tables import OPTIONAL, REQUIRED, read_table
from edgeproof.data.readers.tree import Tree, walk
from edgeproof.data.sheets import Sheet
from edgeproof.errors import InputError
from edgeproof.images.decode import as_text, on_disk

MAX_SLICE_VALUES = 50


def read_manifest(path: Path) -> Listing:
    """One file, which the user named. Its paths start from its own folder."""
    reader = _ManifestReader(path.parent, None)
    reader.add(as_text(path.name), "train", folders_first=not split_named(path.stem))
    listing = reader.listing()
    if split_named(path.stem) and {entry.split for entry in listing.entries} == {"train"}:
        beside = (
            as_text(other.name) for other in sorted(path.parent.glob(f"*{path.suffix}")) if other != path
        )
        if lists := [name for name in beside if split_named(name)]:
            listing.warnings.append(
                f"Not read: {some(lists)}. To read the labels of several splits, name their folder."
            )
    return listing


def read_manifests(tree: Tree, splits: Mapping[str, str | None]) -> Listing:
    """Several files of one folder, each with its split, or with None if its images' folders give theirs."""
    reader = _ManifestReader(tree.root, tree)
    for name, split in splits.items():
        reader.add(name, split)
    listing = reader.listing()
    if unused := [name for name in tree.label_files() if name not in splits]:
        listing.warnings.append(naming("These files were not read", unused))
    return listing


class _ManifestReader:
    def __init__(self, root: Path, tree: Tree | None) -> None:
        self._root, self._tree = root, tree
        self._entries: dict[tuple[str, str], Entry] = {}
        self._repeated: list[str] = []
        self._warnings: list[str] = []

    def add(self, name: str, split: str | None, folders_first: bool = False) -> None:
        """With `folders_first`, `split` counts only if the images do not lie in folders of several splits."""
        path = self._root / on_disk(name)
        sheet = parquet.read_metadata(path) if path.suffix == ".parquet" else read_table(path)
        columns, slices = sheet.columns, _slice_columns(sheet)
        paths = self._paths(sheet, name)
        if "split" in columns:
            splits = [_split(sheet, row) for row in range(len(paths))]
        elif folders_first and (splits := _splits_of_folders(paths)):
            self._warnings.append(f'{name} has no column "split", so its images\' folders give the splits.')
        else:
            splits = [split or split_of(found) or "train" for found in paths]
        for row, found in enumerate(paths):
            entry = Entry(
                path=found,
                label=columns["label"][row],
                split=splits[row],
                group=columns["group"][row] if "group" in columns else "",
                slices=tuple((column, columns[column][row]) for column in slices if columns[column][row]),
            )
            first = self._entries.setdefault((entry.path, entry.split), entry)
            if first != entry:
                raise InputError(
                    f"{sheet.where(row)}: {columns['path'][row]} is listed before, with another "
                    f"{'label' if first.label != entry.label else 'group or slice'}. Keep one of the rows."
                )
            if first is not entry:
                self._repeated.append(columns["path"][row])

    def listing(self) -> Listing:
        if self._repeated:
            self._warnings.append(naming("Listed more than once, and counted once", self._repeated))
        listed = {path for path, _ in self._entries}
        if self._tree and (unlisted := [path for path in self._tree.images() if path not in listed]):
            self._warnings.append(naming("Left out, since they have no label", unlisted))
        masks, _ = find_masks(self._root, sorted(listed))
        if masks and masks != listed:
            self._warnings.append(naming("Left out, since they are masks", sorted(masks)))
        entries = [entry for entry in self._entries.values() if entry.path not in masks or masks == listed]
        return Listing(self._root, entries, self._warnings)

    def _paths(self, sheet: Sheet, name: str) -> list[str]:
        """As written, if any of them exists. Otherwise they are ids or bare names, and are looked for."""
        files = PathFinder(self._root)
        written = [files.find(path, posixpath.dirname(name)) for path in sheet.columns["path"]]
        if files.found_any:
            return written
        found, first = list(self._search(sheet, name)), dict[str, str]()
        for row, (path, cell) in enumerate(zip(found, sheet.columns["path"], strict=True)):
            if not path and re.fullmatch(r"\d[.,]\d+E\+\d+", cell):
                raise InputError(
                    f'{sheet.where(row)}: a spreadsheet has rounded the id "{cell}". Take the ids from the '
                    "original file again, and import their column as text."
                )
            if path and first.setdefault(path, cell) != cell:
                raise InputError(
                    f'{sheet.where(row)}: both "{first[path]}" and "{cell}" could be {path}. Write the paths '
                    "relative to the manifest's folder."
                )
        if not any(found):
            raise InputError(
                f"{sheet.path}: none of its images exists. The first would be {self._root / written[0]}. "
                "Put the images in or below the manifest's folder, or write their paths relative to it."
            )
        return [path or missing for path, missing in zip(found, written, strict=True)]

    def _search(self, sheet: Sheet, name: str) -> Iterator[str | None]:
        if not self._tree:
            tree = walk(self._root)
            self._tree = tree.without(find_masks(self._root, tree.images())[0].__contains__)
        endings, columns = SuffixIndex(self._tree.images()), sheet.columns
        of_file = split_named(sheet.path.stem) or split_of(name) or "train"
        for row, (path, label) in enumerate(zip(columns["path"], columns["label"], strict=True)):
            split = _split(sheet, row) if "split" in columns else of_file
            yield endings.find(path, label, split, sheet.where(row))


def _split(sheet: Sheet, row: int) -> str:
    cell = sheet.columns["split"][row]
    if split := split_named(cell):
        return split
    raise InputError(f'{sheet.where(row)}: the split is "{cell}". Write train, val or test.')


def _splits_of_folders(paths: Sequence[str]) -> list[str]:
    """Empty, unless every image lies in a split's folder. Folders that all of them share do not count."""
    folders = [path.split("/")[:-1] for path in paths]
    shared = next((at for at, names in enumerate(zip(*folders, strict=False)) if len(set(names)) > 1), 0)
    splits = [next(filter(None, map(plain_split_name, names[shared:])), "") for names in folders]
    return splits if all(splits) and len(set(splits)) > 1 else []


def _slice_columns(sheet: Sheet) -> list[str]:
    others = [name for name in sheet.columns if name not in REQUIRED and name not in OPTIONAL]
    for name in others:
        # Under a heading that we do not know, a user's splits would silently give way to ours.
        values = set(sheet.columns[name])
        if "split" not in sheet.columns and 1 < len(values) <= 3 and all(map(split_named, values)):
            raise InputError(f'{sheet.path}: the column "{name}" seems to hold splits. Call it "split".')
        if "split" not in sheet.columns and len(values) == 2 and plain_split_name(name.removeprefix("is_")):
            raise InputError(
                f'{sheet.path}: the column "{name}" seems to mark a split. Replace it with a column "split" '
                f'of train, val and test. If it means something else, call it "slice_{name}".'
            )
    return slice_names({name: sheet.columns[name] for name in others}, len(sheet.lines))


def slice_names(columns: Mapping[str, Sequence[str]], n_rows: int) -> list[str]:
    """Those named so, and any other that sorts the images into a few kinds, as ids and times do not."""
    limit = min(MAX_SLICE_VALUES, n_rows - 1)
    return [
        name for name, cells in columns.items() if name.startswith("slice") or 1 < len(set(cells)) <= limit
    ]
