"""A study that says nothing of preprocessing or augmentation must see what decides the label."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from edgeproof.data.readers import outline
from edgeproof.db import runs
from edgeproof.db.connect import connect
from edgeproof.scheduler.machine import Machine
from edgeproof.study.config import Config
from edgeproof.study.dataset import Dataset
from tests.data.images import solar_cell
from tests.support import QUICK_TIMING, rows, run_study, write_study
from tests.training.helpers import random_weights


def background(rng, size):
    blotches = rng.normal(130, 14, (6, 8, 3)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC)


def plate(label, rng):
    """A wide frame. A defect is a spot so near the left or right edge that no central crop holds it."""
    image = background(rng, (128, 56))
    if label == "spot":
        x, y = rng.choice([6, 122]) + rng.integers(-2, 3), rng.integers(6, 50)
        ImageDraw.Draw(image).ellipse((x - 5, y - 5, x + 5, y + 5), fill=(10, 10, 10))
    return image


def cell(label, rng):
    return solar_cell(int(rng.integers(2**31)))


def arrow(label, rng):
    image, (x, y), reach = background(rng, (56, 56)), rng.integers(18, 38, 2), rng.integers(10, 16)
    tip = reach if label == "right" else -reach
    ImageDraw.Draw(image).polygon(
        [(x + tip, y), (x - tip, y - reach), (x - tip, y + reach)], fill=(10, 10, 10)
    )
    return image


def draw_dataset(root, draw, counts):
    """`counts` has each class's number of images in train, val and test."""
    rng = np.random.default_rng(0)
    for label, numbers in counts.items():
        for split, number in zip(("train", "val", "test"), numbers, strict=True):
            (root / split / label).mkdir(parents=True)
            for index in range(number):
                draw(label, rng).save(root / split / label / f"{index}.png")
    return root


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    home = tmp_path_factory.mktemp("defaults")
    with Machine() as machine:
        yield machine, home


@pytest.mark.parametrize(
    ("draw", "counts", "size", "majority"),
    [
        (plate, {"good": (228, 30, 30), "spot": (12, 6, 20)}, [32, 64], "good"),
        (arrow, {"left": (120, 15, 25), "right": (120, 15, 25)}, 32, None),
    ],
)
def test_a_default_study_finds_a_rare_defect_at_the_edge_and_tells_left_from_right(
    machine, tmp_path, monkeypatch, draw, counts, size, majority
):
    monkeypatch.setenv("EDGEPROOF_HOME", str(machine[1]))
    data = draw_dataset(tmp_path / "data", draw, counts)
    study = write_study(
        tmp_path,
        data,
        configs=[{"name": "default", "image_size": size}],
        targets=[{"name": "cpu", "precisions": ["fp32"], "timing": QUICK_TIMING, "threads": 1}],
    )
    run_id = run_study(study, machine[0])
    (found,) = rows(f"SELECT macro_top1 FROM results WHERE run_id = {run_id}")
    assert runs.info(connect(), run_id, "audit")["majority"] == majority
    assert found["macro_top1"] > 0.95


@pytest.mark.parametrize(("draw", "has_one_layout"), [(cell, True), (plate, False)])
def test_a_run_records_whether_the_parts_share_one_layout(
    machine, tmp_path, monkeypatch, draw, has_one_layout
):
    monkeypatch.setenv("EDGEPROOF_HOME", str(machine[1]))
    data = draw_dataset(tmp_path / "data", draw, {"good": (16, 2, 2), "spot": (8, 2, 2)})
    targets = [{"name": "cpu", "precisions": ["fp32"], "timing": QUICK_TIMING, "threads": 1}]
    run_id = run_study(write_study(tmp_path, data, targets=targets), machine[0])
    assert runs.info(connect(), run_id, "audit")["has_one_layout"] == has_one_layout


def test_the_input_has_the_shape_of_the_pictures_or_of_the_region(tmp_path):
    data = draw_dataset(tmp_path, plate, {"good": (2, 1, 1), "spot": (2, 1, 1)})
    aspect = outline(Dataset(path=data)).aspect
    assert aspect == pytest.approx(128 / 56, rel=0.06)
    assert outline(Dataset(path=data, region=[0, 0, 40, 44])).aspect == 1

    weights = random_weights("timm:resnet18").model_copy(update={"frame_aspect": aspect})
    seen = Config(name="c").preprocessing(weights)
    assert (seen.image_size, seen.resize, seen.crop_mode) == ((144, 336), (144, 336), "squash")
    patches = random_weights("timm:vit_small_patch14_dinov2").model_copy(update={"frame_aspect": aspect})
    assert patches.input_size(168) == (112, 252)


def test_untrained_weights_a_stated_crop_and_the_runs_of_earlier_releases_keep_their_crop():
    earlier = random_weights("timm:resnet18")
    weights = earlier.model_copy(update={"frame_aspect": 2})
    assert Config(name="c", epochs=0).preprocessing(weights) == earlier.preprocessing
    for keys in ({"crop_mode": "center"}, {"resize": 256}):
        config = Config(name="c", **keys)
        assert config.preprocessing(weights).crop_mode == config.training_view(weights).crop_mode == "center"

    stored = Config(name="c", image_size=128, crop_area=0.35, flip=True, balance_classes=False)
    assert stored.preprocessing(earlier).resize == 157
    assert stored.recipe("m").augmentation.model_dump(exclude_defaults=True) == {
        "crop_area": 0.35,
        "flip": True,
    }
