"""Move training images to a validation split that is too small to choose on."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Mapping, Sequence

from edgeproof.data.audit import leaks
from edgeproof.data.audit.records import DatasetImage
from edgeproof.data.audit.splits import SplitRecords, StoredSplits
from edgeproof.data.audit.units import Search, group_links, joined, labels_by_picture

MOST_OF_TRAIN = 0.2


def top_up(
    samples: Sequence[DatasetImage], draws: SplitRecords, search: Search, learned: Collection[str]
) -> list[DatasetImage]:
    """The training images that `min_val_images` moves to the validation split."""
    dataset, minimum = draws.dataset, draws.dataset.min_val_images
    dropped = leaks.outranked(samples) if dataset.on_leak == "drop" else {}
    train, val = ([s for s in samples if s.split == name and s not in dropped] for name in ("train", "val"))
    if not train:
        return []
    in_train = {sample.pixels for sample in train}
    copied = in_train | {query for query, match in search({s.pixels for s in val}) if match in in_train}
    barred = {sample.pixels for sample in samples if sample.sha256 in learned}
    usable = Counter(s.label for s in val if s.pixels not in copied and s.pixels not in barred)
    name = draws.name("top-up", minimum)
    before = draws.read(name).recall(train)
    moved = pictures_to_move(train, usable, minimum, before, dataset.split_seed, search, barred)
    draws.write(name, StoredSplits().updated(train, dict.fromkeys(sorted(moved), "val")))
    return [sample for sample in train if sample.pixels in moved]


def pictures_to_move(
    train: Sequence[DatasetImage],
    val: Counter[str],
    minimum: int,
    moved_before: Collection[str],
    seed: int,
    search: Search,
    barred: Collection[str] = (),
) -> set[str]:
    """The pixel hashes of the training images to move. `val` counts the usable validation images by class.

    Images that an earlier audit moved come first, so that adding images sends none back to training.
    A unit with a `barred` picture never moves.
    """
    labels = labels_by_picture(train)
    links = list(group_links(train, labels))
    searched: set[str] = set()
    # Only the chosen pictures need a search. Their copies join their units, which may change the choice.
    while True:
        units = [unit for unit in joined(labels, links, seed) if not any(pixels in barred for pixels in unit)]
        moved = _choose(units, labels, val, minimum, moved_before)
        if not (unsearched := moved - searched):
            return moved
        links += search(unsearched)
        searched |= unsearched


def _choose(
    units: Sequence[list[str]],
    labels: Mapping[str, list[str]],
    val: Counter[str],
    minimum: int,
    moved_before: Collection[str],
) -> set[str]:
    sizes = Counter(label for names in labels.values() for label in names)
    total = sizes.total()
    left, held, room, short = sizes.copy(), val.copy(), int(MOST_OF_TRAIN * total), minimum - val.total()
    moved: set[str] = set()

    def move(members: list[str]) -> None:
        nonlocal room, short
        counts = Counter(label for pixels in members for label in labels[pixels])
        if counts.total() <= room and all(left[label] > n for label, n in counts.items()):
            left.subtract(counts)
            held.update(counts)
            room, short = room - counts.total(), short - counts.total()
            moved.update(members)

    waiting: dict[str, deque[list[str]]] = defaultdict(deque)
    for members in units:
        if any(pixels in moved_before for pixels in members):
            move(members)
        else:
            for label in {label for pixels in members for label in labels[pixels]}:
                waiting[label].append(members)

    # A class that validation lacks gets its share of the minimum, even where the split is large enough.
    share = min(minimum / total, MOST_OF_TRAIN)
    owed = {label: 0 if val[label] else max(1, round(share * size)) for label, size in sizes.items()}
    # The next image comes from the class with the smallest share of its images in validation.
    turns = sorted((held[label] / sizes[label], label) for label in waiting)
    while turns and room:
        _, label = heapq.heappop(turns)
        if waiting[label] and (short > 0 or held[label] < owed[label]):
            if (members := waiting[label].popleft())[0] not in moved:
                move(members)
            heapq.heappush(turns, (held[label] / sizes[label], label))
    return moved
