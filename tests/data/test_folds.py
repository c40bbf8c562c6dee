"""The splits of a cross-validation."""

from collections import Counter

import pytest

from edgeproof.data.folds import Splits, further_splits
from edgeproof.images.manifest import Item

# 100 parts with three photographs each. Every fourth part is defective.
ITEMS = [
    Item(path=f"{part}/{shot}", label="free" if part % 4 else "crack", sha256=f"{part}/{shot}")
    for part in range(100)
    for shot in range(3)
]
UNITS = {item.path: int(item.path.partition("/")[0]) for item in ITEMS}


def parts(items):
    return {UNITS[item.path] for item in items}


@pytest.mark.parametrize("n_folds", [2, 5])
@pytest.mark.parametrize("is_search", [False, True])
def test_every_part_is_tested_once_by_a_model_and_a_rule_that_never_saw_it(n_folds, is_search):
    first = Splits(train=ITEMS[96:], val=ITEMS[60:96], test=ITEMS[:60])
    folds = [first, *further_splits(first, UNITS, n_folds, 0, is_search)]
    tested = Counter(item.path for fold in folds for item in fold.test)
    assert tested == Counter(item.path for item in ITEMS if not (is_search and item in first.val))
    for fold in folds:
        assert sum(map(len, map(parts, fold))) == len(parts(fold.train + fold.val + fold.test)) == 100
        assert {item.label for item in fold.val} == {"free", "crack"}
    defects = [len(parts(item for item in fold.test if item.label == "crack")) for fold in folds[1:]]
    assert max(defects) - min(defects) <= 1


@pytest.mark.parametrize("is_search", [False, True])
def test_a_large_given_test_split_does_not_let_the_folds_learn_more_than_the_file_that_ships(is_search):
    first = Splits(train=ITEMS[180:], val=ITEMS[156:180], test=ITEMS[:156])
    for fold in further_splits(first, UNITS, 5, 0, is_search):
        assert len(fold.train) == pytest.approx(len(first.train), rel=0.15)
        assert sum(map(len, map(parts, fold))) == len(parts(fold.train + fold.val + fold.test))
