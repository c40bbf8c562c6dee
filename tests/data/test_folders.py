import unicodedata

import pytest

from edgeproof.data.readers import Outline, list_dataset, outline
from edgeproof.errors import InputError
from edgeproof.study.dataset import Dataset
from tests.data.images import write


def dataset(root, names, **settings):
    """Listing decodes nothing, so empty files will do."""
    return Dataset(path=write(root, dict.fromkeys(names.split(), b"")), **settings)


def listed(root, names, **settings):
    return {e.path: (e.split, e.label) for e in list_dataset(dataset(root, names, **settings)).entries}


@pytest.mark.parametrize(
    "names",
    ["train val test", "Train valid Test", "training Validation testing", "seg_train val2017 test_set"],
)
def test_the_usual_names_of_splits(tmp_path, names):
    files = [f"{name}/cat/1.jpg" for name in names.split()]
    assert listed(tmp_path, " ".join(files)) == {
        file: (split, "cat") for file, split in zip(files, ("train", "val", "test"), strict=True)
    }


@pytest.mark.parametrize(
    ("names", "counts", "made"),
    [
        ("a/1.jpg b/1.jpg", {"train": 2}, ("test", "val")),
        ("train/a/1.jpg train/b/1.jpg", {"train": 2}, ("test", "val")),
        ("train/a/1.jpg train/b/1.jpg val/a/1.jpg", {"train": 2, "test": 1}, ("val",)),
        ("train/a/1.jpg train/b/1.jpg test/a/1.jpg", {"train": 2, "test": 1}, ("val",)),
        ("test/a/1.jpg test/b/1.jpg", {"test": 2}, ()),
        ("val/a/1.jpg val/b/1.jpg", {"test": 2}, ()),
        (
            "unzipped/train/a/1.jpg unzipped/train/b/1.jpg unzipped/test/b/1.jpg",
            {"train": 2, "test": 1},
            ("val",),
        ),
        ("train/a/images/1.jpg train/b/images/1.jpg test/a/1.jpg", {"train": 2, "test": 1}, ("val",)),
        *(
            (names, {"train": 2, "test": 1}, ("val",))
            for names in (
                "seg_train/seg_train/a/1.jpg seg_train/seg_train/b/1.jpg seg_test/seg_test/a/1.jpg",
                "train/images/a/1.jpg train/images/b/1.jpg Test/test/a/1.jpg pred/pred/1.jpg",
                "train/a/a/1.jpg train/b/b/1.jpg test/a/1.jpg",
                "a/train/1.jpg a/test/1.jpg b/train/1.jpg",
            )
        ),
        ("train/a/1.jpg train/b/1.jpg test/1.jpg", {"train": 2}, ("test", "val")),
    ],
)
def test_layouts(tmp_path, names, counts, made):
    assert outline(dataset(tmp_path, names)) == Outline(["a", "b"], counts, made)


@pytest.mark.parametrize("classes", ["bus train", "invalid valid", "bullet_train cat test_tube"])
def test_a_class_may_have_the_word_for_a_split_in_its_name(tmp_path, classes):
    assert outline(dataset(tmp_path, classes.replace(" ", "/1.jpg ") + "/1.jpg")).classes == classes.split()


def test_a_folder_that_every_split_has_is_a_class_whatever_its_name(tmp_path):
    names = "train/test/1.jpg train/control/1.jpg test/test/1.jpg test/control/1.jpg"
    assert outline(dataset(tmp_path, names)).classes == ["control", "test"]


def test_numbered_recordings_are_merged_into_their_class(tmp_path):
    names = "a/test1/1.jpg a/test2/1.jpg b/day/1.jpg"
    assert outline(dataset(tmp_path, names, subfolders="merge")).classes == ["a", "b"]


@pytest.mark.parametrize("subfolders", ["merge", "classes"])
def test_splits_deeper_down_become_neither_classes_nor_parts_of_them(tmp_path, subfolders):
    with pytest.raises(InputError, match="bottle/test is named like a split"):
        names = "bottle/train/good/1.jpg bottle/test/broken/1.jpg cable/train/good/1.jpg"
        outline(dataset(tmp_path, names, subfolders=subfolders))


@pytest.mark.parametrize("name", ["two\nlines", "red\x1b[31m", "a\u2028b"])
def test_a_control_character_in_a_class_is_refused_and_shown_as_text(tmp_path, name):
    with pytest.raises(InputError, match="control character") as error:
        outline(Dataset(path=write(tmp_path, {f"{name}/1.jpg": b"", "cat/1.jpg": b""})))
    assert str(error.value).isprintable()


def test_a_class_missing_or_empty_in_one_split_shifts_no_label(tmp_path):
    (tmp_path / "test/a").mkdir(parents=True)
    (tmp_path / "train/unused").mkdir(parents=True)
    names = "train/a/1.jpg train/b/1.jpg train/c/1.jpg test/c/1.jpg"
    assert listed(tmp_path, names)["test/c/1.jpg"] == ("test", "c")
    assert outline(Dataset(path=tmp_path)).classes == ["a", "b", "c"]


def test_numbered_folders_are_in_the_order_of_their_numbers(tmp_path):
    assert outline(dataset(tmp_path, "1/a.jpg 10/a.jpg 2/a.jpg")).classes == ["1", "2", "10"]


def test_litter_is_neither_an_image_nor_a_class(tmp_path):
    litter = """.DS_Store a/.DS_Store a/._x.jpg a/Thumbs.db a/.ipynb_checkpoints/x-checkpoint.jpg
        .ipynb_checkpoints/x.jpg __MACOSX/a/x.jpg README.md"""
    listing = list_dataset(dataset(tmp_path, f"a/x.JPG b/y.Jpeg b/z.webp {litter}"))
    assert [entry.path for entry in listing.entries] == ["a/x.JPG", "b/y.Jpeg", "b/z.webp"]
    assert listing.warnings == []


def test_nothing_else_is_left_out_in_silence(tmp_path):
    names = "train/a/1.jpg train/b/photo train/loose.jpg test/a/1.jpg extra/1.jpg"
    assert list_dataset(dataset(tmp_path, names)).warnings == [
        "Left out, since they are not named as splits: extra/.",
        "Left out, since they are in no class folder: train/loose.jpg.",
        "Left out, since they are not named as images: train/b/photo.",
    ]


def test_composed_and_decomposed_names_are_one_class(tmp_path):
    decomposed = unicodedata.normalize("NFD", "żółć")
    names = f"train/żółć/1.jpg train/苹果/1.jpg test/{decomposed}/1.jpg"
    assert listed(tmp_path, names)[f"test/{decomposed}/1.jpg"] == ("test", "żółć")
    assert outline(Dataset(path=tmp_path)).classes == ["żółć", "苹果"]


def test_links_are_followed_but_not_in_circles_or_to_nothing(tmp_path):
    store, root = write(tmp_path / "store", {"1.jpg": b""}), tmp_path / "data"
    (root / "b").mkdir(parents=True)
    (root / "a").symlink_to(store)
    (root / "b/2.jpg").symlink_to(store / "1.jpg")
    assert listed(root, "") == {"a/1.jpg": ("train", "a"), "b/2.jpg": ("train", "b")}
    (root / "c").symlink_to(tmp_path / "unmounted")
    with pytest.raises(InputError, match="c is a link to nothing"):
        listed(root, "")
    (root / "b/up").symlink_to(root)
    with pytest.raises(InputError, match="up is a link back"):
        listed(root, "")


NESTED = "fruit/apple/1.jpg fruit/pear/1.jpg milk/1.jpg"


def test_nested_folders_mean_what_the_study_says(tmp_path):
    assert outline(dataset(tmp_path, NESTED, subfolders="merge")).classes == ["fruit", "milk"]
    classes = outline(dataset(tmp_path, NESTED, subfolders="classes")).classes
    assert classes == ["fruit/apple", "fruit/pear", "milk"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (NESTED, 'fruit/pear could be a part of the class "fruit", or a class of its own'),
        ("train/cat/1.jpg test/cats/1.jpg", 'no image of "cats".*meant to be "cat"'),
        ("train/cat/1.jpg train/dog/notes.txt test/dog/1.jpg", 'training split has no image of "dog"'),
        ("train/cat/1.jpg test/Cat/1.jpg", '"Cat" and "cat" differ only in letter case'),
        ("train/a/1.jpg val/a/1.jpg valid/a/1.jpg", "both val/ and valid/ could be the val split"),
        ("train/a/1.jpg holdout/a/1.jpg", "holdout/ beside it could be splits or classes"),
        ("train/1.jpg test/a/1.jpg", "train has images and no class folders"),
        ("train/1.jpg test/1.jpg unlabeled/1.jpg train.csv", r"no class folders(?s:.*)train\.csv"),
        ("train/1.jpg holdout/1.jpg", "train is named like a split"),
        ("cats/1.jpg dogs/1.jpg test_images/1.jpg", "test_images is named like a split"),
        ("cat_train/1.jpg cat_test/1.jpg dog/1.jpg", "cat_train is named like a split"),
        ("images/1.jpg labels.xlsx", r"folders are not classes(?s:.*)labels\.xlsx"),
        ("train/1.jpg train/_annotations.coco.json", r"not used: train/_annotations\.coco\.json"),
        ("1.jpg labels.csv", r"(?s)no class folders.*such as .*labels\.csv"),
        ("notes.txt", "has no images"),
        ("a/" * 14 + "1.jpg", "more than 12 folders deep"),
    ],
)
def test_a_doubtful_layout_is_refused_with_its_cause(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        outline(dataset(tmp_path, names))
