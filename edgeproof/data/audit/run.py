"""One audit, from a dataset's path to its findings."""

from collections import defaultdict
from collections.abc import Collection

from edgeproof.data.audit import checks, fixed_camera, leaks, named_copies, scan, shortcuts, units, unknown
from edgeproof.data.audit.finder import CopyFinder
from edgeproof.data.audit.fingerprints import Progress, open_cache
from edgeproof.data.audit.records import Audit, Finding
from edgeproof.data.audit.splits import History, SplitRecords, hold_out
from edgeproof.data.audit.top_up import top_up
from edgeproof.data.readers import list_dataset
from edgeproof.data.readers.listing import Listing, class_names, splits_to_make
from edgeproof.study.dataset import Dataset


def audit(
    dataset: Dataset,
    progress: Progress = lambda fraction, text: None,
    history: History = lambda name: None,
    learned: Collection[str] = (),
    most_in_train: int | None = 0,
) -> Audit:
    """Identical images across splits are reported, or dropped. Stopping for them is up to the caller.

    `learned` has the hashes of the files that a warm start was trained on. They are unfit for validation.
    Looking for copies within train is slow, so `most_in_train` limits the images. None is no limit.
    """
    listing = list_dataset(dataset)
    class_names(listing.entries, dataset.classes)  # refuses a wrong class before the slow part
    mask_notes = checks.masks_fit(dataset.masks, listing) if dataset.masks else []
    others = unknown.list_unknown(dataset.unknown, listing, dataset.every) if dataset.unknown else []
    with open_cache(dataset.path) as fingerprints:
        files = scan.scan(listing, dataset, fingerprints, progress)
        samples, findings = scan.readable(listing.root, listing.entries, files, dataset)

        given: dict[str, set[str]] = defaultdict(set)
        for sample in samples:
            given[sample.split].add(sample.pixels)
        finder = CopyFinder([fingerprints], given, progress)
        fractions = splits_to_make({entry.split for entry in listing.entries}, dataset)
        warnings, as_listed = [*listing.warnings, *mask_notes], samples
        if dataset.split_by == "copies" and finder.is_of_a_fixed_camera():
            dataset, warning = fixed_camera.how_to_split(dataset, samples, draws_test="test" in fractions)
            warnings.append(warning)
        if dataset.split_by != "copies":
            finder.by_look = False
            samples, warning = fixed_camera.with_groups(samples, dataset, listing.root)
            warnings.append(warning)
        warnings += named_copies.link_by_name(samples, given, finder)

        draws, search = SplitRecords(dataset, history), finder.pairs_in_train
        if fractions:
            samples, set_aside = hold_out(samples, fractions, draws, search)
            findings += set_aside
        moved = set(top_up(samples, draws, search, learned) if dataset.min_val_images else ())
        samples = [sample._replace(split="val") if sample in moved else sample for sample in samples]
        if dataset.split_by in ("time", "name"):
            samples = fixed_camera.blocks_within_splits(samples, as_listed)
        pairs = leaks.pair_up(samples, finder)
        queries = units.worth_searching(samples, given, most_in_train)
        joined = units.all_units(samples, finder, queries, dataset.split_seed)
        unit_of = {pixels: number for number, unit in enumerate(joined) for pixels in unit}
        numbers = {sample.path: unit_of[sample.pixels] for sample in samples}
        drawn = shortcuts.sample([sample for sample in samples if sample.split == "train"])
        previews = fingerprints.previews([sample.pixels for sample in drawn])
        formats = [files[sample.path].format for sample in drawn]
        # The search for copies within train is slow, so it runs only to confirm an alarm.
        if cues := shortcuts.find_shortcuts(drawn, previews, formats):
            kept = shortcuts.one_of_each_part(drawn, as_listed, search)
            cues = shortcuts.find_shortcuts(
                [drawn[at] for at in kept], previews[kept], [formats[at] for at in kept]
            )
        objects = unknown.audit_unknown(dataset, others, samples, fingerprints, progress)

    # The search for copies had to read the frames before the splits were drawn. Only now is train known.
    chosen = scan.choose_camera(dataset, samples, files)
    warnings += scan.camera_notes(chosen, {sample.path: files[sample.path] for sample in samples})
    warnings += [shortcut.warning for shortcut in cues]
    has_one_layout = bool(drawn) and shortcuts.share_a_template(previews)
    if has_one_layout and finder.by_look and not any(sample.group for sample in samples):
        warnings.append(fixed_camera.LOOK_ALIKE)
    findings += checks.label_conflicts(samples)
    dropped = leaks.outranked(samples) if dataset.on_leak == "drop" else {}
    findings += [Finding(s.path, "dropped", f"the same picture as {t.path}") for s, t in dropped.items()]
    samples = [sample for sample in samples if sample not in dropped]
    gone = {(sample.path, sample.split) for sample in dropped}
    pairs = [
        pair._replace(leaked=False) if (pair.match, pair.match_split) in gone else pair for pair in pairs
    ]
    pairs = leaks.with_divided_groups(samples, pairs)
    copied = leaks.unfit_for_validation(samples, pairs, learned)
    findings += [Finding(s.path, "copy_in_train", why) for s, why in copied.items()]
    samples, val_copies = [sample for sample in samples if sample not in copied], list(copied)

    had_train = any(entry.split == "train" for entry in listing.entries)
    classes = checks.remaining_classes(samples, findings, had_train, dataset.classes)
    warnings += checks.warnings(samples, classes, findings)
    warnings += checks.validation_size(samples, len(moved), dataset.min_val_images, len(copied))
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
        units=numbers,
        has_one_layout=has_one_layout,
        unknown=objects.samples,
    )


def _origins(listing: Listing, made: Collection[str], n_moved: int) -> dict[str, str]:
    origins = {entry.split: "as given" for entry in listing.entries}
    if made or n_moved:
        origins["train"] = "the rest of the training images"
    if listing.val_is_test:
        origins["test"] = "the dataset's validation split"
    if n_moved:
        origins["val"] = f"{'as given, with ' * ('val' in origins)}{n_moved:,} moved from train"
    return origins | dict.fromkeys(made, "held out of the training images")
