"""Copies that their names give away."""

import pytest

from edgeproof.data.audit.named_copies import same_source
from edgeproof.data.audit.records import DatasetImage
from tests.data.images import audited, distinct, splits_of, write


def exported(photo, number):
    return f"{photo}_jpg.rf.{number:032x}.jpg"


@pytest.mark.parametrize(
    ("first", "second", "linked"),
    [
        ("a/" + exported("x", 1), "a/" + exported("x", 2), True),
        ("a/" + exported("x", 1), "a/" + exported(exported("x", 2)[:-4], 3), True),
        ("a/" + exported("x", 1), "b/" + exported("x", 2), False),
        ("a/" + exported("x1", 1), "a/" + exported("x2", 2), False),
        ("a/leaf.jpg", "a/leaf_270deg.JPG", True),
        ("a/leaf.jpg", "a/leaf - Copy (2).jpg", True),
        ("a/img7_aug0.jpg", "a/img7_rot15_flip.jpg", True),
        ("a/x___Leaf 3.JPG", "a/x___Leaf 3_new30degFlipLR.JPG", True),
        ("a/x___Leaf 3_newPixel25.JPG", "a/x___Leaf 3_newGRR.JPG", True),
        ("a/part7.png", "a/part7-rotated-15-horizontal-flip-noise0.05.png", True),
        ("a/part7.png", "a/Copy of part7.png", True),
        ("a/part7.png", "a/aug_part7.png", True),
        ("a/train/part7.png", "a/test/part7_blur.png", True),
        ("a/part7.png", "a/part7_hf.png", True),
        ("a/part7.png", "a/part7Rot90.png", True),
        ("a/part7.png", "a/part7 (1).png", True),
        ("a/part7.png", "a/part7.png_flip.png", True),
        ("a/part7.png", "a/rotated_30_part7.png", True),
        ("a/part7_orig.png", "a/part7_flip.png", True),
        ("a/apple.png", "a/apple_red.png", False),
        ("a/7.png", "a/aug_30_7.png", False),
        ("a/train/7.png", "a/test/7_left.png", False),
        ("a/train/7_flip.png", "a/test/7_blur.png", False),
        ("a/part_7.png", "a/part_7_2.png", False),
        ("a/part_7.png", "a/part_8_flip.png", False),
        ("a/black_rot_1.png", "a/black_rot_2.png", False),
        ("a/cat_aug_1.jpg", "a/cat_aug_2.jpg", False),
        ("a/day1/7.jpg", "a/day2/7_flip.jpg", False),
        ("a/photo (1).jpg", "a/photo (2).jpg", False),
    ],
)
def test_which_names_are_of_one_photograph(first, second, linked):
    samples = [DatasetImage(path, path[0], "train", "", (), "", path, (8, 8)) for path in (first, second)]
    assert bool(list(same_source(samples))) == linked


def test_the_files_of_one_photograph_share_a_split_however_unlike_they_look(tmp_path):
    names = [f"a/{exported(photo, copy)}" for photo in range(10) for copy in range(3)]
    splits = splits_of(audited(write(tmp_path, distinct(*names))))
    assert len({(name[2], split) for name, split in splits.items()}) == 10
    assert set(splits.values()) == {"train", "val", "test"}


def test_across_given_splits_they_are_leaks_unless_most_names_recur(tmp_path):
    train = [f"train/a/{exported(photo, 0)}" for photo in range(8)]
    write(tmp_path, distinct(*train, f"test/a/{exported(0, 1)}"))
    [leak] = audited(tmp_path, val_fraction=0).leaks
    assert (leak.match, leak.kind, leak.similarity, leak.leaked) == (train[0], "same_source", None, True)
    assert not leak.identical_across_splits

    write(tmp_path, distinct(*(f"test/a/{exported(photo, 1)}" for photo in range(8)), first_seed=50))
    result = audited(tmp_path, val_fraction=0)
    assert (result.leaks, "recur by chance" in result.warnings[0]) == ([], True)


def test_long_names_do_not_recur_by_chance(tmp_path):
    stems = [f"0a1b2c3{photo}___Leaf {photo}" for photo in range(8)]
    names = [f"train/a/{stem}.jpg" for stem in stems] + [
        f"test/a/{stem}_new30degFlipLR.jpg" for stem in stems
    ]
    assert audited(write(tmp_path, distinct(*names)), val_fraction=0).n_leaked == 8
