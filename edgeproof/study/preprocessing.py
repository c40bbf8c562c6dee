"""The one preprocessing that validation, calibration, evaluation and timing share. It needs no torch."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, ConfigDict

Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos"]
CropMode = Literal["center", "squash", "border"]

MAX_ASPECT = 32


class Preprocessing(BaseModel):
    """Resize, crop the central `image_size` square, then normalize: as torchvision and timm do, to the pixel.

    `resize` is the shorter side (center), both sides (squash), or the longer side (border, which pads).
    """

    model_config = ConfigDict(frozen=True)

    image_size: int
    resize: int
    interpolation: Interpolation
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    crop_mode: CropMode = "center"

    @property
    def mean_colour(self) -> tuple[int, ...]:
        return tuple(round(255 * channel) for channel in self.mean)

    def crop(self, image: Image.Image) -> NDArray[np.uint8]:
        """An RGB image as (height, width, 3) bytes."""
        if self.crop_mode == "center" and max(image.size) > MAX_ASPECT * min(image.size):
            # Enlarged whole, a thin strip could fill the memory. Only its middle is ever used.
            width, height = (min(side, 3 * min(image.size)) for side in image.size)
            left, top = (image.width - width) // 2, (image.height - height) // 2
            image = image.crop((left, top, left + width, top + height))
        image = image.resize(self._resized(*image.size), Image.Resampling[self.interpolation.upper()])
        size = self.image_size
        left, top = (
            round((side - size) / 2) if side >= size else -((size - side) // 2) for side in image.size
        )
        square = Image.new("RGB", (size, size), self.mean_colour if self.crop_mode == "border" else 0)
        square.paste(image, (-left, -top))
        return np.asarray(square)

    def _resized(self, width: int, height: int) -> tuple[int, int]:
        if self.crop_mode == "squash":
            return self.resize, self.resize
        if self.crop_mode == "border":
            ratio = max(width, height) / self.resize
            return max(1, round(width / ratio)), max(1, round(height / ratio))
        long = int(self.resize * max(width, height) / min(width, height))
        return (self.resize, long) if width <= height else (long, self.resize)

    def describe(self) -> str:
        side = {"center": "shorter side", "squash": "both sides", "border": "longer side"}[self.crop_mode]
        mean, std = (" ".join(f"{value:g}" for value in values) for values in (self.mean, self.std))
        return (
            f"{side} to {self.resize} px ({self.interpolation}), central {self.image_size} px, "
            f"mean {mean}, std {std}"
        )

    def normalize(self, crops: NDArray[np.uint8]) -> NDArray[np.float32]:
        """A batch of crops as the model's input: (batch, 3, height, width), contiguous."""
        batch = crops.transpose(0, 3, 1, 2).astype(np.float32, order="C")
        batch /= 255
        batch -= np.array(self.mean, np.float32)[:, None, None]
        batch /= np.array(self.std, np.float32)[:, None, None]
        return batch
