import numpy as np
import pytest
import timm
from PIL import Image
from torchvision.models import get_weight

from edgeproof.models.weights import resolve
from edgeproof.study.config import Config
from edgeproof.study.model import Model
from edgeproof.study.pixels import sides
from tests.training.helpers import photographs


def assert_same_as(transform, name, **keys):
    ours = Config(name="c", epochs=0, **keys).preprocessing(resolve(Model(name="m", weights=name)))
    for photograph in photographs(8):
        found = ours.normalize(ours.crop(photograph)[None])[0]
        np.testing.assert_allclose(found, transform(photograph).numpy(), rtol=0, atol=1e-6)


@pytest.mark.parametrize("tag", ["IMAGENET1K_V1", "IMAGENET1K_V2"])
def test_equals_torchvision(tag):
    assert_same_as(get_weight(f"ResNet50_Weights.{tag}").transforms(), f"torchvision:resnet50/{tag}")


def first_where(wanted):
    return next(name for name in timm.list_pretrained() if wanted(timm.get_pretrained_cfg(name)))


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("resnet50.a1_in1k", None),
        ("resnet50.a3_in1k", None),
        ("resnet18.a1_in1k", 160),
        ("resnet18.a1_in1k", (96, 160)),
        (first_where(lambda cfg: cfg.crop_mode == "squash"), (160, 96)),
        (first_where(lambda cfg: cfg.crop_mode == "border"), (96, 160)),
        (first_where(lambda cfg: cfg.crop_mode == "squash"), None),
        (first_where(lambda cfg: cfg.crop_mode == "border"), None),
        (first_where(lambda cfg: cfg.crop_pct > 1), None),
    ],
)
def test_equals_timm(name, size):
    settings = timm.data.resolve_data_config(
        {"input_size": size and (3, *sides(size))}, timm.get_pretrained_cfg(name).to_dict()
    )
    assert_same_as(timm.data.create_transform(**settings), f"timm:{name}", image_size=size)


@pytest.mark.parametrize(
    ("keys", "resize"),
    [
        ({}, 235),
        ({"image_size": 128, "crop_area": 0.35}, 157),
        ({"image_size": 128, "augment": "strong"}, 160),
        ({"image_size": 128, "augment": "none"}, 134),
        ({"image_size": 128, "train_size": 96}, 134),
        ({"image_size": 128, "resize": 140}, 140),
    ],
)
def test_at_a_new_size_the_central_crop_matches_trainings_random_ones(keys, resize):
    weights = resolve(Model(name="m", weights="timm:resnet18.a1_in1k"))
    assert Config(name="c", **keys).preprocessing(weights).resize == resize


def test_a_thin_strip_gives_its_middle_without_being_enlarged_whole():
    strip = Image.new("RGB", (1_000_001, 1), "black")
    strip.paste("white", (499_990, 0, 500_010, 1))
    preprocessing = resolve(Model(name="m", weights="timm:resnet18.a1_in1k")).preprocessing
    assert (preprocessing.crop(strip) == 255).all()


def test_a_square_rgb_input_keeps_its_stored_form():
    weights = resolve(Model(name="m", weights="timm:resnet18.a1_in1k"))
    stored = Config(name="c", image_size=[64, 64], resize=[72, 72]).preprocessing(weights).model_dump()
    assert list(stored) == ["image_size", "resize", "interpolation", "mean", "std", "crop_mode"]
    assert (stored["image_size"], stored["resize"]) == (64, 72)


@pytest.mark.parametrize("size", ["96x160", [3, 96, 160], [96, 4]])
def test_a_size_that_could_be_misread_is_refused(size):
    with pytest.raises(ValueError, match="height"):
        Config(name="c", image_size=size)
