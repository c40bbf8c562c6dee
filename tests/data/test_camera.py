"""From a stored frame to the picture that a model sees: a region, more than 8 bits, alpha and pages."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from edgeproof.cli.app import main
from edgeproof.errors import InputError
from edgeproof.images import decode
from edgeproof.images.decode import open_image
from edgeproof.images.manifest import Manifest
from edgeproof.images.picture import from_frame
from tests.data.images import audited, encoded, grey_and_alpha_png, premultiplied_tiff, scene, write

PHOTOS = {f"{'ab'[seed % 2]}/{seed}.png": scene(seed, (48, 40)) for seed in range(12)}
GREYS = {name: photo.convert("L") for name, photo in PHOTOS.items()}


def seen(root, **settings):
    """Each image's split and pixels, as a later stage gets them from the stored manifests."""
    result = audited(root, **settings)
    return {
        item.path: (split, open_image(root, item).tobytes())
        for split in result.counts
        for item in Manifest.model_validate_json(result.manifest(split).model_dump_json()).images
    }


def changed(root, images, change):
    return write(root, {name: change(image) for name, image in images.items()})


def deep(image, scale, offset=0):
    return (np.asarray(image) * float(scale) + offset).round().astype(np.uint16)


def in_frame(photo):
    frame = scene(99, (160, 90))
    frame.paste(photo, (100, 30))
    return frame


def test_pictures_pasted_into_frames_are_split_and_seen_as_the_crops_are(tmp_path):
    frames = changed(tmp_path / "frames", PHOTOS, in_frame)
    assert seen(frames, region="100,30,48,40") == seen(write(tmp_path / "crops", PHOTOS))


def test_a_frame_that_cannot_hold_the_region_is_refused(tmp_path, capsys):
    root = str(write(changed(tmp_path, PHOTOS, in_frame), {"a/small.png": scene(50)}))
    assert main(["audit", root, "--region", "100,30,48,40"]) == 2
    assert "small.png: its 96 x 96 px cannot hold the region" in capsys.readouterr().err
    assert main(["audit", root, "--region", "100,30,48"]) == 2
    assert "--region: Write x, y, width and height" in capsys.readouterr().err
    (tmp_path / "a/small.png").unlink()
    assert main(["audit", root, "--region", "100, 30, 48, 40", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["camera"]["region"] == [100, 30, 48, 40]


@pytest.mark.parametrize(
    ("scale", "white"), [(1, 255), (4, 1023), (16, 4095), (4095 / 255, 4095), (257, 65535)]
)
def test_a_copy_with_more_bits_is_split_and_seen_as_the_8_bit_one(tmp_path, scale, white):
    root = changed(tmp_path / "deep", GREYS, lambda grey: encoded(Image.fromarray(deep(grey, scale)), "TIFF"))
    assert seen(root) == seen(write(tmp_path / "plain", GREYS))
    assert f"{white:,} is white" in audited(root).warnings[0]


@pytest.mark.parametrize(
    ("suffix", "options"),
    [(".png", []), (".ppm", []), (".tif", []), (".tif", [cv2.IMWRITE_TIFF_COMPRESSION, 1])],
)
def test_12_bit_colour_keeps_its_low_bits(tmp_path, suffix, options):
    def save(photo):
        return cv2.imencode(suffix, deep(photo, 16)[..., ::-1], options)[1].tobytes()

    assert seen(changed(tmp_path / "deep", PHOTOS, save)) == seen(write(tmp_path / "plain", PHOTOS))


def test_a_narrow_range_gets_one_scale_that_test_images_do_not_move(tmp_path, monkeypatch):
    thermal = {f"train/{name}": Image.fromarray(deep(grey, 2, 29000)) for name, grey in GREYS.items()}
    dim = deep(scene(50).convert("L"), 1, 29000)
    dim[0, 0] = 65535  # a hot pixel
    thermal |= {"train/a/dim.png": Image.fromarray(dim), "test/a/hot.png": Image.fromarray(dim // 2 + 20000)}
    result = audited(write(tmp_path, thermal), val_fraction=0)
    black, white = result.camera.levels
    assert 28950 < black < 29100 and 29400 < white < 29550
    assert np.ptp(result.picture("train/a/0.png")) > 150
    assert np.median(result.picture("train/a/dim.png")) < 80
    assert "are clipped: test/a/hot.png" in result.warnings[1]
    assert np.array_equal(
        from_frame(dim, vars(result.camera)), np.asarray(result.picture("train/a/dim.png"))[..., 0]
    )
    assert audited(tmp_path, val_fraction=0, levels=[29000, 40000]).camera.levels == (29000, 40000)
    monkeypatch.setattr(decode, "decode_frame", lambda *_: pytest.fail("decoded again"))
    audited(tmp_path, val_fraction=0, levels=[29000, 40000])


def with_alpha(alpha):
    def change(photo):
        image = photo.copy()
        image.putalpha(alpha(photo))
        return image

    return change


@pytest.mark.parametrize(
    "alpha",
    [
        lambda photo: photo.getchannel("R"),
        lambda photo: photo.getchannel("R").point(lambda value: value * 1.3),
        lambda photo: 0,
        lambda photo: ImageOps.expand(Image.new("L", (8, 8), 255), (20, 16)),
    ],
    ids=["infrared", "infrared that saturates", "padding", "a defect's mask"],
)
def test_a_fourth_band_is_not_transparency(tmp_path, alpha):
    root = changed(tmp_path / "four", PHOTOS, with_alpha(alpha))
    assert seen(root) == seen(write(tmp_path / "three", PHOTOS))
    assert "alpha channel" in audited(root).warnings[0]


@pytest.mark.parametrize("bits", [8, 12])
@pytest.mark.parametrize("band", [np.min, np.max], ids=["darker than the colours", "brighter"])
def test_a_fourth_band_that_is_tagged_as_premultiplied_changes_no_colour(tmp_path, band, bits):
    def save(photo):
        colours = np.asarray(photo) if bits == 8 else deep(photo, 16)
        return premultiplied_tiff(np.dstack([colours, band(colours, axis=2)]))

    assert seen(changed(tmp_path / "four", PHOTOS, save)) == seen(write(tmp_path / "three", PHOTOS))


def test_12_bit_grey_beside_alpha_keeps_its_low_bits(tmp_path):
    def save(grey):
        return grey_and_alpha_png(np.dstack([deep(grey, 16), deep(grey, 0, 65535)]))

    assert seen(changed(tmp_path / "deep", GREYS, save)) == seen(write(tmp_path / "plain", GREYS))


def test_a_cut_out_stays_on_white_unless_the_study_says_otherwise(tmp_path):
    outline = Image.new("L", (48, 40))
    outline.paste(255, (8, 8, 40, 32))
    changed(tmp_path, PHOTOS, with_alpha(lambda photo: outline))
    result = audited(tmp_path)
    assert result.picture("a/0.png").getpixel((0, 0)) == (255, 255, 255)
    assert '"alpha: ignore"' in result.warnings[0]
    assert audited(tmp_path, alpha="ignore").picture("a/0.png").tobytes() == PHOTOS["a/0.png"].tobytes()


def test_frames_and_pages_are_never_passed_over_in_silence(tmp_path):
    write(
        tmp_path, PHOTOS | {"a/film.gif": encoded(scene(20), "GIF", save_all=True, append_images=[scene(21)])}
    )
    assert "first frame of these animated images is read: a/film.gif" in audited(tmp_path).warnings[0]
    write(
        tmp_path, {"a/x.tif": encoded(scene(22).reduce(4), "TIFF", save_all=True, append_images=[scene(22)])}
    )
    with pytest.raises(InputError, match="it has 2 pages"):
        audited(tmp_path)
    assert audited(tmp_path, pages=2).picture("a/x.tif").size == (96, 96)


def test_pages_are_refused_until_they_are_chosen(tmp_path):
    def as_pages(photo):
        red, *others = photo.split()
        return encoded(red, "TIFF", save_all=True, append_images=[*others, red.reduce(4)])

    root = changed(tmp_path / "pages", PHOTOS, as_pages)
    with pytest.raises(InputError, match=r'it has 3 pages(?s:.*)"pages: 1"'):
        audited(root)
    with pytest.raises(InputError, match="page 4 is wanted"):
        audited(root, pages=4)
    assert seen(root, pages="1,2,3") == seen(write(tmp_path / "colour", PHOTOS))
    assert audited(root, pages=2).picture("a/0.png").getchannel(0) == PHOTOS["a/0.png"].getchannel("G")
