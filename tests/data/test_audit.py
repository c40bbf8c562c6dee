import os
import shutil
import subprocess
import sys
from unittest.mock import Mock

import pytest
from PIL import Image, ImageOps

from edgeproof.data.audit import fingerprints, leaks
from edgeproof.data.audit.remedies import remedies
from edgeproof.data.audit.run import audit
from edgeproof.data.copies.search import Gallery
from edgeproof.data.readers.listing import in_listed_order
from edgeproof.errors import InputError, StageError
from edgeproof.images import decode
from edgeproof.study.dataset import Dataset
from tests.data.images import audited, distinct, encoded, scene, write

FILES = distinct(
    *(f"{split}/{label}/{i}.png" for split in ("train", "val", "test") for label in "ab" for i in (0, 1))
)


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "data", FILES)


def manifests(result):
    return {split: result.manifest(split).model_dump_json() for split in ("train", "val", "test")}


def test_a_manifest_depends_on_its_own_split_and_not_on_where_it_lies(root, tmp_path):
    before = manifests(audited(root))
    assert manifests(audited(shutil.copytree(root, tmp_path / "elsewhere"))) == before
    after = manifests(audited(write(root, {"test/a/0.png": 99})))
    assert [split for split in before if before[split] != after[split]] == ["test"]


def test_identical_images_are_known_by_their_bytes_or_their_pixels(root):
    write(root, {"test/a/file.jpg": 0, "test/a/pixels.bmp": encoded(scene(1), "BMP")})
    assert [(*leak[:3], leak.leaked) for leak in audited(root).leaks] == [
        ("test/a/file.jpg", "train/a/0.png", "identical_file", True),
        ("test/a/pixels.bmp", "train/a/1.png", "identical_pixels", True),
    ]


def test_drop_keeps_the_copy_in_the_latest_split_and_leaves_near_duplicates(root):
    write(
        root, {"test/a/x.png": 0, "val/a/x.png": 0, "val/b/y.png": 2, "test/b/z.png": ImageOps.flip(scene(3))}
    )
    result = audited(root, on_leak="drop")
    dropped = {finding.path for finding in result.findings if finding.kind == "dropped"}
    assert dropped == {"train/a/0.png", "val/a/x.png", "train/b/0.png"}
    assert not dropped & {sample.path for sample in result.samples}
    assert {leak.path for leak in result.leaks if leak.leaked} == {"test/b/z.png"}


def test_dropping_a_whole_class_says_so(root):
    write(root, {"test/a/x.png": 0, "test/a/y.png": 1})
    with pytest.raises(InputError, match=r'(?s)no image of "a".*after 2 unreadable or leaking images'):
        audited(root, on_leak="drop")


def test_many_identical_frames_make_few_pairs(root):
    black = encoded(Image.new("RGB", (8, 8)))
    result = audited(
        write(root, {f"{split}/a/black{i}.png": black for split in ("train", "test") for i in range(50)})
    )
    assert result.n_leaked == 50
    assert len(result.leaks) <= 2 * 50 * leaks.MAX_MATCHES


def test_conflicting_labels_and_thin_classes_are_reported(root):
    shutil.rmtree(root / "val/b")
    result = audited(write(root, {"train/b/same.png": 0}))
    assert result.findings == [
        ("train/a/0.png", "label_conflict", '"a" here, and "b" as train/b/same.png'),
        ("train/b/same.png", "label_conflict", '"b" here, and "a" as train/a/0.png'),
    ]
    assert result.warnings == [
        "Identical images have different labels: train/a/0.png, train/b/same.png.",
        "Classes with fewer than 10 train images: a (2), b (3).",
        "The val split lacks 1 of the 2 classes: b.",
        "Classes with fewer than 10 test images: a (2), b (2).",
    ]


def manifest(root, rows, header="path,label,split,group"):
    (root / "list.csv").write_text("\n".join([header, *rows]))
    return root / "list.csv"


def test_the_later_images_of_a_group_that_the_user_divided_are_leaks(root):
    groups = {"train/a/0.png": 7, "test/a/0.png": 7, "test/b/0.png": 7, "val/a/0.png": 7}
    groups |= {"val/b/0.png": 8, "test/b/1.png": 8}
    rows = [f"{path},{path.split('/')[1]},{path.split('/')[0]},{groups.get(path, '')}" for path in FILES]
    result = audited(manifest(root, rows))
    assert {leak.kind for leak in result.leaks} == {"same_group"}
    assert {leak.path for leak in result.leaks if leak.leaked} == {*groups} - {
        "train/a/0.png",
        "val/a/0.png",
        "val/b/0.png",
    }
    assert [sample.path for sample in result.val_copies] == ["val/a/0.png"]
    assert remedies(result) == ([], [], [])


def test_a_file_listed_in_two_splits_loses_a_row_and_is_not_removed(root):
    rows = [f"{path},{path.split('/')[1]},{path.split('/')[0]}" for path in FILES]
    assert remedies(audited(manifest(root, [*rows, "test/a/0.png,a,train"]))) == (
        [],
        [("test/a/0.png", "train")],
        [],
    )


def test_no_file_is_named_for_removal_where_that_could_be_the_wrong_one(root):
    write(root, {"test/b/same.png": 0, "val/a/mirror.png": ImageOps.mirror(scene(2))})
    (root / "test/a/link.png").symlink_to(root / "train/a/1.png")
    files, rows, conflicts = remedies(audited(root))
    assert (files, rows) == ([], [])
    assert [(conflict.path, conflict.why.partition(": ")[2]) for conflict in conflicts] == [
        ("test/a/link.png", "remove the link"),
        ("test/b/same.png", "correct the wrong label"),
        ("val/a/mirror.png", "correct the wrong label"),
    ]


def test_each_split_says_where_it_comes_from(root):
    shutil.rmtree(root / "test")
    write(root, distinct(*(f"train/a/more{index}.png" for index in range(8)), first_seed=50))
    assert audited(root, val_fraction=0, min_val_images=1).origins == {
        "train": "the rest of the training images",
        "val": "2 moved from train",
        "test": "the dataset's validation split",
    }


def test_units_join_copies_within_train_too(root):
    write(root, {"train/a/mirror.png": ImageOps.mirror(scene(0))})
    units = audit(Dataset(path=root), most_in_train=None).units
    assert units["train/a/mirror.png"] == units["train/a/0.png"]
    assert len(set(units.values())) == len(FILES)


@pytest.mark.parametrize(("split", "seed"), [("val", 4), ("test", 8)])
def test_copies_among_held_out_images_are_always_one_unit(root, split, seed):
    write(root, {f"{split}/a/mirror.png": ImageOps.mirror(scene(seed))})
    units = audited(root).units
    assert units[f"{split}/a/mirror.png"] == units[f"{split}/a/0.png"]
    assert len(set(units.values())) == len(FILES)


def test_a_limited_search_within_train_takes_the_rarest_classes(root):
    mirrors = {
        "train/a/mirror.png": ImageOps.mirror(scene(0)),
        "train/b/mirror.png": ImageOps.mirror(scene(2)),
    }
    write(root, mirrors | {"train/a/more.png": 50})
    units = audit(Dataset(path=root), most_in_train=6).units
    assert [units[f"train/{name}/mirror.png"] == units[f"train/{name}/0.png"] for name in "ab"] == [
        False,
        True,
    ]


def test_unreadable_images_are_all_listed_at_once_or_skipped_and_recorded(root):
    bad = {
        "test/a/cut.jpg": encoded(scene(50), "JPEG")[:-300],
        "train/a/empty.png": b"",
        "val/b/x.heic": b"?",
    }
    write(root, bad | {os.fsdecode(b"train/a/\xff.png"): 51})
    (root / "train/b/gone.jpg").symlink_to("nowhere")
    os.mkfifo(root / "train/b/pipe.jpg")
    paths = {*bad, "train/a/\\xff.png", "train/b/gone.jpg", "train/b/pipe.jpg"}
    with pytest.raises(InputError, match="6 of the images") as error:
        audited(root)
    assert all(f"  {path}: " in str(error.value) for path in paths)
    result = audited(root, on_unreadable="skip")
    assert {finding.path for finding in result.findings if finding.kind == "unreadable"} == paths
    assert {sample.path for sample in result.samples} == set(FILES)


@pytest.mark.parametrize("settled_ns", [-1, 10**15], ids=["old files", "fresh files"])
def test_a_repeat_decodes_and_searches_nothing(root, monkeypatch, settled_ns):
    monkeypatch.setattr(fingerprints, "SETTLED_NS", settled_ns)
    write(root, {"test/a/copy.png": ImageOps.mirror(scene(0))})
    first = audited(root)
    monkeypatch.setattr(decode, "decode_frame", lambda *_: pytest.fail("decoded"))
    monkeypatch.setattr(Gallery, "__init__", lambda *_: pytest.fail("searched"))
    if settled_ns < 0:
        monkeypatch.setattr(decode, "read_bytes", lambda path: pytest.fail("read"))
    assert audited(root) == first
    assert first.n_leaked == 1


@pytest.mark.parametrize(
    ("fault", "raised", "message"),
    [(MemoryError(), StageError, "Out of memory"), (OSError("broken stream"), InputError, "damaged: broken")],
)
def test_a_failure_to_decode_is_not_remembered(root, monkeypatch, fault, raised, message):
    monkeypatch.setattr(fingerprints, "SETTLED_NS", -1)
    with monkeypatch.context() as patch, pytest.raises(raised, match=message):
        patch.setattr(Image, "open", Mock(side_effect=fault))
        audited(root, on_unreadable="skip")
    assert audited(root).counts == {"train": 4, "val": 4, "test": 4}


def test_a_test_image_with_too_many_copies_to_list_is_the_one_to_remove(root):
    write(root, {f"train/a/same{i}.png": 8 for i in range(12)} | {"val/a/same.png": 0, "train/a/x.png": 9})
    assert remedies(audited(root)).files == ["test/a/0.png", "train/a/x.png", "val/a/same.png"]


def test_a_change_that_keeps_the_size_and_the_date_is_seen(root, monkeypatch):
    monkeypatch.setattr(fingerprints, "SETTLED_NS", -1)
    path = write(root, {"test/a/x.bmp": encoded(scene(77), "BMP")}) / "test/a/x.bmp"
    assert audited(root).n_leaked == 0
    stat = path.stat()
    path.write_bytes(encoded(scene(0), "BMP"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert audited(root).n_leaked == 1


def test_the_cache_of_a_dataset_long_unused_is_deleted(root, home):
    audited(root / "val")
    [old] = home.glob("audit/*.db")
    audited(root / "test")
    assert old.exists()
    os.utime(old, (0, 0))
    audited(root / "test")
    assert not old.exists()
    assert len(list(home.glob("audit/*.db"))) == 1


def test_an_audit_of_folders_needs_no_torch(root):
    code = """import sys, pathlib, edgeproof.cli.audit as cli
cli.audit(pathlib.Path(sys.argv[1]))
sys.exit("torch" in sys.modules)"""
    subprocess.run([sys.executable, "-c", code, root], check=True, capture_output=True)


def test_listed_classes_come_first_and_keep_their_places(root):
    assert audited(root, classes=["b"]).classes == ["b", "a"]
    result = audited(root, classes=["retired", 7, "b"])
    assert result.manifest("test").classes == ["retired", "7", "b", "a"]
    assert result.warnings[0].endswith("but with no image: retired, 7.")


@pytest.mark.parametrize("typed", ["Bananna", "banana", "Bnaana"])
def test_a_mistyped_class_is_refused_with_the_nearest_name(typed):
    with pytest.raises(InputError, match='meant to be "Banana"'):
        in_listed_order(["Banana", "Kiwi"], ["Kiwi", typed])
    assert in_listed_order(["Banana", "sku-105"], [typed, "Banana", "sku-104"])[-1] == "sku-105"
