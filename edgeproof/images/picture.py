"""The one definition of how a stored frame becomes the picture that a model sees.

Every bundle's classify.py gets a copy of this code, so it uses only numpy and Pillow, and takes a `Camera` as
the plain dict that camera.json holds.
"""

import io
import sys
from typing import Any

import numpy as np
from PIL import Image


class FrameError(ValueError):
    """The frame does not fit the camera's settings. The message leaves naming the frame to the caller."""


def read_picture(data: bytes, camera: dict[str, Any]) -> Image.Image:
    """An image file's region, upright and in 8-bit RGB."""
    return as_rgb(from_frame(read_frame(Image.open(io.BytesIO(data)), data, camera), camera), camera)


def from_frame(frame: Any, camera: dict[str, Any]) -> Any:
    """The region of a decoded frame, such as OpenCV's, in 8 bits. The channels stay as they are."""
    return to_8_bits(cut_region(frame, camera), camera)


def read_frame(image: Any, data: bytes, camera: dict[str, Any]) -> Any:
    """The whole upright frame as (height, width, channels), in 8 or 16 bits. `image` is `data`, just opened.

    The channels are grey or RGB, and then perhaps alpha.
    """
    count, pages = count_pages(image), camera["pages"]
    if count == 1 and len(pages) < 3:
        return read_page(image, data, camera)
    if not pages or max(pages) > count:
        wanted = f"page {max(pages)} is wanted" if pages else "none is chosen"
        raise FrameError(f"it has {count} page{'s' * (count > 1)}, and {wanted}")
    bands = []
    for page in pages:
        image.seek(page - 1)
        bands.append(read_page(image, data, camera))
    if len(bands) > 1 and any(band.shape != (*bands[0].shape[:2], 1) for band in bands):
        raise FrameError("its pages are not grey pictures of one size, so they cannot be red, green and blue")
    return np.concatenate(bands, axis=2)


def count_pages(image: Any) -> int:
    """Those of a TIFF, up to the first that is smaller: that one is only a preview."""
    count, width = 1, image.width
    if image.format == "TIFF" and image.is_animated:
        while count < image.n_frames:
            image.seek(count)
            if image.width < width:
                break
            count += 1
        image.seek(0)
    return count


def read_page(image: Any, data: bytes, camera: dict[str, Any]) -> Any:
    if data[:2] in (b"P5", b"P6") and int(data[: (start := image.tile[0][2])].split()[-1]) > 255:
        shape = (image.height, image.width, 3 if data[:2] == b"P6" else 1)  # Pillow would rescale the values
        return np.frombuffer(data, ">u2", int(np.prod(shape)), start).reshape(shape).astype(np.uint16)
    stored = stored_values(image, data)
    image.load()
    if image.mode == "F" or (image.mode == "I" and (np.asarray(image) >> 16).any()):
        raise FrameError("signed or 32-bit values have no fixed white: save it with 8 or 16 bits")
    # Read after loading: Pillow turns a TIFF itself, and then removes the tag.
    orientation = image.getexif().get(0x0112)
    if image.mode.startswith("I"):
        frame = np.atleast_3d(np.asarray(image).astype(np.uint16))
        if "transparency" in image.info:
            frame = np.dstack([frame, (frame != image.info["transparency"]) * np.uint16(65535)])
    elif stored is not None:
        frame = unmultiplied(stored) if is_premultiplied(image) and camera["alpha"] != "ignore" else stored
    else:
        palette = image.palette.mode if image.mode == "P" else ""
        has_alpha = image.mode[-1] in "Aa" or palette == "RGBA" or "transparency" in image.info
        mode = "RGBA" if has_alpha else "L" if image.mode == "L" else "RGB"
        frame = np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
    if orientation in (5, 6, 7, 8):
        frame = frame.swapaxes(0, 1)
    return frame[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def stored_values(image: Any, data: bytes) -> Any:
    """The page's values as the file has them, where Pillow would change them. Otherwise None.

    Pillow keeps only the high bytes of 16-bit colour, and divides premultiplied colours by their alpha. It
    does neither if it is told that the bytes have another layout.
    """
    tags = getattr(image, "tag_v2", {})
    if image.mode.startswith("RGB") and tags.get(284) == 2 and (16 in tags[258] or is_premultiplied(image)):
        raise FrameError("its 16-bit or premultiplied colours lie in separate planes: save it interleaved")
    if image.mode == "La":
        return np.asarray(image)
    if image.format not in ("PNG", "TIFF") or not (tiles := list(image.tile or ())):
        return None

    def read_as(layout: str) -> Any:
        again: Any = Image.open(io.BytesIO(data), formats=[image.format])
        again.seek(image.tell())
        make = getattr(tiles[0], "_make", tuple)  # a named tuple from Pillow 11 on
        again.tile = [make((*t[:3], layout if image.format == "PNG" else (layout, *t[3][1:]))) for t in tiles]
        return np.asarray(again)

    own = tiles[0][3] if image.format == "PNG" else tiles[0][3][0]
    if own == "LA;16B":  # grey and alpha, in four bytes
        return read_as("RGBA").view(">u2").astype(np.uint16)
    layout = own.replace("RGBa", "RGBA")
    if layout[:-1] not in ("RGB;16", "RGBA;16", "RGBX;16"):
        return None if layout == own else read_as(layout)
    other_order = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}[layout[-1]]
    high = np.asarray(image) if layout == own else read_as(layout)
    return high.astype(np.uint16) << 8 | read_as(layout[:-1] + other_order)


def is_premultiplied(image: Any) -> bool:
    """By a TIFF's tag, which some programs set for any fourth band, such as infrared."""
    return bool(getattr(image, "tag_v2", {}).get(338, ())[:1] == (1,))


def unmultiplied(frame: Any) -> Any:
    """A colour that was multiplied by its alpha cannot exceed it. Where many do, the tag is wrong."""
    colours, alpha, opaque = frame[..., :-1], frame[..., -1:], np.iinfo(frame.dtype).max
    if (colours > alpha).mean() > 0.01:
        return frame
    divided = np.minimum(colours, alpha).astype(np.uint32) * opaque // np.maximum(alpha, 1)
    return np.dstack([divided.astype(frame.dtype), alpha])


def cut_region(frame: Any, camera: dict[str, Any]) -> Any:
    if not camera["region"]:
        return frame
    x, y, width, height = camera["region"]
    if x + width > frame.shape[1] or y + height > frame.shape[0]:
        raise FrameError(
            f"its {frame.shape[1]} x {frame.shape[0]} px cannot hold the region {x},{y},{width},{height}, "
            f"which needs {x + width} x {y + height}"
        )
    return frame[y : y + height, x : x + width]


def to_8_bits(frame: Any, camera: dict[str, Any]) -> Any:
    """The levels from black to white are cut into 256 equal steps. A frame of 8 bits stays as it is."""
    if frame.dtype == np.uint8:
        return frame
    black, white = camera["levels"]
    scaled = (frame.clip(black, white) - black).astype(np.uint32) * 256 // (white - black + 1)
    if frame.ndim == 3 and frame.shape[2] in (2, 4):
        scaled[..., -1] = frame[..., -1] >> 8  # alpha is no measure of light
    return scaled.astype(np.uint8)


def as_rgb(frame: Any, camera: dict[str, Any]) -> Image.Image:
    """From 8 bits, with white behind whatever is transparent."""
    image = Image.fromarray(np.ascontiguousarray(frame[..., 0] if frame.shape[2] == 1 else frame))
    if frame.shape[2] in (2, 4) and camera["alpha"] == "transparency":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
