"""Hold test and validation images out of the training images: seeded, stratified, and kept between audits."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from edgeproof.data.audit.records import DatasetImage, Finding
from edgeproof.data.audit.units import Pair, Search, group_links, joined, labels_by_picture
from edgeproof.data.readers.listing import path_key
from edgeproof.errors import InputError
from edgeproof.study.dataset import Dataset
from edgeproof.system import settings
from edgeproof.system.hashing import hash_json
from edgeproof.system.writing import replace_file

SET_ASIDE = "set_aside"


class StoredSplits(BaseModel):
    """Removed images stay on record, and return to their split if they come back."""

    splits: dict[str, str] = {}  # by pixel hash
    pixels: dict[str, str] = {}  # by path

    @classmethod
    def read(cls, path: Path) -> "StoredSplits":
        try:
            return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
        except ValidationError:
            raise InputError(
                f"{path} is damaged. Restore it, or delete it to draw the splits afresh."
            ) from None

    def recall(self, samples: Sequence[DatasetImage]) -> dict[str, str]:
        """The split of each picture seen before. An image keeps its split if renamed, or if edited."""
        edited = {s.pixels: self.splits[self.pixels[s.path]] for s in samples if s.path in self.pixels}
        return edited | {s.pixels: self.splits[s.pixels] for s in samples if s.pixels in self.splits}

    def updated(self, samples: Sequence[DatasetImage], splits: Mapping[str, str]) -> "StoredSplits":
        placed = {pixels: split for pixels, split in splits.items() if split != SET_ASIDE}
        paths = {sample.path: sample.pixels for sample in samples if sample.pixels in placed}
        return StoredSplits(splits=self.splits | placed, pixels=self.pixels | paths)


def assign(
    samples: Sequence[DatasetImage],
    old: Mapping[str, str],
    fractions: Mapping[str, float],
    seed: int,
    search: Search,
) -> dict[str, str]:
    """The split of every picture, by pixel hash, or SET_ASIDE for a new one that links two splits."""
    labels = labels_by_picture(samples)
    new = labels.keys() - old.keys()
    if not new:
        return dict(old)

    links = list(group_links(samples, new))
    searched: set[str] = set()
    # Only held-out pictures need a search, which saves most of the work. Their copies join their units,
    # which may then fall to another split, so the draw repeats until every held-out picture is searched.
    wanted = {*new, *(pixels for pixels, split in old.items() if split != "train")} if old else set()
    while True:
        links += search(wanted)
        searched |= wanted
        splits = _deal(joined(new, links, seed), links, old, labels, fractions)
        wanted = {pixels for pixels, split in splits.items() if split != "train"} - searched
        if not wanted:
            return splits


def _deal(
    units: Sequence[list[str]],
    links: Sequence[Pair],
    old: Mapping[str, str],
    labels: Mapping[str, list[str]],
    fractions: Mapping[str, float],
) -> dict[str, str]:
    """A unit of new pictures follows the old ones that it is linked to. The other units fill the quotas."""
    linked_splits: dict[str, set[str]] = defaultdict(set)
    for pair in links:
        for first, second in (pair, pair[::-1]):
            if second in old:
                linked_splits[first].add(old[second])
    splits = dict(old)
    free = []
    for members in units:
        touches = {split for pixels in members for split in linked_splits.get(pixels, ())}
        if not touches:
            free.append(members)
        split = "train" if not touches else min(touches) if len(touches) == 1 else SET_ASIDE
        for pixels in members:
            splits[pixels] = split

    def count(*among: str) -> Counter[str]:
        return Counter(
            label for pixels, split in splits.items() if split in among for label in labels[pixels]
        )

    sizes = count("train", *fractions)
    for split, fraction in fractions.items():
        quotas = {label: max(1, round(fraction * size)) for label, size in sizes.items()}
        available = [members for members in free if splits[members[0]] == "train"]
        for members in _choose(available, labels, quotas, count(split), count("train")):
            splits.update(dict.fromkeys(members, split))
    return splits


def _choose(
    units: list[list[str]],
    labels: Mapping[str, list[str]],
    quotas: Mapping[str, int],
    held: Counter[str],
    in_train: Counter[str],
) -> Iterator[list[str]]:
    """The first units that bring a split nearer its quota of each class, and leave training every class."""

    def take(counts: Counter[str]) -> bool:
        if can_spare := all(in_train[label] > n for label, n in counts.items()):
            held.update(counts)
            in_train.subtract(counts)
        return can_spare

    passed_over = []
    for members in units:
        if len(members) == 1 and all(held[label] >= quotas[label] for label in labels[members[0]]):
            continue
        counts = Counter(label for pixels in members for label in labels[pixels])
        nearer = sum(n * (quotas[label] - held[label] - n / 2) for label, n in counts.items()) > 0
        if nearer and take(counts):
            yield members
        else:
            passed_over.append((members, counts))
    # A class may have only units that are too large for its quota. The smallest is better than none.
    for members, counts in sorted(passed_over, key=lambda unit: unit[1].total()):
        if not all(held[label] for label in counts) and take(counts):
            yield members


History = Callable[[str], StoredSplits | None]
"""Finds an earlier audit's draw by its name. Where it has none, this machine's own record is used."""


class SplitRecords:
    """The records of which images were held out. Other settings get another name, and a draw of their own."""

    def __init__(self, dataset: Dataset, history: History) -> None:
        self._folder = settings.home() / "splits" / hash_json(path_key(dataset.path))[:16]
        self.dataset, self._history = dataset, history
        self.made: dict[str, bytes] = {}

    def name(self, kind: str, sizes: object) -> str:
        dataset = self.dataset
        grouping = [] if dataset.split_by == "copies" else [dataset.split_by, dataset.block_size]
        return f"{kind}-{hash_json([sizes, dataset.split_seed, *grouping])[:8]}"

    def read(self, name: str) -> StoredSplits:
        return self._history(name) or StoredSplits.read(self._folder / f"{name}.json")

    def write(self, name: str, draw: StoredSplits) -> None:
        self.made[name] = draw.model_dump_json().encode()
        replace_file(self._folder / f"{name}.json", self.made[name])


def hold_out(
    samples: Sequence[DatasetImage], fractions: Mapping[str, float], draws: SplitRecords, search: Search
) -> tuple[list[DatasetImage], list[Finding]]:
    """The images in their splits, and those that had to be set aside."""
    name, pool = draws.name("splits", fractions), [sample for sample in samples if sample.split == "train"]
    stored = draws.read(name)
    assigned = assign(pool, stored.recall(pool), fractions, draws.dataset.split_seed, search)
    # A draw that failed to fill a split is not kept: the next one, with more images, starts afresh.
    is_kept = set(assigned.values()) >= set(fractions) or stored.splits
    draws.write(name, stored.updated(pool, assigned) if is_kept else stored)
    placed = [s._replace(split=assigned[s.pixels]) if s.split == "train" else s for s in samples]
    why = "a copy or a group links it to images of two splits"
    return (
        [sample for sample in placed if sample.split != SET_ASIDE],
        [Finding(sample.path, "set_aside", why) for sample in placed if sample.split == SET_ASIDE],
    )
