"""The audit of `dataset.unknown`: pictures of objects that belong to no class."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from edgeproof.data.audit import fixed_camera
from edgeproof.data.audit.finder import CopyFinder
from edgeproof.data.audit.fingerprints import Fingerprints, Progress, open_cache
from edgeproof.data.audit.records import DatasetImage, Finding
from edgeproof.data.audit.scan import readable
from edgeproof.data.audit.units import all_units
from edgeproof.data.readers.listing import Entry, Listing
from edgeproof.data.readers.tree import list_images
from edgeproof.data.readers.videos import with_frames
from edgeproof.errors import InputError
from edgeproof.images.video import FRAME_NAME
from edgeproof.study.dataset import UNKNOWN_PARTS, Dataset


class Unknown(NamedTuple):
    samples: list[DatasetImage]
    findings: list[Finding]
    warnings: list[str]


def list_unknown(folder: Path, listing: Listing, every: int | None) -> list[Entry]:
    """Each picture's group is the folder that it is in, for `split_by: group`."""
    root, entries = listing.root, listing.entries
    if not folder.is_dir():
        raise InputError(f"dataset.unknown: {folder} is not a folder. Name a folder of pictures.")
    if folder.resolve().is_relative_to(root.resolve()):
        inside = "".join(f"{part}/" for part in folder.resolve().relative_to(root.resolve()).parts)
        if any(entry.path.startswith(inside) for entry in entries):
            raise InputError(
                f"dataset.unknown: the pictures in {folder} are also part of the dataset, so the model would "
                f"learn them as a class. Move that folder out of {root}."
            )
    if not (paths := list_images(folder)):
        raise InputError(f"dataset.unknown: {folder} holds no picture. Add pictures of objects of no class.")
    pictures = [Entry(path, "", "unknown", path.rpartition("/")[0]) for path in paths]
    return with_frames(folder, pictures, every)[0]


def audit_unknown(
    dataset: Dataset,
    entries: Sequence[Entry],
    known: Sequence[DatasetImage],
    known_cache: Fingerprints,
    progress: Progress,
) -> Unknown:
    """Leaves out copies of the dataset's images, and divides the rest into a part for each split."""
    if not (folder := dataset.unknown):
        return Unknown([], [], [])
    with open_cache(folder, "-unknown") as cache:
        files = cache.scan(folder, [entry.path for entry in entries], known_cache.last_camera(), progress)
        found, unreadable = readable(folder, entries, files, dataset)
        paths, pictures = {s.pixels: s.path for s in known}, {s.pixels for s in found}
        finder = CopyFinder([cache, known_cache], {"the dataset": paths, "unknown": pictures}, progress)
        finder.by_look = dataset.split_by == "copies"
        copies = {query: match for query, match, _ in finder.copies(pictures, "the dataset")}
        copies |= {pixels: pixels for pixels in pictures & paths.keys()}
        kept = [sample for sample in found if sample.pixels not in copies]
        if dataset.split_by != "group":
            kept = [s._replace(group=at[1] if (at := FRAME_NAME.fullmatch(s.path)) else "") for s in kept]
        if dataset.split_by in ("time", "name"):
            kept = fixed_camera.with_groups(kept, dataset, folder)[0]
        together = all_units(kept, finder, {"unknown": {s.pixels for s in kept}}, dataset.split_seed)

    findings = [
        Finding(str(folder / sample.path), "not_unknown", f"a copy of {paths[copies[sample.pixels]]}")
        for sample in found
        if sample.pixels in copies
    ]
    warnings = list(_warnings(found, known, findings, len(unreadable)))
    findings += [finding._replace(path=str(folder / finding.path)) for finding in unreadable]
    return Unknown(_in_two_parts(kept, together, dataset), findings, warnings)


def _in_two_parts(
    samples: list[DatasetImage], units: list[list[str]], dataset: Dataset
) -> list[DatasetImage]:
    if len(units) < 2:
        raise InputError(
            f"dataset.unknown: {dataset.unknown} needs at least two pictures that are not copies of each "
            "other or of the dataset's images, nor in one group: one to choose the threshold, and one to "
            "judge it. Add pictures. A few hundred are enough for most limits."
        )
    # Each unit's part is drawn from its own hash, so adding pictures moves no others.
    parts = [hashlib.sha256(f"part {dataset.split_seed} {u[0]}".encode()).digest()[0] % 2 for u in units]
    if len(set(parts)) == 1:
        parts[0] = 1 - parts[0]
    split = {pixels: UNKNOWN_PARTS[part] for unit, part in zip(units, parts, strict=True) for pixels in unit}
    group = {pixels: unit[0] for unit in units if len(unit) > 1 for pixels in unit}
    return [s._replace(split=split[s.pixels], group=group.get(s.pixels, "")) for s in samples]


def _warnings(
    found: Sequence[DatasetImage], known: Sequence[DatasetImage], copies: Sequence[Finding], n_unreadable: int
) -> Iterator[str]:
    if copies:
        yield (
            f"Left out of the unknown objects, as copies of the dataset's images: {len(copies):,} of "
            f"{len(found):,}. For example, {copies[0].path} is {copies[0].detail}."
        )
    folders = {name.casefold() for sample in found for name in sample.path.split("/")[:-1]}
    if named := sorted({sample.label for sample in known if sample.label.casefold() in folders}):
        yield (
            f"Folders of unknown objects are named like classes: {', '.join(named[:10])}. "
            "If they show those classes, remove them: a right answer would count as a fault."
        )
    if n_unreadable:
        yield f"Pictures of unknown objects that cannot be read: {n_unreadable:,}."
