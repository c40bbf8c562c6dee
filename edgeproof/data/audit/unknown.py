"""The audit of `dataset.unknown`: pictures of objects that belong to no class."""

import hashlib
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgeproof.data.audit import fixed_camera, units
from edgeproof.data.audit.finder import CopyFinder
from edgeproof.data.audit.fingerprints import Fingerprints, Progress, open_cache
from edgeproof.data.audit.records import DatasetImage, Finding
from edgeproof.data.audit.scan import readable
from edgeproof.data.copies.pictures import Floats, Pixels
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
    return with_frames(
        folder, [Entry(path, "", "unknown", path.rpartition("/")[0]) for path in paths], every
    )[0]


def audit_unknown(
    dataset: Dataset,
    entries: Sequence[Entry],
    known: Sequence[DatasetImage],
    fingerprints: Fingerprints,
    progress: Progress,
) -> Unknown:
    if not (folder := dataset.unknown):
        return Unknown([], [], [])
    with open_cache(folder, "-unknown") as connection:
        paths = [entry.path for entry in entries]
        files = Fingerprints(connection).scan(folder, paths, fingerprints.last_camera(), progress)
        found, unreadable = readable(folder, entries, files, dataset)
        objects = _divide(found, known, dataset, connection, fingerprints, progress)
    objects.findings.extend(finding._replace(path=str(folder / finding.path)) for finding in unreadable)
    if unreadable:
        objects.warnings.append(f"Pictures of unknown objects that cannot be read: {len(unreadable):,}.")
    return objects


def _divide(
    found: Sequence[DatasetImage],
    known: Sequence[DatasetImage],
    dataset: Dataset,
    cache: sqlite3.Connection,
    known_fingerprints: Fingerprints,
    progress: Progress,
) -> Unknown:
    """Leaves out copies of the dataset's images, and divides the rest into a part for each split."""
    assert dataset.unknown
    paths = {sample.pixels: sample.path for sample in known}
    pictures = {sample.pixels for sample in found}
    fingerprints = _JoinedFingerprints(cache, known_fingerprints, pictures)
    finder = CopyFinder(cache, fingerprints, {"the dataset": paths, "unknown": pictures}, progress)
    finder.by_look = dataset.split_by == "copies"
    copies = {query: match for query, match, _ in finder.copies(pictures, "the dataset")}
    copies |= {pixels: pixels for pixels in pictures & paths.keys()}
    findings = [
        Finding(str(dataset.unknown / s.path), "not_unknown", f"a copy of {paths[copies[s.pixels]]}")
        for s in found
        if s.pixels in copies
    ]
    pictures -= copies.keys()
    kept = [sample for sample in found if sample.pixels in pictures]
    if dataset.split_by != "group":
        kept = [s._replace(group=frame[1] if (frame := FRAME_NAME.fullmatch(s.path)) else "") for s in kept]
    if dataset.split_by in ("time", "name"):
        kept = fixed_camera.with_groups(kept, dataset, dataset.unknown)[0]
    links = [(query, match) for query, match, _ in finder.copies(pictures, "unknown")]
    together = units.joined(pictures, [*links, *units.group_links(kept, pictures)], dataset.split_seed)
    if len(together) < 2:
        raise InputError(
            f"dataset.unknown: {dataset.unknown} needs at least two pictures that are not copies of each "
            "other or of the dataset's images, nor in one group: one to choose the threshold, and one to "
            "judge it. Add pictures. A few hundred are enough for most limits."
        )
    # Each unit's part is drawn from its own hash, so adding pictures moves no others.
    parts = [
        hashlib.sha256(f"part {dataset.split_seed} {unit[0]}".encode()).digest()[0] % 2 for unit in together
    ]
    if len(set(parts)) == 1:
        parts[0] = 1 - parts[0]
    places = {
        pixels: {"split": UNKNOWN_PARTS[part], "group": members[0] if len(members) > 1 else ""}
        for members, part in zip(together, parts, strict=True)
        for pixels in members
    }
    samples = [s._replace(split=places[s.pixels]["split"], group=places[s.pixels]["group"]) for s in kept]
    return Unknown(samples, findings, _warnings(found, known, findings))


def _warnings(
    found: Sequence[DatasetImage], known: Sequence[DatasetImage], copies: Sequence[Finding]
) -> list[str]:
    warnings = []
    if copies:
        warnings.append(
            f"Left out of the unknown objects, as copies of the dataset's images: {len(copies):,} of "
            f"{len(found):,}. For example, {copies[0].path} is {copies[0].detail}."
        )
    folders = {name.casefold() for sample in found for name in sample.path.split("/")[:-1]}
    if named := sorted({sample.label for sample in known if sample.label.casefold() in folders}):
        warnings.append(
            f"Folders of unknown objects are named like classes: {', '.join(named[:10])}. "
            "If they show those classes, remove them: a right answer would count as a fault."
        )
    return warnings


class _JoinedFingerprints(Fingerprints):
    """The thumbnails of the unknown objects' cache and of the dataset's, for one search among them all."""

    def __init__(self, cache: sqlite3.Connection, others: Fingerprints, own: set[str]) -> None:
        super().__init__(cache)
        self._others, self._own = others, frozenset(own)

    def small(self, pictures: Sequence[str]) -> tuple[Pixels, Floats]:
        own = np.array([pixels in self._own for pixels in pictures])
        stack, aspects = self._others.small(pictures)
        stack[own], aspects[own] = super().small([pixels for pixels in pictures if pixels in self._own])
        return stack, aspects

    def large(self, pixels: str) -> Pixels | None:
        return super().large(pixels) if pixels in self._own else self._others.large(pixels)
