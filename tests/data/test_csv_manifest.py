import unicodedata

import pytest

from edgeproof.data.readers import image_folder, list_dataset
from edgeproof.data.readers.listing import Entry
from edgeproof.errors import InputError
from edgeproof.images.decode import open_image
from edgeproof.study.dataset import Dataset
from tests.data.images import audited, distinct, scene, write

DECOMPOSED = unicodedata.normalize("NFD", "img/żółw.png")


@pytest.fixture
def manifest(tmp_path):
    write(tmp_path, distinct("img/a.png", "img/b.png", "img/c.png", DECOMPOSED))

    def save(text):
        (tmp_path / "list.csv").write_bytes(text.encode())
        return tmp_path / "list.csv"

    return save


def test_a_manifest_from_excel(manifest):
    path = manifest(
        "\ufeffShelf photos;;;;;\r\n;;;;;\r\nFile Name;Class;Split;Group;Light;Id\r\n"
        "img\\a.png;NA;Train;shop 1;day;1\r\n;;;;;\r\n"
        ".\\IMG\\B.PNG;007;training;shop 1;night;2\r\n"
        "img\\c.png;007;Valid;;day;3\r\n"
        "img\\żółw.png;NA;TEST;shop 2;night;4\r\n"
    )
    assert list_dataset(Dataset(path=path)).entries == [
        Entry("img/a.png", "NA", "train", "shop 1", (("light", "day"),)),
        Entry("img/b.png", "007", "train", "shop 1", (("light", "night"),)),
        Entry("img/c.png", "007", "val", "", (("light", "day"),)),
        Entry(DECOMPOSED, "NA", "test", "shop 2", (("light", "night"),)),
    ]
    test = audited(path).manifest("test")
    assert test.classes == ["007", "NA"]
    assert open_image(image_folder(path), test.images[0]).tobytes() == scene(3).tobytes()


def test_absolute_paths_become_relative_and_a_repeated_row_counts_once(manifest, tmp_path):
    listing = list_dataset(Dataset(path=manifest(f"path,label\n{tmp_path}/img/a.png,x\nimg/a.png,x\n")))
    assert listing.entries == [Entry("img/a.png", "x", "train")]
    assert listing.warnings == ["Listed more than once, and counted once: img/a.png."]


def test_one_file_listed_in_two_splits_is_a_leak(manifest):
    path = manifest("path,label,split\nimg/a.png,x,train\nimg/b.png,x,train\nimg/a.png,x,test\n")
    [leak] = audited(path, val_fraction=0).leaks
    assert (leak.path, leak.match, leak.kind, leak.leaked) == (
        "img/a.png",
        "img/a.png",
        "identical_file",
        True,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\nimg/a.png,x\nimg/a.png,y\n", "line 3: img/a.png is listed before, with another label"),
        ("path,label,split\nimg/a.png,x,train\nimg/b.png,x,\n", 'line 3: the split is ""'),
        ("path,label,split\nimg/a.png,x,trainval\n", 'the split is "trainval"'),
        ("path,label,usage\nimg/a.png,x,train\nimg/b.png,x,test\n", '"usage" seems to hold splits'),
        ("path,label\nC:\\photos\\z.png,x\n", "none of its images exists"),
        ("path,label\nimg/a.png,x\nimg/d.png,x\nimg/e.png,x\n", "d.png: no such file\n  img/e.png: no such"),
        ("path,label\nimg/a.png,Cat\nimg/b.png,cat\n", "differ only in letter case"),
    ],
)
def test_a_doubtful_manifest_is_refused_with_its_cause(manifest, text, message):
    with pytest.raises(InputError, match=message):
        audited(manifest(text))
