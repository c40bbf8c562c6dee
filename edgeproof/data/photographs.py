"""Photographs from the field: a folder, a manifest or a video, with or without labels, and with no splits."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edgeproof.data.readers.listing import Entry, composed, means_no_label, printable, some
from edgeproof.data.readers.manifests import slice_names
from edgeproof.data.readers.masks import find_masks
from edgeproof.data.readers.paths import PathFinder
from edgeproof.data.readers.tables import OPTIONAL, REQUIRED
from edgeproof.data.readers.tree import list_images
from edgeproof.data.readers.videos import with_frames
from edgeproof.data.sheets import heading, read_sheet
from edgeproof.errors import InputError
from edgeproof.images.decode import UnreadableImageError, as_text, on_disk, read_bytes
from edgeproof.images.manifest import Item, Photographs
from edgeproof.images.video import VIDEO_NAME

SUGGESTED = "suggested"
"""The column of our own list to label, which holds the file's answers."""
MOST_FRAMES = 1000
"""Of one video, unless `every` says otherwise."""


@dataclass
class Listed:
    entries: list[Entry]  # with no split. Each has every slice, and an empty label or slice says nothing.
    warnings: list[str] = field(default_factory=list)
    picked: bool = False


def folder_of(source: Path) -> Path:
    return source if source.is_dir() else source.parent


def list_photographs(source: Path, classes: Sequence[str]) -> Listed:
    """Labels are spelled as in `classes` where they differ only in letter case, spaces or hyphens."""
    if not source.exists():
        raise InputError(f"{source} does not exist. Name a folder of photographs, a CSV manifest or a video.")
    if source.is_file() and VIDEO_NAME.search(source.name):
        return Listed([Entry(as_text(source.name), "", "")])
    if source.is_file() and source.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise InputError(f"{source} is neither a folder of photographs, a CSV manifest nor a video.")
    spelling = {heading(name): name for name in classes} | {name: name for name in classes}

    def known(name: str) -> str | None:
        return spelling.get(name) or spelling.get(heading(name))

    listed = _from_folder(source, known) if source.is_dir() else _from_manifest(source)
    spelled = {
        label: known(label) or ("" if means_no_label(label) else label)
        for label in {entry.label for entry in listed.entries}
    }
    listed.entries = [entry._replace(label=spelled[entry.label]) for entry in listed.entries]
    return listed


def read_photographs(
    source: Path, classes: Sequence[str], progress: Callable[[float, str], None], every: int | None = None
) -> tuple[Photographs, list[str]]:
    """The photographs, and warnings. Unreadable files are set aside: a camera's folder often has a few."""
    folder = folder_of(source)
    listed = list_photographs(source, classes)
    slices = slice_names(_slices(listed.entries), len(listed.entries))
    entries, notes = with_frames(folder, listed.entries, every, MOST_FRAMES)
    hashes, unreadable = {}, {}
    for done, entry in enumerate(entries):
        if done % 256 == 0:
            progress(done / len(entries), f"reading photograph {done + 1:,} of {len(entries):,}")
        try:
            if printable(entry.path) != entry.path:
                raise UnreadableImageError("its name is not UTF-8: rename it")
            hashes[entry] = hashlib.sha256(read_bytes(folder / on_disk(entry.path))).hexdigest()
        except UnreadableImageError as error:
            unreadable[printable(entry.path)] = str(error)
    columns = _slices(hashes)
    photographs = Photographs(
        classes=list(classes),
        images=[Item(path=entry.path, label=entry.label, sha256=sha256) for entry, sha256 in hashes.items()],
        groups=[entry.group for entry in hashes],
        slices={name: columns[name] for name in slices},
        unreadable=unreadable,
        picked=listed.picked,
    )
    return photographs, listed.warnings + notes


def _slices(entries: Iterable[Entry]) -> dict[str, list[str]]:
    columns = defaultdict(list)
    for name, value in (pair for entry in entries for pair in entry.slices):
        columns[name].append(value)
    return columns


def _from_folder(root: Path, known: Callable[[str], str | None]) -> Listed:
    """Folders that are named as classes give labels. Any others, such as cameras or days, are a slice."""
    paths = list_images(root)
    masks, _ = find_masks(root, paths)
    if not (paths := [path for path in paths if path not in masks]):
        raise InputError(f"{root} has no images. Name a folder of photographs, or a CSV manifest.")
    folders = {folder: composed(folder).split("/") for folder in {path.rpartition("/")[0] for path in paths}}
    levels = _class_levels(list(folders.values()), known)
    listed = Listed([])
    for path in paths:
        parts = folders[path.rpartition("/")[0]]
        place = "/".join([*parts[: levels.start], *parts[levels.stop :]])
        listed.entries.append(Entry(path, "/".join(parts[levels]), "", "", (("folder", place),)))
    if masks:
        listed.warnings.append(f"Left out, since they are masks: {some(sorted(masks))}.")
    if not any(entry.label for entry in listed.entries):
        if names := sorted({parts[0] for parts in folders.values()} - {""}):
            listed.warnings.append(
                f"The folders are not named as classes, so they give no labels: {some(names)}."
            )
        if sheets := sorted(file.name for file in root.glob("*.[cC][sS][vV]")):
            listed.warnings.append(
                f"If {some(sheets)} has the labels, name that file in place of the folder."
            )
    return listed


def _class_levels(folders: Sequence[list[str]], known: Callable[[str], str | None]) -> slice:
    """The parts of a folder's path that name its class. A class such as `fruit/apple` takes two."""
    deepest, best, most = max(map(len, folders)), slice(0, 0), 0
    for start in range(deepest):
        for stop in range(start + 1, deepest + 1):
            names = {"/".join(parts[start:stop]) for parts in folders if len(parts) >= stop} - {""}
            matches = list(filter(known, names))
            # Days and cameras are numbered too, so numbers are classes only if all of them are.
            if len(matches) > most and (len(matches) == len(names) or not all(map(str.isdecimal, matches))):
                best, most = slice(start, stop), len(matches)
    return best


def _from_manifest(path: Path) -> Listed:
    optional = {**OPTIONAL, "label": REQUIRED["label"]}
    sheet = read_sheet(path, {"path": REQUIRED["path"]}, optional)
    files, blank = PathFinder(path.parent), [""] * len(sheet.lines)
    labels, groups = (sheet.columns.get(name, blank) for name in ("label", "group"))
    rows: dict[str, int] = {}
    for row, written in enumerate(sheet.columns["path"]):
        if labels[rows.setdefault(files.find(written), row)] != labels[row]:
            raise InputError(
                f"{sheet.where(row)}: {written} is listed before, with another label. Keep one row."
            )
    if not files.found_any:
        raise InputError(
            f"{path}: none of its images exists. The first would be {path.parent / next(iter(rows))}. "
            "Write the paths relative to the manifest's folder."
        )
    others = [name for name in sheet.columns if name not in ("path", "label", "group", SUGGESTED)]
    listed = Listed([], picked=SUGGESTED in sheet.columns)
    for found, row in rows.items():
        slices = tuple((name, sheet.columns[name][row]) for name in others)
        listed.entries.append(Entry(found, labels[row], "", groups[row], slices))
    if "label" not in sheet.columns:
        listed.warnings.append(f'{path.name} has no column "label", so it gives no labels.')
    return listed
