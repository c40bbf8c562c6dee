"""The validation split as choices need it: free of copies of training images, and large enough."""

from collections import Counter

import pytest
from PIL import ImageOps

from edgeproof.data.audit.records import DatasetImage
from edgeproof.data.audit.run import audit
from edgeproof.data.audit.top_up import pictures_to_move
from edgeproof.study.dataset import Dataset
from edgeproof.system.hashing import hash_file
from tests.data.images import audited, distinct, scene, splits_of, write


@pytest.fixture
def root(tmp_path):
    train = (f"train/{label}/{i}.png" for label in "ab" for i in range(15))
    return write(tmp_path / "data", distinct(*train, "val/a/0.png", "test/a/0.png", "test/b/0.png"))


def paths(result, split):
    return {item.path for item in result.manifest(split).images}


def test_validation_images_with_a_copy_in_train_are_left_out_and_recorded(root):
    write(root, {"val/a/same.png": 0, "val/a/mirror.png": ImageOps.mirror(scene(1))})
    result = audited(root)
    assert (paths(result, "val"), result.counts["val"]) == ({"val/a/0.png"}, 1)
    assert paths(result, "val_copies") == {"val/a/same.png", "val/a/mirror.png"}
    assert ("val/a/same.png", "copy_in_train", "a copy of train/a/0.png") in result.findings
    assert result.warnings[0].startswith("Left out of validation")
    # With its training copy dropped, an image is fit to choose on again.
    assert paths(audited(root, on_leak="drop"), "val") == {"val/a/0.png", "val/a/same.png"}


def test_a_small_validation_split_is_filled_from_train_and_stays_so(root):
    write(root, {f"train/b/{i}-mirror.png": ImageOps.mirror(scene(15 + i)) for i in range(15)})
    result = audited(root, min_val_images=7)
    splits = splits_of(result)
    assert result.counts == {"train": 37, "val": 9, "test": 2}
    assert all(splits[f"train/b/{i}.png"] == splits[f"train/b/{i}-mirror.png"] for i in range(15))
    assert "8 training images were moved to it. It now has 9." in result.warnings[-1]

    write(root, distinct(*(f"train/a/new{i}.png" for i in range(15)), first_seed=100))
    (root / "test/a/0.png").rename(root / "test/b/1.png")
    assert paths(audited(root, min_val_images=7), "val") == paths(result, "val")


def test_what_a_warm_start_was_trained_on_is_never_validated_on(root):
    learned = {hash_file(file) for file in (root / "val/a/0.png", *root.glob("train/*/?.png"))}
    result = audit(Dataset(path=root, min_val_images=6), learned=learned)
    assert result.counts["val"] == 6 and paths(result, "val_copies") == {"val/a/0.png"}
    assert learned.isdisjoint(item.sha256 for item in result.manifest("val").images)


def moved(sizes, val, minimum, group=lambda index: ""):
    train = [
        DatasetImage("", label, "train", group(i) and label + group(i), (), "", f"{label}{i}", 0)
        for label, n in sizes.items()
        for i in range(n)
    ]
    return pictures_to_move(train, Counter(val), minimum, (), 0, lambda queries: ())


@pytest.mark.parametrize(
    ("val", "minimum", "expected"),
    [
        ({}, 40, {"a": 30, "b": 10}),
        ({"a": 30}, 40, {"b": 10}),
        ({"a": 90}, 40, {"b": 10}),
        ({"a": 30, "b": 10}, 40, {}),
        ({}, 1000, {"a": 60, "b": 20}),
    ],
)
def test_the_classes_get_their_shares_of_at_most_a_fifth_of_train(val, minimum, expected):
    assert Counter(pixels[0] for pixels in moved({"a": 300, "b": 100, "c": 1}, val, minimum)) == expected


def test_groups_move_whole():
    chosen = moved({"a": 100}, {}, 15, group=lambda index: str(index // 10))
    assert list(Counter(int(pixels[1:]) // 10 for pixels in chosen).values()) == [10, 10]
