"""The one way from a file to pixels, so that no score depends on how an image was saved."""

import hashlib
import io
import os
import warnings
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from edgeproof.errors import InputError, StageError, first_line
from edgeproof.images import picture, video
from edgeproof.images.manifest import Item
from edgeproof.study.camera import Camera

MAX_PIXELS = 80_000_000
MAX_BYTES = 512 << 20

_AS_STORED = Camera()
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")

# Our own limit is lower than the one Pillow warns at.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImageError(InputError):
    """The message says what is wrong with the file, and leaves naming it to the caller."""


class Frame(NamedTuple):
    region: NDArray[Any]  # (height, width, channels), with the values that the file stores
    size: tuple[int, int]  # the width and height of the whole frame
    format: str


def open_image(folder: Path, item: Item, camera: Camera | None = None) -> Image.Image:
    """An audited image's picture. `folder` is the one that the manifest's paths start from.

    `camera` is for a shipped file, which reads frames by its own settings and not by the manifest's.
    """
    path = folder / on_disk(item.path)
    try:
        data = read_bytes(path)
    except UnreadableImageError as error:
        raise StageError(f"{path}, which the audit had read: {error}. Run the study again.") from None
    if hashlib.sha256(data).hexdigest() != item.sha256:
        raise StageError(f"{path} changed after the audit. Run the study again, to audit it as it is now.")
    return decode(data, camera or item.camera)


def on_disk(path: str) -> str:
    """A manifest's path as Python must spell it to open the file. Names are UTF-8, whatever the locale."""
    return os.fsdecode(path.encode(errors="surrogateescape"))


def as_text(name: str) -> str:
    """The reverse of `on_disk`."""
    return os.fsencode(name).decode(errors="surrogateescape")


def read_bytes(path: Path) -> bytes:
    try:
        if (frame := video.FRAME_NAME.fullmatch(path.name)) and path.with_name(frame[1]).is_file():
            path = video.frame_file(path.with_name(frame[1]), int(frame[2]))
        # Reading a pipe or a device might never end.
        if not path.is_file():
            raise UnreadableImageError("a link to nothing" if path.is_symlink() else "no such file")
        if video.VIDEO_NAME.search(path.name):  # or it would have been listed by its frames
            raise UnreadableImageError("not a video that OpenCV can read")
        if path.stat().st_size > MAX_BYTES:
            raise UnreadableImageError(f"larger than the limit of {MAX_BYTES >> 20} MB")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableImageError(str(error.strerror).lower()) from None


def decode(data: bytes, camera: Camera = _AS_STORED) -> Image.Image:
    """The picture that a model sees: the camera's region, upright and in 8-bit RGB."""
    return as_picture(decode_frame(data, camera).region, camera)


def as_picture(region: NDArray[Any], camera: Camera) -> Image.Image:
    return picture.as_rgb(picture.to_8_bits(region, vars(camera)), vars(camera))


def decode_frame(data: bytes, camera: Camera) -> Frame:
    """A MemoryError passes through: it says nothing about the file."""
    too_large = f"more than the limit of {MAX_PIXELS // 10**6} million pixels"
    try:
        header = Image.open(io.BytesIO(data), formats=_formats_for(data))
        if header.width * header.height > MAX_PIXELS:
            raise UnreadableImageError(f"{header.width} x {header.height} is {too_large}")
        whole = picture.read_frame(header, data, vars(camera))
        region = picture.cut_region(whole, vars(camera))
        is_animated = header.format in ("GIF", "PNG", "WEBP") and getattr(header, "is_animated", False)
        return Frame(region, (whole.shape[1], whole.shape[0]), f"{'animated ' * is_animated}{header.format}")
    except picture.FrameError as error:
        raise UnreadableImageError(str(error)) from None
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


def upright_size(data: bytes) -> tuple[int, int]:
    """The width and height as it is shown, from the header."""
    try:
        header = Image.open(io.BytesIO(data), formats=_formats_for(data))
        is_on_its_side = header.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    except Exception as error:  # Pillow's decoders raise many kinds on damaged input.
        raise UnreadableImageError(first_line(error)) from None
    # Pillow has already swapped a TIFF's sides.
    return (header.height, header.width) if is_on_its_side and header.format != "TIFF" else header.size


def taken_at(path: Path) -> str:
    """When the camera took a readable image, as text that sorts by time. Empty if it is not recorded."""
    if not path.is_file():  # a frame of a video
        return ""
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
