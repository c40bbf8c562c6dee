"""Pair each test and validation image with its copies."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from edgeproof.data.audit.finder import BY_NAME, CopyFinder
from edgeproof.data.audit.records import DatasetImage, Leak, LeakKind
from edgeproof.data.readers.listing import SPLITS

MAX_MATCHES = 10
"""The most files paired for one picture and split. A thousand blank frames would make a million pairs."""


def pair_up(samples: Sequence[DatasetImage], finder: CopyFinder) -> list[Leak]:
    """Every pair across two splits or within the test split."""
    files: dict[tuple[str, str], list[DatasetImage]] = defaultdict(list)
    for sample in samples:
        files[sample.pixels, sample.split].append(sample)
    similar: dict[str, dict[str, float]] = defaultdict(dict)
    for first, second, similarity in _near_duplicates(samples, finder):
        similar[first][second] = similar[second][first] = max(similarity, similar[first].get(second, 0))

    leaks: dict[tuple[str, str], Leak] = {}
    for split, match_split in (("test", "train"), ("test", "val"), ("test", "test"), ("val", "train")):
        for sample in (sample for sample in samples if sample.split == split):
            for pixels, similarity in ((sample.pixels, 1.0), *similar.get(sample.pixels, {}).items()):
                for match in files.get((pixels, match_split), [])[:MAX_MATCHES]:
                    # Within the test split, a pair is listed once, under its later path.
                    if split != match_split or match.path < sample.path:
                        leaks.setdefault((sample.path, match.path), _leak(sample, match, similarity))
    return list(leaks.values())


def with_divided_groups(samples: Sequence[DatasetImage], pairs: Sequence[Leak]) -> list[Leak]:
    """Also pairs each image with one of its group in an earlier split. The closest pairs come first."""
    first = {(sample.group, sample.split): sample for sample in reversed(samples) if sample.group}
    leaks = {(leak.path, leak.match): leak for leak in pairs}
    for split, earlier in (("test", "train"), ("test", "val"), ("val", "train")):
        for sample in (sample for sample in samples if sample.split == split):
            if match := first.get((sample.group, earlier)):
                leak = Leak(sample.path, match.path, "same_group", split, earlier, None, split == "test")
                leaks.setdefault((sample.path, match.path), leak)
    return sorted(leaks.values(), key=lambda one: (one.split, one.path, -(one.similarity or 0), one.match))


def outranked(samples: Sequence[DatasetImage]) -> dict[DatasetImage, DatasetImage]:
    """The images with an identical one in a later split (train, val, test), each with that one."""
    keepers = {s.pixels: s for split in SPLITS for s in reversed(samples) if s.split == split}
    return {sample: keeper for sample in samples if (keeper := keepers[sample.pixels]).split != sample.split}


def unfit_for_validation(
    samples: Sequence[DatasetImage], pairs: Sequence[Leak], learned: Collection[str]
) -> dict[DatasetImage, str]:
    """The validation images that have a copy in train, or an image of their group, each with the reason."""
    in_train = {sample.path for sample in samples if sample.split == "train"}
    closest = {
        leak.path: f"{'of the group' if leak.kind == 'same_group' else 'a copy'} of {leak.match}"
        for leak in reversed(pairs)
        if leak.split == "val" and leak.match in in_train
    }
    seen = "a copy of production's training image"
    closest = {s.path: seen for s in samples if s.split == "val" and s.sha256 in learned} | closest
    return {s: closest[s.path] for s in samples if s.split == "val" and s.path in closest}


def _leak(sample: DatasetImage, match: DatasetImage, similarity: float) -> Leak:
    kind: LeakKind = "same_source" if similarity == BY_NAME else "near_duplicate"
    if sample.pixels == match.pixels:
        kind = "identical_file" if sample.sha256 == match.sha256 else "identical_pixels"
    measured = None if similarity == BY_NAME else similarity
    leaked = sample.split == "test" and match.split != "test"
    return Leak(sample.path, match.path, kind, sample.split, match.split, measured, leaked)


def _near_duplicates(samples: Sequence[DatasetImage], finder: CopyFinder) -> Iterator[tuple[str, str, float]]:
    """The finder has the dataset's own splits, so its "train" includes the images that were held out."""
    test, val = ({sample.pixels for sample in samples if sample.split == split} for split in ("test", "val"))
    yield from finder.copies(test | val, "train")
    yield from finder.copies(test, "val")
    yield from finder.copies(test, "test")
