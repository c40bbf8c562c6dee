"""The exported script does without edgeproof, and must prepare images exactly as the study did."""

import json
from types import ModuleType

import numpy as np
import pytest
from PIL import Image

from edgeproof.bundle.scripts import standalone
from edgeproof.images.decode import decode
from edgeproof.study.camera import Camera
from edgeproof.study.preprocessing import Preprocessing

classify = ModuleType("classify")
classify.__file__ = "classify.py"
exec(standalone("classify.py"), vars(classify))


def noise(width, height, channels=3):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, channels), np.uint8))


@pytest.mark.parametrize(("application", "unwanted"), [(None, "cv2"), ("opencv", "PIL")])
def test_it_imports_neither_edgeproof_nor_the_other_library(application, unwanted):
    imports = [line for line in standalone("classify.py", application).splitlines() if "import " in line]
    assert not [line for line in imports if "edgeproof" in line or unwanted in line]


@pytest.mark.parametrize("crop_mode", ["center", "squash", "border"])
@pytest.mark.parametrize(
    "keys",
    [
        {"image_size": 32, "resize": 37},
        {"image_size": 32, "resize": 27, "channels": "grey"},
        {"image_size": (24, 40), "resize": (27, 45), "channels": "bgr", "centring": "floor"},
    ],
)
def test_it_makes_the_same_input_from_the_stored_settings(crop_mode, keys):
    colours = {"mean": (0.48, 0.45, 0.4), "std": (0.23, 0.22, 0.21)}
    ours = Preprocessing(interpolation="bicubic", crop_mode=crop_mode, **colours, **keys)
    for size in [(50, 50), (97, 41), (33, 120), (7, 9), (400, 5), (3, 200)]:
        expected = ours.normalize(ours.crop(noise(*size))[None])
        found = classify.preprocess(noise(*size), json.loads(ours.model_dump_json()))
        assert found.shape == (1, *ours.input_shape)
        np.testing.assert_array_equal(found, expected, strict=True)


def test_it_reads_the_same_pixels(tmp_path, monkeypatch):
    turned = Image.Exif()
    turned[0x0112] = 6
    noise(9, 5).save(tmp_path / "turned.jpg", exif=turned)
    noise(9, 5).save(tmp_path / "turned.tiff", exif=turned)
    noise(9, 5).convert("CMYK").save(tmp_path / "cmyk.jpg")
    noise(9, 5, 4).save(tmp_path / "alpha.png")
    noise(9, 5).convert("P").save(tmp_path / "palette.png", transparency=3)
    Image.fromarray(np.arange(0, 45_000, 1000, np.uint16).reshape(5, 9)).save(tmp_path / "deep.png")
    files = list(tmp_path.iterdir())
    (tmp_path / "camera.json").write_text(Camera().model_dump_json())
    monkeypatch.chdir(tmp_path)
    for file in files:
        np.testing.assert_array_equal(classify.read(str(file)), decode(file.read_bytes()), file.name)
