"""A colleague makes a bundle's file again, in another home."""

import json
import shutil

import pytest
from filelock import FileLock

import edgeproof
from edgeproof.api.export import export
from edgeproof.api.repeat import _link_images
from edgeproof.bundle.origin import listed_dataset
from edgeproof.cli.app import main
from edgeproof.data.audit.run import audit
from edgeproof.scheduler.machine import Machine
from edgeproof.study.load import load_study, validate_study
from edgeproof.study.resolved import ResolvedStudy
from tests.production.support import add_pictures
from tests.support import (
    QUICK_TIMING,
    computed,
    picture,
    rows,
    run_study,
    tiny_study,
    without_prefect,
    write_study,
)

CLASSES = ("apple", "+bean", "cherry")
KEYS = {
    "configs": [{"name": "quick", "epochs": 2, "image_size": 32, "batch_size": 12}],
    "targets": [{"name": "cpu", "precisions": ["int8"], "timing": QUICK_TIMING, "threads": 1}],
    "requirements": {"max_error": 0.9},
    "seeds": [3],
}
SPLITS = "SELECT path, split FROM images WHERE run_id = {} ORDER BY path"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A bundle, from a dataset that the audit split. With those splits."""
    folder = tmp_path_factory.mktemp("first")
    for label, name in enumerate(CLASSES):
        add_pictures(folder / "data" / name, label, range(20))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGEPROOF_HOME", str(folder / "home"))
        run_study(write_study(folder, folder / "data", **KEYS))
        return export("1", folder / "bundle", candidate="net").folder, rows(SPLITS.format(1))


@pytest.fixture
def data(made, home, tmp_path):
    """The dataset as it is later: moved and grown, and with an image renamed."""
    data = shutil.copytree(made[0].with_name("data"), tmp_path / "grown")
    for label, name in enumerate(CLASSES):
        add_pictures(data / name, label, range(100, 110))
    (data / "apple/0-3.png").rename(data / "apple/renamed.png")
    return data


def test_it_has_the_same_splits_and_says_whether_the_file_is_the_same(made, data, monkeypatch, capsys):
    bundle, splits = made
    with Machine() as machine:
        without_prefect(monkeypatch, machine)
        assert main(["repeat", str(bundle), str(data), "--json"]) == 0
        found = json.loads(capsys.readouterr().out)
        assert (found["headline"], found["differences"]) == ("The file is the same, byte for byte.", [])
        assert rows(SPLITS.format(1)) == splits and any("fine_tune" in name for name in computed(1))

        edited, lost = [row["path"] for row in splits if row["split"] == "train"][-2:]
        picture(0, 999).save(data / edited)
        (data / lost).unlink()
        monkeypatch.setattr(
            machine, "version", lambda name, real=machine.version: real(name) + "+x" * (name == "timm")
        )
        assert main(["repeat", str(bundle), str(data)]) == 1
    said = capsys.readouterr().out
    assert (
        "The file differs." in said and f"as they are now: {edited}" in said and f"left out: {lost}" in said
    )
    assert "timm was" in said and "torch was" not in said


def test_another_dataset_is_refused(made, home, shared_dataset):
    with pytest.raises(edgeproof.InputError, match=r"has only \d+ of the bundle's 60 images"):
        edgeproof.repeat(made[0], shared_dataset / "test")


def test_the_bundles_study_is_one_that_run_takes(made, data):
    (data / "apple/renamed.png").rename(data / "apple/0-3.png")
    for name in ("study.yaml", "images.csv"):
        shutil.copy(made[0] / name, data)
    found = audit(load_study(data / "study.yaml").dataset)
    assert sorted((image.path, image.split) for image in found.samples) == [
        tuple(row.values()) for row in made[1]
    ]
    assert found.classes == sorted(CLASSES)


def test_folds_that_spared_the_validation_images_spare_them_again_and_none_is_added(made, data):
    (data / "apple/renamed.png").rename(data / "apple/0-3.png")
    shutil.copy(made[0] / "images.csv", data)
    stored = edgeproof.load(made[0]).json("protocol.json")
    for minimum in (0, 500):
        stored["dataset"] |= {"folds": 3, "min_val_images": minimum}
        keys = tiny_study(data) | {"dataset": listed_dataset(ResolvedStudy.model_validate(stored))}
        study = validate_study(keys, "study", data)
        assert study.spares_validation == bool(minimum)
    splits = sorted((image.path, image.split) for image in audit(study.dataset).samples)
    assert splits == [tuple(row.values()) for row in made[1]]


def test_a_listed_path_makes_no_link_outside_the_home(made, data, home):
    bundle = edgeproof.load(made[0])
    listed = bundle.table("images.csv")
    listed[0]["path"], listed[1]["path"] = "../../../escaped.png", str(data / "escaped.png")
    bundle.table = lambda name: listed
    _link_images(bundle, data)
    assert [path.is_relative_to(home / "repeats") for path in home.parent.rglob("escaped.png")] == [
        True,
        True,
    ]


def test_gc_frees_the_links_unless_a_repeat_is_using_them_and_never_the_images(made, data):
    listing, _ = _link_images(edgeproof.load(made[0]), data)
    with FileLock(listing.parent.with_suffix(".lock")):
        assert main(["gc", "--caches", "--delete"]) == 0 and listing.exists()
    assert main(["gc", "--caches", "--delete"]) == 0 and not listing.parent.exists()
    assert len(list(data.rglob("*.png"))) == 90
