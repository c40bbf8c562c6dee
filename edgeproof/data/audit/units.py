"""Images that belong together, as copies or as one `group`, form a unit. No split may divide a unit."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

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


def all_units(
    samples: Sequence[DatasetImage],
    finder: CopyFinder,
    splits: Iterable[str],
    seed: int,
    most_in_train: int | None = None,
) -> list[list[str]]:
    """Each picture's copies are looked for in the finder's `splits`.

    Of the training images, that is done for `most_in_train`, from the rarest class up. None means all.
    """
    sizes = Counter(sample.label for sample in samples if sample.split == "train")
    train = sorted((sizes[s.label], s.label, s.pixels) for s in samples if s.split == "train")
    queries = {s.pixels for s in samples if s.split != "train"} | {row[-1] for row in train[:most_in_train]}
    pictures = {sample.pixels for sample in samples}
    links = [(query, match) for split in splits for query, match, _ in finder.copies(queries, split)]
    return joined(pictures, [*links, *group_links(samples, pictures)], seed)
