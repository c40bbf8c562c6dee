"""One audit, from a dataset's path to its findings."""

import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from edgeproof.data.audit import camera, checks, frames, leaks, shortcuts, sources, splits, unknown
from edgeproof.data.audit.finder import Finder
from edgeproof.data.audit.fingerprints import Fingerprint, Fingerprints, Progress
from edgeproof.data.audit.records import Audit, DatasetImage, Finding
from edgeproof.data.audit.top_up import top_up
from edgeproof.data.audit.units import Search, group_links, joined
from edgeproof.data.readers import list_dataset
from edgeproof.data.readers.listing import (
    Entry,
    Listing,
    class_names,
    path_key,
    printable,
    require_classes,
    splits_to_make,
)
from edgeproof.data.readers.masks import Masks
from edgeproof.errors import InputError, StageError
from edgeproof.study.camera import Camera
from edgeproof.study.dataset import Dataset
from edgeproof.system import settings
from edgeproof.system.hashing import hash_json

CACHE_VERSION = 9
"""Raise it when decoding, the thumbnails or the search would give another answer."""
CACHE_DAYS = 60
"""The cache of a dataset that has not been audited for this long is deleted."""
_SETTING_ADVICE = {
    "cannot hold the region": 'Correct "region" under "dataset" in the study file (--region), or remove '
    "those frames. The region is x, y, width and height.",
    " page": 'Say which to read under "dataset" in the study file (--pages for `edgeproof audit`): '
    '"pages: 1" for the first, or "pages: [1, 2, 3]" for red, green and blue.',
}
"""For frames that are sound and do not fit the settings, by words that their problem has."""

Listed = TypeVar("Listed", Entry, DatasetImage)
History = Callable[[str], splits.StoredSplits | None]
"""Finds an earlier audit's draw by its name. Where it has none, this machine's own record is used."""


def audit(
    dataset: Dataset,
    progress: Progress = lambda fraction, text: None,
    history: History = lambda name: None,
    learned: Collection[str] = (),
    with_units: bool = False,
    least_classes: int = 2,
) -> Audit:
    """Identical images across splits are reported, or dropped. Stopping for them is up to the caller.

    `learned` has the hashes of the files that a warm start was trained on. They are unfit for validation.
    `with_units` also looks for copies within train, which takes several times as long.
    """
    listing = list_dataset(dataset)
    class_names(listing.entries, dataset.classes)  # refuses a wrong class before the slow part
    require_classes(listing.entries, dataset.classes, least_classes)
    mask_notes = _check_masks(dataset.masks, listing) if dataset.masks else []
    others = unknown.list_unknown(dataset.unknown, listing, dataset.every) if dataset.unknown else []
    with _cache(dataset.path) as connection:
        fingerprints = Fingerprints(connection)
        files = _scan(listing, dataset, fingerprints, progress)
        samples, findings = _readable(listing.entries, files)
        if findings and (dataset.on_unreadable == "stop" or not samples):
            raise _unreadable(listing.root, findings)

        given: dict[str, set[str]] = defaultdict(set)
        for sample in samples:
            given[sample.split].add(sample.pixels)
        finder = Finder(connection, fingerprints, given, progress)
        fractions = splits_to_make({entry.split for entry in listing.entries}, dataset)
        warnings, as_listed = [*listing.warnings, *mask_notes], samples
        if dataset.split_by == "copies" and finder.is_of_a_fixed_camera():
            dataset, warning = _for_frames(dataset, samples, draws_test="test" in fractions)
            warnings.append(warning)
        if dataset.split_by != "copies":
            finder.by_look = False
            samples, warning = frames.with_groups(samples, dataset, listing.root)
            warnings.append(warning)
        warnings += _link_by_name(samples, given, finder)

        draws = _Draws(dataset.path, history)
        if fractions:
            name = _draw_name("splits", fractions, dataset)
            samples, set_aside, stored = _hold_out(
                samples, draws.read(name), fractions, dataset.split_seed, finder
            )
            draws.write(name, stored)
            findings += set_aside
        moved = set(_top_up(samples, dataset, draws, finder, learned) if dataset.min_val_images else ())
        samples = [sample._replace(split="val") if sample in moved else sample for sample in samples]
        if dataset.split_by in ("time", "name"):
            samples = frames.blocks_within_splits(samples, as_listed)
        pairs = leaks.pair_up(samples, _near_duplicates(samples, finder))
        units = _units(samples, finder, given, dataset.split_seed) if with_units else {}
        drawn = shortcuts.sample([sample for sample in samples if sample.split == "train"])
        sketches = fingerprints.sketches([sample.pixels for sample in drawn])
        objects = _audit_unknown(dataset, others, samples, fingerprints, progress)

    # The search for copies had to read the frames before the splits were drawn. Only now is train known.
    chosen = camera.choose(dataset, [files[sample.path] for sample in _training(samples)])
    warnings += camera.notes(chosen, {sample.path: files[sample.path] for sample in samples})
    cues = shortcuts.find_shortcuts(drawn, sketches, [files[sample.path].format for sample in drawn])
    warnings += [shortcut.warning for shortcut in cues]
    is_ungrouped = finder.by_look and not any(sample.group for sample in samples)
    if is_ungrouped and drawn and shortcuts.share_a_template(sketches):
        warnings.append(frames.LOOK_ALIKE)
    findings += checks.label_conflicts(samples)
    dropped = leaks.outranked(samples) if dataset.on_leak == "drop" else {}
    if dropped:
        findings += [
            Finding(s.path, "dropped", f"the same picture as {kept.path}") for s, kept in dropped.items()
        ]
        samples = [sample for sample in samples if sample not in dropped]
        gone = {(sample.path, sample.split) for sample in dropped}
        pairs = [
            leak._replace(leaked=False) if (leak.match, leak.match_split) in gone else leak for leak in pairs
        ]
    pairs = leaks.with_divided_groups(samples, pairs)
    seen = [sample for sample in samples if sample.split == "val" and sample.sha256 in learned]
    copied = dict.fromkeys(seen, "a copy of production's training image") | leaks.val_copied_from_train(
        samples, pairs
    )
    findings += [Finding(s.path, "copy_in_train", why) for s, why in copied.items()]
    samples, val_copies = [sample for sample in samples if sample not in copied], list(copied)

    classes = _classes(samples, findings, any(e.split == "train" for e in listing.entries), dataset.classes)
    require_classes([Entry(*sample[:3]) for sample in samples], dataset.classes, least_classes)
    warnings += [
        *checks.warnings(samples, classes, findings),
        *checks.validation_size(samples, len(moved), dataset.min_val_images, len(copied)),
    ]
    findings += objects.findings
    warnings += objects.warnings
    return Audit(
        root=listing.root,
        camera=chosen,
        classes=classes,
        samples=samples,
        made=tuple(fractions),
        origins=_origins(listing, fractions, len(moved)),
        leaks=pairs,
        findings=findings,
        warnings=warnings,
        shortcuts=cues,
        draws=draws.made,
        val_copies=val_copies,
        dropped=list(dropped),
        near_duplicates_sought=finder.by_look,
        units=units,
        unknown=objects.samples,
    )


def _check_masks(folder: Path, listing: Listing) -> list[str]:
    masks = Masks(folder, listing.root)
    if not (count := sum(bool(masks.files(entry.path, entry.label)) for entry in listing.entries)):
        raise InputError(
            f"dataset.masks: no file in {folder} is named as an image is. Give the mask of crack/7.jpg a "
            "name such as crack/7.png or crack/7_mask.png."
        )
    return [f"{count:,} of the {len(listing.entries):,} images have a mask. Masks are never trained on."]


def _origins(listing: Listing, made: Collection[str], n_moved: int) -> dict[str, str]:
    origins = {entry.split: "as given" for entry in listing.entries}
    if made or n_moved:
        origins["train"] = "the rest of the training images"
    if listing.val_is_test:
        origins["test"] = "the dataset's validation split"
    if n_moved:
        origins["val"] = f"{'as given, with ' * ('val' in origins)}{n_moved:,} moved from train"
    return origins | dict.fromkeys(made, "held out of the training images")


def _audit_unknown(
    dataset: Dataset,
    entries: Sequence[Entry],
    known: Sequence[DatasetImage],
    fingerprints: Fingerprints,
    progress: Progress,
) -> unknown.Unknown:
    if not (folder := dataset.unknown):
        return unknown.Unknown([], [], [])
    with _cache(folder, "-unknown") as connection:
        paths = [entry.path for entry in entries]
        files = Fingerprints(connection).scan(folder, paths, fingerprints.last_camera(), progress)
        found, unreadable = _readable(entries, files)
        if unreadable and dataset.on_unreadable == "stop":
            raise _unreadable(folder, unreadable)
        objects = unknown.divide(found, known, dataset, connection, fingerprints, progress)
    objects.findings.extend(finding._replace(path=str(folder / finding.path)) for finding in unreadable)
    if unreadable:
        objects.warnings.append(f"Pictures of unknown objects that cannot be read: {len(unreadable):,}.")
    return objects


def _for_frames(dataset: Dataset, samples: Sequence[DatasetImage], draws_test: bool) -> tuple[Dataset, str]:
    """How to go on where nearly all images are copies of one another, and a warning that says so."""
    seen = "Nearly all the images look like copies of one another, as frames of a fixed camera do."
    if not draws_test:
        return dataset, f'{seen} If the splits were recorded apart, set "split_by" under "dataset".'
    if len({sample.group for sample in samples} - {""}) > 1:
        return dataset.model_copy(update={"split_by": "group"}), f"{seen} So they are split by group."
    raise InputError(f"{seen} A random split of them would flatter every score.\n{frames.ADVICE}")


def _link_by_name(
    samples: Sequence[DatasetImage], given: Mapping[str, set[str]], finder: Finder
) -> list[str]:
    """Count files that are named after one photograph as copies. Gives a warning where names mislead."""
    pairs = list(sources.same_source(samples))
    train = given.get("train", set())
    held_out = set().union(*given.values()) - train
    across = {(a, b) for pair in pairs for a, b in (pair, pair[::-1]) if a in held_out and b in train}
    named = {picture for picture, _ in across}
    # Where each split's photographs were numbered from 1, most names recur, and yet the pictures differ.
    if len(named) > max(5, len(held_out) / 2):
        confirmed = {query for query, match, _ in finder.copies(named, "train") if (query, match) in across}
        if len(confirmed) < len(named) / 10:
            finder.link_by_name(p for p in pairs if any(set(p) <= split for split in given.values()))
            return [
                f"{len(named):,} validation and test images are named after the same photograph as a "
                "training image. Hardly any looks like it, so their names are taken to recur by chance."
            ]
    finder.link_by_name(pairs)
    return []


def _draw_name(kind: str, sizes: object, dataset: Dataset) -> str:
    """Other settings get another name, and so a draw of their own."""
    grouping = [] if dataset.split_by == "copies" else [dataset.split_by, dataset.block_size]
    return f"{kind}-{hash_json([sizes, dataset.split_seed, *grouping])[:8]}"


class _Draws:
    """The records of which images were held out, by a name that stands for the settings of the draw."""

    def __init__(self, dataset: Path, history: History) -> None:
        self._folder = settings.home() / "splits" / hash_json(path_key(dataset))[:16]
        self._history = history
        self.made: dict[str, bytes] = {}

    def read(self, name: str) -> splits.StoredSplits:
        return self._history(name) or splits.StoredSplits.read(self._folder / f"{name}.json")

    def write(self, name: str, draw: splits.StoredSplits) -> None:
        draw.write(self._folder / f"{name}.json")
        self.made[name] = draw.model_dump_json().encode()


@contextmanager
def _cache(dataset: Path, role: str = "") -> Iterator[sqlite3.Connection]:
    """Its lock also guards the dataset's stored splits."""
    path = settings.home() / "audit" / f"{hash_json([path_key(dataset), CACHE_VERSION])[:16]}{role}.db"
    path.parent.mkdir(exist_ok=True)
    path.touch()
    for other in path.parent.glob("*.db"):
        with suppress(FileNotFoundError):  # Another audit may be tidying too.
            if time.time() - other.stat().st_mtime > CACHE_DAYS * 86_400:
                for file in path.parent.glob(f"{other.stem}.*"):
                    file.unlink()
    with (
        FileLock(path.with_suffix(".lock")),
        closing(sqlite3.connect(path, check_same_thread=False)) as connection,
    ):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            yield connection
        except sqlite3.DatabaseError as error:
            raise StageError(
                f"The audit's cache {path} cannot be used: {error}. It is safe to delete."
            ) from None


def _scan(
    listing: Listing, dataset: Dataset, fingerprints: Fingerprints, progress: Progress
) -> dict[str, Fingerprint]:
    """A first look shows how the frames are to be read. Those that it read otherwise are read again."""
    paths, last = [entry.path for entry in listing.entries], fingerprints.last_camera()
    guess = Camera(region=dataset.region, pages=tuple(dataset.pages), levels=last.levels, alpha=last.alpha)
    files = fingerprints.scan(listing.root, paths, guess, progress)
    chosen = camera.choose(dataset, [files[entry.path] for entry in _training(listing.entries)])
    return files if chosen == guess else fingerprints.scan(listing.root, paths, chosen, progress)


def _training(images: Sequence[Listed]) -> Sequence[Listed]:
    """Or all of them, in a dataset that only tests a finished model."""
    return [image for image in images if image.split == "train"] or images


def _readable(
    entries: Sequence[Entry], found: Mapping[str, Fingerprint]
) -> tuple[list[DatasetImage], list[Finding]]:
    samples = [
        DatasetImage(*entry, file.sha256, file.pixels, (file.width, file.height))
        for entry in entries
        if not (file := found[entry.path]).problem
    ]
    problems = sorted((printable(path), file.problem) for path, file in found.items() if file.problem)
    return samples, [Finding(path, "unreadable", problem) for path, problem in problems]


def _unreadable(root: Path, findings: Sequence[Finding]) -> InputError:
    for sign, advice in _SETTING_ADVICE.items():
        if unfit := [finding for finding in findings if sign in finding.detail]:
            others = f" The same goes for {len(unfit) - 1:,} more." * (len(unfit) > 1)
            return InputError(f"{root / unfit[0].path}: {unfit[0].detail}.{others}\n{advice}")
    lines = "".join(f"  {finding.path}: {finding.detail}\n" for finding in findings)
    return InputError(
        f"{len(findings):,} of the images in {root} cannot be read:\n{lines}"
        'Repair or remove them, or set "on_unreadable: skip" under "dataset" in the study file '
        "(--skip-unreadable for `edgeproof audit`)."
    )


def _hold_out(
    samples: Sequence[DatasetImage],
    stored: splits.StoredSplits,
    fractions: Mapping[str, float],
    seed: int,
    finder: Finder,
) -> tuple[list[DatasetImage], list[Finding], splits.StoredSplits]:
    pool = [sample for sample in samples if sample.split == "train"]
    assigned = splits.assign(pool, stored.recall(pool), fractions, seed, _copies_in_train(finder))
    # A draw that failed to fill a split is not kept: the next one, with more images, starts afresh.
    if set(assigned.values()) >= set(fractions) or stored.splits:
        stored = stored.updated(pool, assigned)
    placed = [s._replace(split=assigned[s.pixels]) if s.split == "train" else s for s in samples]
    why = "a copy or a group links it to images of two splits"
    return (
        [sample for sample in placed if sample.split != splits.SET_ASIDE],
        [Finding(sample.path, "set_aside", why) for sample in placed if sample.split == splits.SET_ASIDE],
        stored,
    )


def _copies_in_train(finder: Finder) -> Search:
    return lambda queries: ((query, match) for query, match, _ in finder.copies(queries, "train"))


def _top_up(
    samples: Sequence[DatasetImage],
    dataset: Dataset,
    draws: "_Draws",
    finder: Finder,
    learned: Collection[str],
) -> list[DatasetImage]:
    """The training images that `min_val_images` moves to the validation split."""
    dropped = leaks.outranked(samples) if dataset.on_leak == "drop" else {}
    train, val = ([s for s in samples if s.split == name and s not in dropped] for name in ("train", "val"))
    if not train:
        return []
    search, in_train = _copies_in_train(finder), {sample.pixels for sample in train}
    copied = in_train | {query for query, match in search({s.pixels for s in val}) if match in in_train}
    barred = {sample.pixels for sample in samples if sample.sha256 in learned}
    usable = Counter(s.label for s in val if s.pixels not in copied and s.pixels not in barred)
    name = _draw_name("top-up", dataset.min_val_images, dataset)
    before = draws.read(name).recall(train)
    moved = top_up(train, usable, dataset.min_val_images, before, dataset.split_seed, search, barred)
    draws.write(name, splits.StoredSplits().updated(train, dict.fromkeys(sorted(moved), "val")))
    return [sample for sample in train if sample.pixels in moved]


def _near_duplicates(samples: Sequence[DatasetImage], finder: Finder) -> Iterator[tuple[str, str, float]]:
    """The finder knows the splits as the dataset brings them, so its "train" includes those made from it."""
    test, val = ({sample.pixels for sample in samples if sample.split == split} for split in ("test", "val"))
    yield from finder.copies(test | val, "train")
    yield from finder.copies(test, "val")
    yield from finder.copies(test, "test")


def _units(
    samples: Sequence[DatasetImage], finder: Finder, given: Iterable[str], seed: int
) -> dict[str, int]:
    pictures = {sample.pixels for sample in samples}
    links = [(query, match) for split in given for query, match, _ in finder.copies(pictures, split)]
    units = joined(pictures, [*links, *group_links(samples, pictures)], seed)
    numbers = {pixels: number for number, unit in enumerate(units) for pixels in unit}
    return {sample.path: numbers[sample.pixels] for sample in samples}


def _classes(
    samples: Sequence[DatasetImage], findings: Sequence[Finding], had_train: bool, pinned: Sequence[str]
) -> list[str]:
    """The class map, from the images that are left."""
    left_out = sum(finding.kind not in ("label_conflict", "copy_in_train") for finding in findings)
    note = f"\nThat is after {left_out:,} unreadable or leaking images were left out." if left_out else ""
    present = {sample.split for sample in samples}
    if had_train and "train" not in present:
        raise InputError(f"No training image is left.{note}")
    if "test" not in present:
        raise InputError(
            "No image is left to test on. Add images, or a test split. To make one, a class needs at least "
            f"two images that are neither copies of one another nor in one group.{note}\n"
            'Frames of a fixed camera count as copies, unless "split_by" under "dataset" says otherwise.'
        )
    try:
        return class_names([Entry(sample.path, sample.label, sample.split) for sample in samples], pinned)
    except InputError as error:
        raise InputError(f"{error}{note}") from None
