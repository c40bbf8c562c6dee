"""Frames of a fixed camera. They all look like copies, so something else must say which belong together."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from edgeproof.data.audit.records import DatasetImage
from edgeproof.errors import InputError
from edgeproof.images.decode import on_disk, taken_at
from edgeproof.study.dataset import Dataset

_ADVICE = (
    'Say which frames belong together, with "split_by" under "dataset" in the study file (--split-by for '
    "`edgeproof audit`):\n"
    "  group  by a manifest's group column, or by the folders inside each class, such as one for each day\n"
    "  time   in blocks of frames that were taken one after another\n"
    "  name   in blocks of frames whose names follow one another"
)
LOOK_ALIKE = (
    "The images look much alike, as parts under a fixed camera do. Two count as copies only if they also "
    'share their own texture and marks. If one part is in several frames, set "split_by" under "dataset".'
)


def with_groups(
    samples: Sequence[DatasetImage], dataset: Dataset, root: Path
) -> tuple[list[DatasetImage], str]:
    """The images in the groups that `split_by` asks for, and a warning that says what was done."""
    unchecked = "Only identical images count as copies: near-duplicates were not looked for."
    if dataset.split_by == "group":
        if not any(sample.group for sample in samples):
            raise InputError(
                'split_by is "group", but no image has a group. Add a group column to the manifest, or put '
                'each group in a folder inside its class, or set split_by to "time" or "name".'
            )
        return list(samples), f"Each group stays in one split. {unchecked}"

    loose = [sample for sample in samples if not sample.group]
    times, order = _times(root, loose) if dataset.split_by == "time" else ({}, "their names")
    blocks = _blocks(loose, lambda s: (times.get(s.path, ""), _natural(s.path)), dataset.block_size)
    return (
        [sample._replace(group=blocks.get(sample, sample.group)) for sample in samples],
        f"The images are in {len(set(blocks.values())):,} blocks, in the order of {order}, and each block "
        f"stays in one split. {unchecked}",
    )


def blocks_within_splits(
    samples: Sequence[DatasetImage], own_groups: Sequence[DatasetImage]
) -> list[DatasetImage]:
    """Blocks shift when images are added, but images keep their splits. So cut a block where they differ."""
    named = {sample.group for sample in own_groups}
    return [s if s.group in named else s._replace(group=f"{s.split} block at {s.group}") for s in samples]


def _blocks(
    samples: Sequence[DatasetImage], order: Callable[[DatasetImage], Any], size: int | None
) -> dict[DatasetImage, str]:
    """Each image's block, named after its first image. Classes are cut apart, so each split gets all."""
    runs: dict[tuple[str, str], list[DatasetImage]] = defaultdict(list)
    for sample in sorted(samples, key=order):
        runs[sample.split, sample.label].append(sample)
    blocks: dict[DatasetImage, str] = {}
    for run in runs.values():
        step = size or math.isqrt(len(run))
        blocks |= {sample: run[at - at % step].path for at, sample in enumerate(run)}
    return blocks


def _times(root: Path, samples: Sequence[DatasetImage]) -> tuple[dict[str, Any], str]:
    """By the camera's clock if every image has it, because two clocks cannot be put in one order."""
    recorded = {}
    for sample in samples:
        if not (time := taken_at(root / on_disk(sample.path))):
            modified = {s.path: (root / on_disk(s.path)).stat().st_mtime_ns for s in samples}
            return modified, "their files' modification times (not all have an EXIF time)"
        recorded[sample.path] = time
    return recorded, "their EXIF times"


def _natural(path: str) -> str:
    """A key by which frame9 comes before frame10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path)


def how_to_split(dataset: Dataset, samples: Sequence[DatasetImage], draws_test: bool) -> tuple[Dataset, str]:
    """How to go on where nearly all images are copies of one another, and a warning that says so."""
    seen = "Nearly all the images look like copies of one another, as frames of a fixed camera do."
    if len({sample.group for sample in samples} - {""}) > 1:
        return dataset.model_copy(update={"split_by": "group"}), f"{seen} So they are split by group."
    if not draws_test:
        return dataset, f'{seen} If the splits were recorded apart, set "split_by" under "dataset".'
    raise InputError(f"{seen} A random split of them would flatter every score.\n{_ADVICE}")
