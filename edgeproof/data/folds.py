"""The splits of a grouped, stratified cross-validation, from a dataset's three splits."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from edgeproof.images.manifest import Item


class Splits(NamedTuple):
    train: list[Item]
    val: list[Item]
    test: list[Item]


def further_splits(
    first: Splits, units: Mapping[str, int], n_folds: int, seed: int, spare_validation: bool
) -> Iterator[Splits]:
    """The splits of each fold after the first. Together with `first.test` they test every unit once.

    `units` has, by path, a number that an image shares with its copies and its group. A search has chosen by
    the validation images, so it asks to `spare_validation`: those then validate every fold and test none.
    """
    without = partial(_without, units)
    untested = left_to_test(first, units, spare_validation)
    for fold, test in enumerate(_deal(untested, units, n_folds - 1, seed)):
        val, spare = without(first.val, test), without(first.test, test)
        # A given test split can be far larger than a fold. With all of it, this fold's model would learn from
        # more parts than the one that ships, and flatter it.
        if test and (n_shares := round(len(spare) / len(test))) > 1:
            spare = _deal(spare, units, n_shares, seed)[fold % n_shares]
        if lost := len(first.val) - len(val):  # The first fold's images make up for those now being tested.
            piles = _deal(spare, units, max(3, round(len(spare) / lost)), seed)
            val += piles[fold % len(piles)]
        train = without(first.train + spare, test + val)
        yield Splits(*(sorted(items, key=lambda item: item.path) for items in (train, val, test)))


def left_to_test(first: Splits, units: Mapping[str, int], spare_validation: bool) -> list[Item]:
    """The images that the folds after the first test between them."""
    return _without(units, first.train, first.val) if spare_validation else first.train + first.val


def _without(units: Mapping[str, int], items: Sequence[Item], others: Sequence[Item]) -> list[Item]:
    barred = {units[item.path] for item in others}
    return [item for item in items if units[item.path] not in barred]


def _deal(items: Sequence[Item], units: Mapping[str, int], n_piles: int, seed: int) -> list[list[Item]]:
    """Whole units in turn, class after class. A unit of several classes goes with the rarest of them."""
    sizes, members = Counter(item.label for item in items), defaultdict(list)
    for item in items:
        members[units[item.path]].append(item)

    def place(unit: list[Item]) -> tuple[tuple[int, str], bytes]:
        draw = hashlib.sha256(f"fold {seed} {min(item.sha256 for item in unit)}".encode()).digest()
        return min((sizes[item.label], item.label) for item in unit), draw

    ordered = sorted(members.values(), key=place)
    return [[item for unit in ordered[pile::n_piles] for item in unit] for pile in range(n_piles)]
