"""The exported script repeats our decoding and preprocessing to do without edgeproof. It must not drift."""

import numpy as np
import pytest
from PIL import Image

from edgeproof.images.decode import decode
from edgeproof.report.templates.bundle import classify
from edgeproof.study.preprocessing import Preprocessing


def noise(width, height, channels=3):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, channels), np.uint8))


@pytest.mark.parametrize("crop_mode", ["center", "squash", "border"])
@pytest.mark.parametrize("size", [(50, 50), (97, 41), (33, 120), (7, 9), (400, 5), (3, 200)])
@pytest.mark.parametrize(("resize", "interpolation"), [(37, "bicubic"), (27, "nearest")])
def test_it_makes_the_same_input(crop_mode, size, resize, interpolation):
    colours = {"mean": (0.48, 0.45, 0.4), "std": (0.23, 0.22, 0.21)}
    ours = Preprocessing(
        image_size=32, resize=resize, interpolation=interpolation, crop_mode=crop_mode, **colours
    )
    expected = ours.normalize(ours.crop(noise(*size))[None])
    np.testing.assert_array_equal(classify.preprocess(noise(*size), ours.model_dump()), expected, strict=True)


def test_it_reads_the_same_pixels(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    noise(9, 5).save(tmp_path / "turned.jpg", exif=turned)
    noise(9, 5).save(tmp_path / "turned.tiff", exif=turned)
    noise(9, 5).convert("CMYK").save(tmp_path / "cmyk.jpg")
    noise(9, 5, 4).save(tmp_path / "alpha.png")
    noise(9, 5).convert("P").save(tmp_path / "palette.png", transparency=3)
    Image.fromarray(np.arange(0, 45_000, 1000, np.uint16).reshape(5, 9)).save(tmp_path / "deep.png")
    for file in tmp_path.iterdir():
        np.testing.assert_array_equal(classify.read(str(file)), decode(file.read_bytes()), file.name)
