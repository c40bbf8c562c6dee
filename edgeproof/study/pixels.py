"""The one definition of how an image becomes a model's input.

Every bundle's classify.py gets a copy of these functions, so they use only numpy and Pillow, and take their
settings as the plain dict that preprocessing.json holds.
"""

from typing import Any

import numpy as np
from PIL import Image


def sides(size: Any) -> tuple[int, int]:
    """The height and width of a size, which is one number for a square."""
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def mean_colour(settings: dict[str, Any]) -> tuple[int, ...]:
    """The RGB colour that a model sees as zero."""
    mean = settings["mean"][::-1] if settings.get("channels") == "bgr" else settings["mean"]
    return tuple(round(255 * channel) for channel in mean)


def recolour(image: Image.Image, settings: dict[str, Any]) -> Image.Image:
    """For a model with one channel, the RGB image with its grey value in all three."""
    return image.convert("L").convert("RGB") if settings.get("channels") == "grey" else image


def resized_size(size: tuple[int, int], settings: dict[str, Any]) -> tuple[int, int]:
    """The width and height to which an image of this width and height is resized."""
    (width, height), (box_height, box_width) = size, sides(settings["resize"])
    if settings["crop_mode"] == "squash":
        return box_width, box_height
    if settings["crop_mode"] == "center" and box_height == box_width:
        long = int(box_width * max(size) / min(size))  # torchvision rounds down here, and timm nowhere else
        return (box_width, long) if width <= height else (long, box_width)
    ratio = (max if settings["crop_mode"] == "border" else min)(width / box_width, height / box_height)
    return max(1, round(width / ratio)), max(1, round(height / ratio))


def middle_of_strip(size: tuple[int, int], settings: dict[str, Any]) -> tuple[int, int, int, int]:
    """The box to resize: the whole image, unless it is so thin that enlarging it could fill the memory."""
    height, width = sides(settings["image_size"])
    least, most = sorted((size[0] / width, size[1] / height))
    if settings["crop_mode"] != "center" or most <= 32 * least:
        return 0, 0, size[0], size[1]
    across, down = min(size[0], round(3 * least * width)), min(size[1], round(3 * least * height))
    left, top = (size[0] - across) // 2, (size[1] - down) // 2
    return left, top, left + max(across, 1), top + max(down, 1)


def offsets(size: tuple[int, int], settings: dict[str, Any]) -> tuple[int, int]:
    """The left and top of the crop in a resized image of this width and height. Negative where it pads."""
    height, width = sides(settings["image_size"])
    whole = int if settings.get("centring") == "floor" else round
    left, top = (
        whole(spare / 2) if spare >= 0 else -(-spare // 2) for spare in (size[0] - width, size[1] - height)
    )
    return left, top


def crop(image: Image.Image, settings: dict[str, Any]) -> Any:
    """An RGB image, resized and cut to the model's size, as (height, width, 3) bytes."""
    height, width = sides(settings["image_size"])
    if (box := middle_of_strip(image.size, settings)) != (0, 0, *image.size):
        image = image.crop(box)
    resampling = getattr(Image, settings["interpolation"].upper())  # Pillow 9.0 has no Image.Resampling
    image = recolour(image, settings).resize(resized_size(image.size, settings), resampling)
    left, top = offsets(image.size, settings)
    frame = Image.new(
        "RGB", (width, height), mean_colour(settings) if settings["crop_mode"] == "border" else 0
    )
    frame.paste(image, (-left, -top))
    return np.asarray(frame)


def standardize(batch: Any, mean: Any, std: Any, channels: str | None) -> Any:
    """RGB pixels from 0 to 1, shaped (batch, 3, height, width), as the model's input.

    The three arrays are numpy's or torch's. `mean` and `std` are shaped (3, 1, 1).
    """
    if channels == "bgr":
        batch = batch[:, [2, 1, 0]]
    elif channels == "grey":
        batch, mean, std = batch[:, :1], mean[:1], std[:1]
    batch = batch - mean
    batch /= std
    return batch


def normalize(crops: Any, settings: dict[str, Any]) -> Any:
    """A batch of crops as the model's input: float32 (batch, channels, height, width), contiguous."""
    batch = crops.transpose(0, 3, 1, 2).astype(np.float32, order="C")
    batch /= 255
    mean, std = (np.array(settings[name], np.float32)[:, None, None] for name in ("mean", "std"))
    return np.ascontiguousarray(standardize(batch, mean, std, settings.get("channels")))
