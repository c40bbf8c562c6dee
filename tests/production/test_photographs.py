"""Reading field photographs and suspect labels, without a run."""

import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageFilter

from edgeproof.cli.app import main
from edgeproof.data.photographs import list_photographs, read_photographs
from edgeproof.errors import InputError
from edgeproof.images.appearance import MEASURES, appearance
from edgeproof.models.networks import NetworkSpec, save_tensors
from edgeproof.models.start import warm_start
from edgeproof.production.field import Field, judge_field
from edgeproof.report.spreadsheet import csv_line
from edgeproof.study.model_file import Profile
from tests.support import make_dataset, picture


def listed(folder, paths, classes):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()
    labels = {entry.path: entry.label for entry in list_photographs(folder, classes).entries}
    return [labels[path] for path in paths]


@pytest.mark.parametrize(
    ("paths", "classes", "labels"),
    [
        (["red apple/1.jpg", "Plum/1.jpg", "2.jpg"], ["Red-Apple", "Kiwi"], ["Red-Apple", "Plum", ""]),
        (["cam1/kiwi/1.jpg", "cam2/kiwi/x/1.jpg", "cam2/1.jpg"], ["kiwi"], ["kiwi", "kiwi", ""]),
        (["fruit/kiwi/1.jpg"], ["fruit/kiwi", "fruit/fig"], ["fruit/kiwi"]),
        (["cam1/1.jpg", "cam2/1.jpg"], ["kiwi"], ["", ""]),
        (["may/1/1.jpg", "may/31/1.jpg"], ["0", "1", "2"], ["", ""]),
        (["0/1.jpg", "1/1.jpg"], ["0", "1", "2"], ["0", "1"]),
    ],
)
def test_only_folders_that_are_named_as_classes_give_labels(tmp_path, paths, classes, labels):
    assert listed(tmp_path, paths, classes) == labels


def test_a_label_that_is_copied_from_our_own_csv_file_is_still_its_class(tmp_path):
    listed(tmp_path, ["a.jpg"], [])
    (tmp_path / "list.csv").write_text(f"path,label\n{csv_line(['a.jpg', '-5 mm'])}\n")
    assert [entry.label for entry in list_photographs(tmp_path / "list.csv", ["-5 mm"]).entries] == ["-5 mm"]


def test_a_manifest_gives_labels_groups_and_slices_and_refuses_two_labels(tmp_path):
    listed(tmp_path, ["a.jpg", "b.jpg", "c.jpg"], [])
    rows = "File,Class,Group,Shop\nA.JPG,KIWI,v1,north\nb.jpg,,v1,north\nc.jpg,fig,,south\n"
    (tmp_path / "list.csv").write_text(rows)
    found, _ = read_photographs(tmp_path / "list.csv", ["kiwi", "fig"], lambda *_: None)
    assert [(item.path, item.label) for item in found.images] == [
        ("a.jpg", "kiwi"),
        ("b.jpg", ""),
        ("c.jpg", "fig"),
    ]
    assert found.groups == ["v1", "v1", ""]
    assert found.slices == {"shop": ["north", "north", "south"]}
    assert "list.csv has the labels" in list_photographs(tmp_path, ["kiwi"]).warnings[0]
    (tmp_path / "list.csv").write_text(f"{rows}a.jpg,fig,,north\n")
    with pytest.raises(InputError, match=r"line 5.*another label"):
        list_photographs(tmp_path / "list.csv", ["kiwi"])


def test_dark_and_blurred_samples_are_drift_and_undisturbed_ones_are_not():
    def looks(seeds, disturb=lambda image: image):
        return np.stack([appearance(np.asarray(disturb(picture(seed % 6, seed)))) for seed in seeds])

    test = looks(range(400))
    profile = Profile(
        **dict.fromkeys(("labels", "predicted", "groups"), [""] * 400),
        confidence=[0.9] * 400,
        appearance=dict(zip(MEASURES, test.T.tolist(), strict=False)),
    )

    def moved(field, units=None):
        blank = np.full(200, "", object)
        found = judge_field(
            Field(list(blank), blank, blank, np.full(200, 0.9), field, units, {}), profile, []
        )
        return {
            shift.measure for shift in found.shifts if shift.drifted and shift.distance < 0
        }, found.drifted

    fresh, rng = looks(range(400, 1400)), np.random.default_rng(0)
    assert sum(moved(rng.permutation(fresh)[:200])[1] for _ in range(40)) <= 2
    dark = looks(range(400, 600), lambda image: ImageEnhance.Brightness(image).enhance(0.8))
    assert moved(dark) == ({"brightness"}, True)
    assert (
        "sharpness"
        in moved(looks(range(400, 600), lambda image: image.filter(ImageFilter.GaussianBlur(1))))[0]
    )
    profile.appearance = {name: [0.5] * 400 for name in MEASURES}  # a fixed camera
    assert [moved(np.full_like(dark, 0.5 - step))[1] for step in (0.003, 0.02)] == [False, True]
    assert not moved(dark, units=np.arange(200) // 100)[1]  # two videos are too few to tell


def test_a_warm_start_gives_the_old_classes_the_same_logits_wherever_they_stand(tmp_path):
    spec = NetworkSpec(
        library="timm", architecture="test_resnet", tag="", image_size=None, classes=["a", "b"]
    )
    old = spec.build().eval()
    save_tensors(tmp_path / "old", old.state_dict(), spec)
    grown = spec.model_copy(update={"classes": ["b", "new", "a"]})
    network, images = (
        warm_start(tmp_path / "old", grown, 0, will_train=True).network,
        torch.rand(2, 3, 32, 32),
    )
    torch.testing.assert_close(network.eval()(images)[:, [2, 0]], old(images))
    with pytest.raises(InputError, match="no output for new"):
        warm_start(tmp_path / "old", grown, 0, will_train=False)


def test_audit_ranks_a_wrong_label_first_and_shows_it(tmp_path, capsys):
    data = make_dataset(tmp_path / "data", ("dots", "lines"), train=10, val=2, test=2)
    for file in data.glob("*/lines/*"):
        stripes = np.random.default_rng(list(str(file.relative_to(data)).encode())).integers(0, 255, (40, 1))
        Image.fromarray(np.tile(stripes, 40).astype(np.uint8)).save(file)
    (data / "train/lines/3.png").rename(data / "train/dots/wrong.png")
    assert main(["audit", str(data), "--labels", "--json", "--html", str(tmp_path / "page.html")]) == 0
    (first,) = json.loads(capsys.readouterr().out)["suspects"]
    assert (first["path"], first["label"], first["likely"]) == ("train/dots/wrong.png", "dots", "lines")
    assert 'alt="train/dots/wrong.png"' in (tmp_path / "page.html").read_text("utf-8")
