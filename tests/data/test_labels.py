"""Labels as factories and farms keep them. After each refusal, its advice is followed."""

import re

import pytest

from edgeproof.cli.app import main
from edgeproof.data.readers import list_dataset, outline
from edgeproof.data.readers.listing import alike_names
from edgeproof.errors import InputError
from edgeproof.study.dataset import Dataset
from tests.data.images import audited, distinct, write

IMAGES = [f"images/{number:03}.jpg" for number in (4, 20, 100, 7)]


def folder(root, names, **keys):
    return Dataset(path=write(root, dict.fromkeys(names, b"")), **keys)


def sheet(root, *lines):
    write(root, dict.fromkeys(IMAGES, b"") | {"labels.csv": "\n".join(lines).encode()})
    return Dataset(path=root / "labels.csv")


def rows(cells, separator=","):
    return [f"{path}{separator}{cell}" for path, cell in zip(IMAGES, cells, strict=True)]


@pytest.mark.parametrize(
    ("separator", "cells"),
    [
        ("  ", ["0.0     matt", "1.0     gloss", "0.0     gloss", "1.0     matt"]),
        (" ", ["0.0 matt", "1.0 matt", "0.0 matt", "1.0 matt"]),
        (" ", ["ok 0 0 9 9", "bad 0 0 9 9", "ok 0 0 9 9", "bad 0 0 9 9"]),
        (" ", ["ok matt", "bad gloss", "ok gloss", "bad matt"]),
        ("\t", ["ok\tmatt", "bad\tgloss", "ok\tgloss", "bad\tmatt"]),
        (";", ["ok;matt", "bad;gloss", "ok;gloss", "bad;matt"]),
    ],
)
def test_a_list_with_more_columns_needs_a_header(tmp_path, separator, cells):
    with pytest.raises(InputError, match="more than one column after the path") as error:
        outline(sheet(tmp_path, *rows(cells, separator)))
    header = re.search(r'such as "(.*?)"', str(error.value))[1]
    classes = sorted({re.split(r"[\s;]", cell)[0] for cell in cells})
    assert outline(sheet(tmp_path, header, *rows(cells, separator))).classes == classes


def test_a_name_with_spaces_is_one_label(tmp_path):
    names = ["early blight", "late blight", "leaf mould", "early blight"]
    assert outline(sheet(tmp_path, *rows(names, " "))).classes == sorted(set(names))
    names = ["red apple", "green apple", "red pepper", "green pepper"]
    with pytest.raises(InputError, match="put a comma between"):
        outline(sheet(tmp_path, *rows(names, " ")))
    assert outline(sheet(tmp_path, *rows(names))).classes == sorted(names)


@pytest.mark.parametrize(
    "cell",
    [
        "rust scab",
        "rust and scab",
        "3 7",
        '"rust, mould"',
        "['rust' 'mould']",
        "rust;mould",
        "rust|scab",
        '"rust, scab"',
        "rust+scab",
        "\"['rust', 'mould']\"",
    ],
)
def test_several_labels_in_a_cell(tmp_path, cell):
    with pytest.raises(InputError, match=r"line 5: .* seems to be several classes") as error:
        outline(sheet(tmp_path, "image,labels", *rows(["rust", "scab", "rust", cell])))
    joined = re.search(r'join its words: "(.*)"', str(error.value))[1]
    mended = sheet(tmp_path, "image,labels", *rows(["rust", "scab", "['rust']", joined]))
    assert outline(mended).classes == sorted(["rust", "scab", joined])


def test_cells_that_all_have_two_labels(tmp_path):
    with pytest.raises(InputError, match="several classes"):
        outline(
            sheet(tmp_path, "image,labels", *rows(["rust scab", "scab mould", "rust mould", "rust scab"]))
        )
    names = ["apple", "apple rotten", "pear", "pear rotten"]
    assert outline(sheet(tmp_path, "image,labels", *rows(names))).classes == names


def test_a_list_of_images_and_their_masks_has_no_classes(tmp_path):
    with pytest.raises(InputError, match="are names of files"):
        outline(sheet(tmp_path, *rows([f"masks/{number}.png" for number in range(4)], " ")))
    assert outline(sheet(tmp_path, *rows(["crack", "good"] * 2, " "))).classes == ["crack", "good"]


def test_a_manifest_that_contradicts_the_folders_is_asked_about(tmp_path):
    names = [f"line{number // 2}/{number}.jpg" for number in range(4)]
    lines = [f"{name},{('ok', 'bad')[at % 2]}" for at, name in enumerate(names)]
    write(tmp_path, {"labels.csv": "\n".join(["path,label", *lines]).encode()})
    with pytest.raises(InputError, match=r"labels\.csv as the dataset.*labels_from: folders"):
        outline(folder(tmp_path, names))
    assert outline(Dataset(path=tmp_path / "labels.csv")).classes == ["bad", "ok"]
    assert outline(Dataset(path=tmp_path, labels_from="folders")).classes == ["line0", "line1"]


@pytest.mark.parametrize("last", ["Total,3", "```"])
def test_a_row_of_totals_is_no_image(tmp_path, last):
    assert outline(sheet(tmp_path, "id,label", "4,0", "20,1", "7,2", last)).classes == ["0", "1", "2"]


def test_no_other_column_is_taken_for_the_label(tmp_path):
    cells = rows(["day", "night", "day", "night"])
    with pytest.raises(InputError, match="no column of labels among shift"):
        outline(sheet(tmp_path, "path,shift", *cells))
    assert outline(sheet(tmp_path, "path,label", *cells)).classes == ["day", "night"]


@pytest.mark.parametrize("spelling", ["{}", "{}.0", "{}.jpg", "images/{}.jpg"])
def test_ids_whose_zeros_were_dropped(tmp_path, spelling):
    lines = (f"{spelling.format(number)};{'ab'[number % 2]}" for number in (4, 20, 100, 7))
    assert [entry.path for entry in list_dataset(sheet(tmp_path, "id;label", *lines)).entries] == sorted(
        IMAGES
    )


def test_an_id_that_was_rounded_or_fits_two_files_is_refused(tmp_path):
    with pytest.raises(InputError, match=r'rounded the id "2.02E\+13"'):
        outline(sheet(tmp_path, "id,label", "4,a", "2.02E+13,b"))
    write(tmp_path, {"images/04.jpg": b""})
    with pytest.raises(InputError, match=r"could be images/004.jpg or images/04.jpg"):
        outline(sheet(tmp_path, "id,label", "4,a", "7,b"))
    assert outline(sheet(tmp_path, "id,label", "images/004.jpg,a", "images/007.jpg,b")).classes == ["a", "b"]


@pytest.mark.parametrize(
    "pair",
    [
        "early blight/early_blight",
        "Early-Blight/earlyblight",
        "type_1/Type1",
        "07/7",
        "1/1.0",
        "pea (wet)/pea wet",
        "rust/rust.",
        "rust/rust\u200b",
    ],
)
def test_one_class_in_two_spellings(tmp_path, pair):
    first, second = pair.split("/")
    with pytest.raises(InputError, match="differ only in"):
        outline(folder(tmp_path, [f"{first}/1.jpg", f"{second}/2.jpg", "ok/3.jpg"]))
    (tmp_path / second / "2.jpg").rename(tmp_path / first / "2.jpg")
    assert set(outline(Dataset(path=tmp_path)).classes) == {first, "ok"}


def test_likely_typing_errors_get_a_note(tmp_path):
    names = ["crack", "cracks", "degat", "dégât", "scrach", "scratch", "stage I", "stage II", "pear", "pea"]
    assert alike_names(names) == [("degat", "dégât"), ("crack", "cracks"), ("scrach", "scratch")]
    write(tmp_path, distinct("train/crack/1.png", "train/cracks/2.png", "test/crack/3.png"))
    assert 'spell them alike: "crack" and "cracks".' in audited(tmp_path).warnings[0]


def test_names_that_only_resemble_each_other_are_two_classes(tmp_path):
    names = ["A", "A-", "A+", "1-2", "12", "1.5", "15"]
    assert set(outline(folder(tmp_path, [f"{name}/1.jpg" for name in names])).classes) == set(names)


@pytest.mark.parametrize("name", ["no_label", "Unlabeled", "_unsorted", "Untagged", "to label"])
def test_unlabelled_images_are_no_class(tmp_path, name):
    for at, names in enumerate((["a/1.jpg", "b/1.jpg"], ["train/a/1.jpg", "train/b/1.jpg"])):
        assert outline(folder(tmp_path / str(at), [*names, f"{name}/1.jpg"])).classes == ["a", "b"]
    assert outline(sheet(tmp_path / "csv", "path,label", *rows(["a", "b", name, "a"]))).counts == {"train": 3}


@pytest.mark.parametrize(
    "names", [["train/good/1.png", "test/good/2.png"], ["good/1.png", "unlabelled/2.png"]]
)
def test_good_parts_alone_are_refused(tmp_path, names, capsys):
    write(tmp_path, distinct(*names))
    assert main(["audit", str(tmp_path)]) == 2
    assert "anomaly detector" in capsys.readouterr().err
    with pytest.raises(InputError, match='only one class, "good"'):
        outline(Dataset(path=tmp_path, classes=["good", "crack"]))
    assert outline(folder(tmp_path, [names[0].replace("good", "crack")])).classes == ["crack", "good"]


def test_defects_that_only_the_test_split_has_are_pooled(tmp_path):
    names = [
        "train/good/0.png",
        "validation/good/0.png",
        "test/good/0.png",
        "test/crack/0.png",
        "test_private/0.png",
    ]
    with pytest.raises(InputError, match=f"If {tmp_path}/bottle is a dataset of its own"):
        outline(folder(tmp_path, [f"{part}/{name}" for part in ("bottle", "cable") for name in names]))
    listing = list_dataset(Dataset(path=tmp_path / "bottle"))
    assert [entry.split for entry in listing.entries] == ["train"] * 4
    assert "pooled and split afresh" in listing.warnings[-1]
    assert outline(folder(tmp_path / "cap", ["train/good/0.png", "test/crack/0.png"])).counts == {"train": 2}


def test_a_test_folder_of_one_class_is_no_class(tmp_path):
    with pytest.raises(InputError, match="normal_test is named like a split"):
        outline(folder(tmp_path, ["normal/0.png", "abnormal/0.png", "normal_test/0.png"]))
    names = ["train/normal/0.png", "train/abnormal/0.png", "test/normal/0.png"]
    assert outline(folder(tmp_path / "mended", names)).counts == {"train": 2, "test": 1}


@pytest.mark.parametrize(
    ("places", "name"),
    [
        (("IMAGES/", "Validation_Images/"), "{}_{}.jpg"),
        (("train/", "test/"), "{}.{}.jpg"),
        (("training/", "testing/"), "{}.4f3k{}b.ingestion-7c.jpg"),
        (("", ""), "IMG_{1}_{0}.png"),
        (("batch1/", "batch2/"), "{} ({}).jpg"),
        (("", ""), "20240101_{}_{}.png"),
        (("", ""), "IMG_{}_{}.png"),
        (("", ""), "{}-c{}0ffee.png"),
        (("parts/", "parts/"), "{}{}.bmp"),
    ],
)
def test_classes_in_the_names_of_files(tmp_path, places, name):
    classes = ["ok", "rolled-in_scale"]
    names = [places[number > 3] + name.format(label, number) for label in classes for number in range(6)]
    with pytest.raises(
        InputError, match=r'classes "ok", "rolled-in_scale". If they do, set "labels_from: names"'
    ):
        outline(folder(tmp_path, names))
    found = outline(Dataset(path=tmp_path, labels_from="names"))
    assert (found.classes, found.counts.get("test", 0)) == (
        classes,
        4 * places[1].lower().startswith(("t", "v")),
    )


def test_names_do_not_overrule_folders(tmp_path):
    names = [
        f"batch{label}/{view}_{number}.jpg" for label in "12" for view in ("top", "side") for number in "123"
    ]
    assert outline(folder(tmp_path, names, labels_from="folders")).classes == ["batch1", "batch2"]
    with pytest.raises(InputError, match="do not all have a class"):
        outline(folder(tmp_path, ["7.jpg"], labels_from="names"))
