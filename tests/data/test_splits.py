import shutil
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ImageOps

from edgeproof.data.audit.records import DatasetImage
from edgeproof.data.audit.splits import assign
from edgeproof.errors import InputError
from tests.data.images import audited, distinct, scene, splits_of, write

FRACTIONS = {"test": 0.2, "val": 0.1}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    names = [f"{label}/{index}.png" for label, n in (("a", 30), ("b", 10)) for index in range(n)]
    return write(tmp_path_factory.mktemp("originals"), distinct(*names))


@pytest.fixture
def root(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "data")


def test_splits_are_stratified_and_depend_on_the_seed_alone(root, originals):
    splits = splits_of(audited(root))
    assert Counter((path[0], split) for path, split in splits.items()) == {
        ("a", "train"): 21,
        ("a", "val"): 3,
        ("a", "test"): 6,
        ("b", "train"): 7,
        ("b", "val"): 1,
        ("b", "test"): 2,
    }
    assert splits_of(audited(originals)) == splits
    assert splits_of(audited(root, split_seed=1)) != splits


def test_copies_share_a_split(root):
    write(root, {f"a/{index}-mirror.png": ImageOps.mirror(scene(index)) for index in range(30)})
    result = audited(root)
    splits = splits_of(result)
    assert all(splits[f"a/{index}.png"] == splits[f"a/{index}-mirror.png"] for index in range(30))
    assert (result.counts, result.n_leaked) == ({"train": 49, "val": 7, "test": 14}, 0)


def test_old_images_stay_put_when_others_come_go_or_change(root):
    before = splits_of(audited(root))
    first, second, third, *_ = (path for path, split in before.items() if split == "test")
    write(root, distinct(*(f"a/new{index}.png" for index in range(30)), first_seed=100))
    write(root, {first: 999, "a/copy.png": ImageOps.flip(scene(int(second[2:-4])))})
    (root / third).rename(root / "a/renamed.png")
    before["a/renamed.png"] = before.pop(third)
    after = splits_of(audited(root))
    assert {path: after[path] for path in before} == before
    assert after["a/copy.png"] == "test"
    assert Counter(split for path, split in after.items() if path[0] == "a") == {
        "train": 43,
        "val": 6,
        "test": 12,
    }


def test_groups_stay_together_and_a_new_image_that_links_two_splits_is_set_aside(root):
    rows = [f"a/{index}.png,a,shop{index // 3}" for index in range(30)]
    (root / "list.csv").write_text("\n".join(["path,label,group", *rows]))
    before = splits_of(audited(root / "list.csv"))
    assert all(before[f"a/{index}.png"] == before[f"a/{index // 3 * 3}.png"] for index in range(30))

    in_test, in_train = (next(i for i in range(30) if before[f"a/{i}.png"] == s) for s in ("test", "train"))
    write(root, {"a/link.png": ImageOps.mirror(scene(in_test))})
    (root / "list.csv").write_text(
        "\n".join(["path,label,group", *rows, f"a/link.png,a,shop{in_train // 3}"])
    )
    for _ in range(2):
        result = audited(root / "list.csv")
        assert splits_of(result) == before
        assert [finding[:2] for finding in result.findings] == [("a/link.png", "set_aside")]


def test_validation_images_come_from_train_whatever_the_test_split_holds(root, tmp_path):
    results = []
    for name, picture in (("one", scene(500)), ("other", ImageOps.mirror(scene(0)))):
        shutil.copytree(root, tmp_path / name / "train")
        results.append(audited(write(tmp_path / name, {"val/a/0.png": picture})))
    assert results[0].counts == {"train": 36, "val": 4, "test": 1}
    assert [result.n_leaked for result in results] == [0, 1]
    assert all(results[0].manifest(split) == results[1].manifest(split) for split in ("train", "val"))


def test_too_few_images_to_hold_any_out(tmp_path):
    with pytest.raises(InputError, match="No image is left to test on"):
        audited(write(tmp_path, distinct("a/1.png", "b/1.png")))


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.sampled_from(["", "", "", "g", "h"])), min_size=1, max_size=40
    ),
    st.lists(st.tuples(st.integers(0, 39), st.integers(0, 39)), max_size=25),
)
def test_no_unit_is_divided_and_training_keeps_every_class(images, links):
    samples = [
        DatasetImage(str(i), label, "train", group, (), "", str(i), 0)
        for i, (label, group) in enumerate(images)
    ]
    copies = [(str(a), str(b)) for pair in links if max(pair) < len(images) for a, b in (pair, pair[::-1])]
    splits = assign(
        samples, {}, FRACTIONS, 0, lambda queries: [pair for pair in copies if pair[0] in queries]
    )
    assert all(splits[first] == splits[second] for first, second in copies)
    assert all(len({splits[s.pixels] for s in samples if s.group == group}) <= 1 for group in "gh")
    assert {s.label for s in samples if splits[s.pixels] == "train"} == {label for label, _ in images}
