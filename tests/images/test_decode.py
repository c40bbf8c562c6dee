import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from edgeproof.errors import StageError
from edgeproof.images.decode import UnreadableImageError, decode, open_image
from tests.data.images import audited, distinct, encoded, premultiplied_tiff, scene, write

PHOTO = scene(0, (48, 32))
GREY = PHOTO.convert("L")


def pixels(image):
    return np.asarray(image).astype(int)


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF", "WEBP", "PPM"])
def test_lossless_formats_give_the_same_pixels(kind):
    assert decode(encoded(PHOTO, kind, lossless=True)).tobytes() == PHOTO.tobytes()


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_cmyk_keeps_its_colours(kind):
    image = decode(encoded(PHOTO.convert("CMYK"), kind, **({"quality": 100} if kind == "JPEG" else {})))
    assert np.abs(pixels(image) - pixels(PHOTO)).max() <= 3


def test_grey_and_palette_images_become_rgb():
    assert np.array_equal(pixels(decode(encoded(GREY))), np.dstack([pixels(GREY)] * 3))
    palette = Image.frombytes("P", (2, 1), bytes([1, 0]))
    palette.putpalette([10, 20, 30, 200, 100, 50])
    for kind in ("PNG", "GIF"):
        assert pixels(decode(encoded(palette, kind))).tolist() == [[[200, 100, 50], [10, 20, 30]]]
    assert pixels(decode(encoded(palette, transparency=0))).tolist() == [[[200, 100, 50], [255, 255, 255]]]


@pytest.mark.parametrize(
    ("kind", "dtype"), [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2"), ("PPM", "<u2")]
)
def test_16_bits_are_scaled_and_not_clipped(kind, dtype):
    deep = Image.fromarray((pixels(GREY) * 257).astype(dtype))
    assert decode(encoded(deep.convert("I") if kind == "PPM" else deep, kind)) == decode(encoded(GREY))


def test_what_is_transparent_is_white_whatever_hides_behind_it():
    image = Image.frombytes("RGBA", (3, 1), bytes([9, 99, 199, 0, 0, 0, 0, 128, 1, 2, 3, 255]))
    assert pixels(decode(encoded(image))).tolist() == [[[255] * 3, [127] * 3, [1, 2, 3]]]
    assert pixels(decode(encoded(image.convert("LA"))))[0, 0].tolist() == [255] * 3


@pytest.mark.parametrize("compression", [1, 5], ids=["plain", "LZW"])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)], ids=["8 bits", "16 bits"])
def test_colours_that_really_are_premultiplied_are_divided_once(scale, compression):
    frame = np.array([[[0, 0, 0, 0], [51, 0, 17, 51], [1, 2, 3, 255]]], np.uint8) * scale
    tiff = premultiplied_tiff(frame, cv2.IMWRITE_TIFF_COMPRESSION, compression)
    assert pixels(decode(tiff)).tolist() == [[[255] * 3, [255, 204, 221], [1, 2, 3]]]


STORED_AS = {
    2: np.fliplr,
    3: lambda image: np.rot90(image, 2),
    4: np.flipud,
    5: lambda image: image.swapaxes(0, 1),
    6: np.rot90,
    7: lambda image: np.rot90(image, 2).swapaxes(0, 1),
    8: lambda image: np.rot90(image, -1),
}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_every_exif_orientation_is_turned_upright_once(kind):
    for orientation, store in STORED_AS.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        options = {"JPEG": {"quality": 100, "subsampling": 0}, "WEBP": {"lossless": True}}.get(kind, {})
        image = decode(encoded(Image.fromarray(store(np.asarray(PHOTO))), kind, exif=exif, **options))
        assert np.abs(pixels(image) - pixels(PHOTO)).max() <= 4, orientation


def test_16_bit_colours_in_planes_are_refused_and_not_scrambled():
    tiff = encoded(Image.new("RGB", (8, 8)), "TIFF")
    depth, interleaved, planar = (
        struct.pack("<3H", 8, 8, 8),
        *(struct.pack("<2H2I", 284, 3, 1, n) for n in (1, 2)),
    )
    with pytest.raises(UnreadableImageError, match="separate planes"):
        decode(tiff.replace(depth, struct.pack("<3H", 16, 16, 16)).replace(interleaved, planar))
    for suffix in (".tiff", ".png"):  # as the message advises
        saved = cv2.imencode(suffix, np.asarray(PHOTO)[..., ::-1].astype(np.uint16) * 257)[1].tobytes()
        assert np.abs(pixels(decode(saved)) - pixels(PHOTO)).max() <= 1


def test_heic_is_read_and_turned_upright_once(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = Image.fromarray(STORED_AS[6](np.asarray(PHOTO)))
    heif = pytest.importorskip("pillow_heif").from_pillow(stored)
    heif.save(tmp_path / "photo.heic", quality=100, chroma=444, exif=exif.tobytes())
    assert np.abs(pixels(decode((tmp_path / "photo.heic").read_bytes())) - pixels(PHOTO)).mean() < 3


def png_claiming(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return (png := encoded(PHOTO))[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


UNREADABLE = {
    "an empty file": b"",
    "not an image in a known format": b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n",
    "damaged: image file is truncated": encoded(PHOTO, "JPEG")[:-200],
    "damaged": encoded(PHOTO)[:-200],
    "9000 x 9000 is more than the limit of 80 million pixels": png_claiming(9000),
    "more than the limit of 80 million pixels": png_claiming(100_000),
    "no fixed white": encoded(GREY.convert("F"), "TIFF"),
}


@pytest.mark.parametrize("message", UNREADABLE)
def test_an_unreadable_file_says_why(message):
    with pytest.raises(UnreadableImageError, match=message):
        decode(UNREADABLE[message])


def test_a_file_that_changes_or_goes_after_the_audit_is_noticed(tmp_path):
    root = write(tmp_path, distinct("test/a/0.png", "test/b/1.png"))
    first, second = audited(root).manifest("test").images
    assert open_image(root, first).tobytes() == scene(0).tobytes()
    write(root, {first.path: 7})
    (root / second.path).unlink()
    with pytest.raises(StageError, match=r"0\.png changed after the audit"):
        open_image(root, first)
    with pytest.raises(StageError, match=r"1\.png.*no such file"):
        open_image(root, second)
