"""What may mislead in a dataset, though it stops no run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from edgeproof.data.audit.records import DatasetImage, Finding
from edgeproof.data.readers.listing import SPLITS, naming

FEW_IMAGES = {"train": 10, "test": 10}

_LEFT_OUT = {
    "unreadable": "Left out, since they cannot be read",
    "dropped": "Dropped, since a later split has the same picture",
    "set_aside": "Set aside, since they are new and belong with images of two splits",
    "copy_in_train": "Left out of validation, since train has a copy of each, or an image of its group",
    "label_conflict": "Identical images have different labels",
}


def label_conflicts(samples: Sequence[DatasetImage]) -> list[Finding]:
    by_label: dict[str, dict[str, DatasetImage]] = {}
    first: dict[str, DatasetImage] = {}
    for sample in samples:
        other = first.setdefault(sample.pixels, sample)
        if other.label != sample.label:
            by_label.setdefault(sample.pixels, {other.label: other}).setdefault(sample.label, sample)
    findings = []
    for sample in samples:
        if sample.pixels in by_label:
            other = next(s for label, s in by_label[sample.pixels].items() if label != sample.label)
            detail = f'"{sample.label}" here, and "{other.label}" as {other.path}'
            findings.append(Finding(sample.path, "label_conflict", detail))
    return findings


def warnings(
    samples: Sequence[DatasetImage], classes: Sequence[str], findings: Sequence[Finding]
) -> Iterator[str]:
    for kind, text in _LEFT_OUT.items():
        if paths := [finding.path for finding in findings if finding.kind == kind]:
            yield naming(text, paths)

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
            f"The validation split has {size:,} images, not the {minimum:,} of min_val_images: at most a "
            "fifth of the training images is moved, groups and copies only move whole, and images that "
            "`weights: production` was trained on do not move."
        )
    elif copied and not size:
        yield (
            "No validation image is left to choose an epoch or a seed on. "
            'Set "min_val_images" under "dataset" in the study file to take some from train.'
        )
