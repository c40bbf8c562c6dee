"""Images that belong together, as copies or as one `group`, form a unit. No split may divide a unit."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

from edgeproof.data.audit.finder import CopyFinder
from edgeproof.data.audit.records import DatasetImage

Pair = tuple[str, str]
Search = Callable[[Collection[str]], Iterable[Pair]]
"""From some pixel hashes to pairs of one of them and a copy of it."""


def joined(pictures: Collection[str], links: Iterable[Pair], seed: int) -> list[list[str]]:
    """The pictures' units, in the seed's order. A link to any other picture is ignored.

    A unit's place is drawn from its least hash, so adding images does not reorder the other units.
    """
    from scipy.cluster.hierarchy import DisjointSet

    linked = DisjointSet()
    for first, second in links:
        if first in pictures and second in pictures:
            linked.add(first)
            linked.add(second)
            linked.merge(first, second)
    units = [sorted(members) for members in linked.subsets()]
    units += ([pixels] for pixels in pictures if pixels not in linked)
    return sorted(units, key=lambda members: hashlib.sha256(f"{seed} {members[0]}".encode()).digest())


def group_links(samples: Sequence[DatasetImage], among: Collection[str]) -> Iterator[Pair]:
    """Pairs that join each group's pictures to one that is `among` these. Other groups are left out."""
    groups: dict[str, set[str]] = defaultdict(set)
    for sample in samples:
        if sample.group:
            groups[sample.group].add(sample.pixels)
    for members in groups.values():
        if first := min((pixels for pixels in members if pixels in among), default=None):
            yield from ((first, other) for other in members)


def labels_by_picture(samples: Sequence[DatasetImage]) -> dict[str, list[str]]:
    """One label for each file that holds the picture."""
    labels: dict[str, list[str]] = defaultdict(list)
    for sample in samples:
        labels[sample.pixels].append(sample.label)
    return dict(labels)


def worth_searching(
    samples: Sequence[DatasetImage], given: Mapping[str, set[str]], most_in_train: int | None
) -> dict[str, set[str]]:
    """For each of the `given` splits, the pictures whose copies to look for in it.

    With no limit, that is every picture. Otherwise a picture is looked for only in the split that it came in:
    the held-out ones, and those of the rarest classes that together have `most_in_train` training images.
    """
    if most_in_train is None:
        return {split: {sample.pixels for sample in samples} for split in given}
    sizes = Counter(sample.label for sample in samples if sample.split == "train")
    rarest = sorted(sizes, key=lambda label: (sizes[label], label))
    totals = dict(zip(rarest, accumulate(sizes[label] for label in rarest), strict=True))
    wanted = {s.pixels for s in samples if s.split != "train" or totals[s.label] <= most_in_train}
    return {split: wanted & pictures for split, pictures in given.items()}


def all_units(
    samples: Sequence[DatasetImage], finder: CopyFinder, queries: Mapping[str, set[str]], seed: int
) -> list[list[str]]:
    """`queries` has, for some of the finder's splits, the pictures whose copies are looked for there."""
    pictures = {sample.pixels for sample in samples}
    links = [(query, match) for split in queries for query, match, _ in finder.copies(queries[split], split)]
    return joined(pictures, [*links, *group_links(samples, pictures)], seed)
