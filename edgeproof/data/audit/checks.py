"""Checks on the audited images as a whole: what may mislead, and what leaves nothing to learn or test."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from edgeproof.data.audit.records import DatasetImage, Finding
from edgeproof.data.readers.listing import SPLITS, Entry, Listing, alike_names, class_names, naming
from edgeproof.data.readers.masks import Masks
from edgeproof.errors import InputError

FEW_IMAGES = {"train": 10, "test": 10}

_LEFT_OUT = {
    "unreadable": "Left out, since they cannot be read",
    "dropped": "Dropped, since a later split has the same picture",
    "set_aside": "Set aside, since they are new and belong with images of two splits",
    "copy_in_train": "Left out of validation, since train has a copy of each, or an image of its group",
    "label_conflict": "Identical images have different labels",
}


def label_conflicts(samples: Sequence[DatasetImage]) -> Iterator[Finding]:
    """Each file of a picture that has several labels, with the first file that has another."""
    first = {s.pixels: s for s in reversed(samples)}
    rival = {s.pixels: s for s in reversed(samples) if s.label != first[s.pixels].label}
    for sample in (sample for sample in samples if sample.pixels in rival):
        other = (rival if sample.label == first[sample.pixels].label else first)[sample.pixels]
        detail = f'"{sample.label}" here, and "{other.label}" as {other.path}'
        yield Finding(sample.path, "label_conflict", detail)


def warnings(
    samples: Sequence[DatasetImage], classes: Sequence[str], findings: Sequence[Finding]
) -> Iterator[str]:
    for kind, text in _LEFT_OUT.items():
        if paths := [finding.path for finding in findings if finding.kind == kind]:
            yield naming(text, paths)

    if alike := [f'"{first}" and "{second}"' for first, second in alike_names(classes)]:
        yield naming("If these are two spellings of one class, spell them alike", alike)
    seen = {sample.label for sample in samples}
    if empty := [name for name in classes if name not in seen]:
        yield naming("Listed in dataset.classes, so they keep their outputs, but with no image", empty)
    classes = [name for name in classes if name in seen]

    counts = Counter((sample.split, sample.label) for sample in samples)
    present = {split for split, _ in counts}
    for split in filter(present.__contains__, SPLITS):
        if absent := [name for name in classes if not counts[split, name]]:
            yield naming(f"The {split} split lacks {len(absent)} of the {len(classes)} classes", absent)
        limit = FEW_IMAGES.get(split, 0)
        if tiny := [f"{name} ({counts[split, name]})" for name in classes if 0 < counts[split, name] < limit]:
            yield naming(f"Classes with fewer than {limit} {split} images", tiny)

    splits_of: dict[str, set[str]] = defaultdict(set)
    for sample in samples:
        if sample.group:
            splits_of[sample.group].add(sample.split)
    if divided := [group for group, splits in splits_of.items() if len(splits) > 1]:
        yield naming(
            "Give each group one split. Until then, the later images of these groups count as leaks", divided
        )


def validation_size(samples: Sequence[DatasetImage], moved: int, minimum: int, copied: int) -> Iterator[str]:
    """Say what was moved to the validation split, and when it is still too small."""
    size = sum(sample.split == "val" for sample in samples)
    if moved:
        yield (
            f"The validation split was too small to choose on, or lacked classes, so {moved:,} training "
            f"images were moved to it. It now has {size:,}."
        )
    if size < minimum:
        yield (
            f"The validation split has {size:,} images, where {minimum:,} would make its choices surer. At "
            "most a fifth of the training images is moved to it, and only whole groups that no released file "
            "has learned from. More photographs would help."
        )
    elif copied and not size:
        yield (
            "No validation image is left to choose an epoch or a seed on. "
            'Set "min_val_images" under "dataset" in the study file to take some from train.'
        )


def masks_fit(folder: Path, listing: Listing) -> list[str]:
    masks = Masks(folder, listing.root)
    if not (count := sum(bool(masks.files(entry.path, entry.label)) for entry in listing.entries)):
        raise InputError(
            f"dataset.masks: no file in {folder} is named as an image is. Give the mask of crack/7.jpg a "
            "name such as crack/7.png or crack/7_mask.png."
        )
    return [f"{count:,} of the {len(listing.entries):,} images have a mask. Masks are never trained on."]


def remaining_classes(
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
            f"two images that are neither copies of one another nor in one group or video.{note}\n"
            'Frames of a fixed camera count as copies, unless "split_by" under "dataset" says otherwise.'
        )
    try:
        return class_names([Entry(*sample[:3]) for sample in samples], pinned)
    except InputError as error:
        raise InputError(f"{error}{note}") from None
