"""The one way from a file to pixels, so that no score depends on how an image was saved."""

import hashlib
import io
import os
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from edgeproof.errors import InputError, StageError, first_line
from edgeproof.images.manifest import Item

MAX_PIXELS = 80_000_000
MAX_BYTES = 512 << 20

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")

# Our own limit is lower than the one Pillow warns at.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImageError(InputError):
    """The message says what is wrong with the file, and leaves naming it to the caller."""


def open_image(folder: Path, item: Item) -> Image.Image:
    """An audited image in RGB. `folder` is the one that the manifest's paths start from."""
    path = folder / on_disk(item.path)
    try:
        data = read_bytes(path)
    except UnreadableImageError as error:
        raise StageError(f"{path}, which the audit had read: {error}. Run the study again.") from None
    if hashlib.sha256(data).hexdigest() != item.sha256:
        raise StageError(f"{path} changed after the audit. Run the study again, to audit it as it is now.")
    return decode(data)


def on_disk(path: str) -> str:
    """A manifest's path as Python must spell it to open the file. Names are UTF-8, whatever the locale."""
    return os.fsdecode(path.encode(errors="surrogateescape"))


def as_text(name: str) -> str:
    """The reverse of `on_disk`."""
    return os.fsencode(name).decode(errors="surrogateescape")


def read_bytes(path: Path) -> bytes:
    try:
        # Reading a pipe or a device might never end.
        if not path.is_file():
            raise UnreadableImageError("a link to nothing" if path.is_symlink() else "no such file")
        if path.stat().st_size > MAX_BYTES:
            raise UnreadableImageError(f"larger than the limit of {MAX_BYTES >> 20} MB")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableImageError(str(error.strerror).lower()) from None


def decode(data: bytes) -> Image.Image:
    """The picture upright, in 8-bit RGB, with white behind whatever is transparent.

    A MemoryError passes through: it says nothing about the file.
    """
    too_large = f"more than the limit of {MAX_PIXELS // 10**6} million pixels"
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=_formats_for(data))
        if image.width * image.height > MAX_PIXELS:
            raise UnreadableImageError(f"{image.width} x {image.height} is {too_large}")
        image.load()
        # Read after loading: Pillow turns a TIFF itself, and then removes the tag.
        turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
        image = _to_rgb(image)
    except (UnreadableImageError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise UnreadableImageError(too_large) from None
    except UnidentifiedImageError:
        raise UnreadableImageError("not an image in a known format" if data else "an empty file") from None
    except Exception as error:  # Pillow's decoders raise many kinds on damaged input.
        if "out of memory" in str(error).lower():
            raise MemoryError from None
        raise UnreadableImageError(f"damaged: {first_line(error)}") from None
    return image if turn is None else image.transpose(turn)


def taken_at(path: Path) -> str:
    """When the camera took a readable image, as text that sorts by time. Empty if it is not recorded."""
    with path.open("rb") as file, Image.open(file, formats=_formats_for(file.read(16))) as image:
        tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
    time, fraction = tags.get(ExifTags.Base.DateTimeOriginal), tags.get(ExifTags.Base.SubsecTimeOriginal, "")
    return f"{time}.{fraction}" if time else ""


def _formats_for(data: bytes) -> list[str]:
    if data[4:8] != b"ftyp" or data[8:12] not in _HEIC_BRANDS or b"avif" in data[:32]:
        return _formats()
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        raise UnreadableImageError("HEIC needs `pip install pillow-heif`; or save it as JPEG") from None
    register_heif_opener()
    return ["HEIF"]


@cache
def _formats() -> list[str]:
    """Not all that Pillow knows: for some, such as EPS, it would start another program."""
    Image.init()
    wanted = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "JPEG2000", "AVIF")
    return [name for name in wanted if name in Image.OPEN]


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
        raise UnreadableImageError("signed or 32-bit values have no fixed white: save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        # Pillow would clip 16 bits at 255, which turns nearly every pixel white.
        values = np.asarray(image)
        grey = np.where(values == image.info.get("transparency", -1), 255, values >> 8)
        image = Image.fromarray(grey.astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
