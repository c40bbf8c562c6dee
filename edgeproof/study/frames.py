"""The one definition of what an application does to a frame before its graph takes over.

An application's bundle gets a copy of these functions, so they use only numpy and OpenCV, and take their
settings as the plain dict that preprocessing.json holds.
"""

from typing import Any

import cv2
import numpy as np

from edgeproof.study.pixels import mean_colour, middle_of_strip, offsets, resized_size, sides


def scale(frame: Any, size: tuple[int, int], settings: dict[str, Any]) -> Any:
    """The frame at this width and height."""
    shrinks = size[0] <= frame.shape[1] and size[1] <= frame.shape[0]
    # INTER_LINEAR stands in for DeepStream's bilinear scaler, which cannot run without DeepStream.
    averages = shrinks and settings["application"] != "deepstream"
    return cv2.resize(frame, size, interpolation=cv2.INTER_AREA if averages else cv2.INTER_LINEAR)


def fit(frame: Any, settings: dict[str, Any]) -> Any:
    """A BGR frame, resized and cut to the model's size, as (height, width, 3) BGR bytes."""
    height, width = sides(settings["image_size"])
    left, top, right, bottom = middle_of_strip((frame.shape[1], frame.shape[0]), settings)
    frame = frame[top:bottom, left:right]
    frame = scale(frame, resized_size((frame.shape[1], frame.shape[0]), settings), settings)
    left, top = offsets((frame.shape[1], frame.shape[0]), settings)
    part = frame[max(top, 0) : top + height, max(left, 0) : left + width]
    if part.shape[:2] == (height, width):
        return part
    in_colour = settings["crop_mode"] == "border" and settings["application"] != "deepstream"
    padded = np.full((height, width, 3), mean_colour(settings)[::-1] if in_colour else 0, np.uint8)
    padded[max(-top, 0) :, max(-left, 0) :][: part.shape[0], : part.shape[1]] = part
    return padded
