"""The one preprocessing that training, calibration, evaluation and timing share. It needs no torch."""

from collections.abc import Callable
from types import ModuleType
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import AfterValidator, BaseModel, ConfigDict, SerializerFunctionWrapHandler, model_serializer

from edgeproof.errors import StageError
from edgeproof.study import pixels
from edgeproof.study.application import NO_OPENCV, ApplicationName, as_input, has_opencv
from edgeproof.study.pixels import sides

Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos"]
CropMode = Literal["center", "squash", "border"]
ChannelOrder = Literal["rgb", "bgr", "grey"]
Size = int | tuple[int, int]
"""The side of a square, or a height and a width that differ."""

# Left out of the stored form at their defaults, so that the keys of results from before them still match.
_LATER_FIELDS = ("channels", "centring", "application")


def as_size(size: Size) -> Size:
    """A square has one spelling, its side, so that equal sizes give equal keys."""
    height, width = sides(size)
    return height if height == width else (height, width)


def scaled(size: Size, change: Callable[[int], int]) -> Size:
    height, width = sides(size)
    return as_size((change(height), change(width)))


def times(size: Size, factor: float) -> Size:
    return scaled(size, lambda side: round(side * factor))


def in_pixels(size: Size) -> str:
    """For messages: "224 px", or "96 x 160 px" with the height first."""
    return f"{size} px" if isinstance(size, int) else f"{size[0]} x {size[1]} px"


def _frames() -> ModuleType:
    """OpenCV is imported on first use, and nothing stands in for it."""
    if not has_opencv():
        raise StageError(NO_OPENCV)
    from edgeproof.study import frames

    return frames


class Preprocessing(BaseModel):
    """Resize, crop the central `image_size`, then normalize: as torchvision and timm do, to the pixel.

    The image is resized to cover `resize` (center), to equal it (squash), or to fit in it (border, which
    pads). So where `resize` is one number, it is the shorter side, both sides, or the longer side.
    """

    model_config = ConfigDict(frozen=True)

    image_size: Annotated[Size, AfterValidator(as_size)]
    resize: Annotated[Size, AfterValidator(as_size)]
    interpolation: Interpolation
    mean: tuple[float, float, float]  # in the order of `channels`, as is `std`
    std: tuple[float, float, float]
    crop_mode: CropMode = "center"
    channels: ChannelOrder = "rgb"
    # Where a crop cannot be exactly central, torchvision rounds its offset and transformers rounds it down.
    centring: Literal["round", "floor"] = "round"
    # With one, OpenCV resizes as `frames.py` says, whatever `interpolation` is, and the graph normalizes.
    application: ApplicationName | None = None

    @model_serializer(mode="wrap")
    def _without_later_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = type(self).model_fields
        unset = [name for name in _LATER_FIELDS if getattr(self, name) == fields[name].default]
        return {name: value for name, value in dump(self).items() if name not in unset}

    def for_application(self, application: ApplicationName | None) -> "Preprocessing":
        """The nearest that this application can do. DeepStream has no crop: it stretches, or it pads."""
        changes: dict[str, Any] = {"application": application}
        if application == "deepstream":
            mode = "border" if self.crop_mode == "border" else "squash"
            changes |= {"crop_mode": mode, "resize": self.image_size, "interpolation": "bilinear"}
        return self.model_copy(update=changes)

    @property
    def shape(self) -> tuple[int, int]:
        """The input's height and width."""
        return sides(self.image_size)

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """The input's channels, height and width."""
        return (1 if self.channels == "grey" else 3, *self.shape)

    @property
    def crop_ratio(self) -> float:
        """The share of the resized image's shorter side that the crop takes."""
        return min(self.shape) / min(sides(self.resize))

    @property
    def crop_fits(self) -> bool:
        """False where every image would be padded, because `resize` leaves it smaller than the crop."""
        if isinstance(self.resize, int) and self.crop_mode == "center":
            return self.resize >= min(self.shape)
        return all(room >= side for room, side in zip(sides(self.resize), self.shape, strict=True))

    @property
    def mean_colour(self) -> tuple[int, ...]:
        return pixels.mean_colour(vars(self))

    def recolour(self, image: Image.Image) -> Image.Image:
        return pixels.recolour(image, vars(self))

    def crop(self, image: Image.Image) -> NDArray[np.uint8]:
        """An RGB image as (height, width, 3) bytes. They stay RGB: `normalize` orders the channels."""
        if self.application is None:
            return np.asarray(pixels.crop(image, vars(self)))
        fitted = self.fit(np.ascontiguousarray(np.asarray(image)[..., ::-1]))
        return np.asarray(self.recolour(Image.fromarray(np.ascontiguousarray(fitted[..., ::-1]))))

    def fit(self, frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """What the application makes of a BGR frame: (height, width, 3) BGR bytes."""
        return np.asarray(_frames().fit(frame, vars(self)))

    def scale(self, image: Image.Image) -> Image.Image:
        """The whole image at the input's size, by the application's own scaler."""
        return Image.fromarray(_frames().scale(np.asarray(image), self.shape[::-1], vars(self)))

    def feed(self, crops: NDArray[np.uint8]) -> NDArray[Any]:
        """A batch of crops as the shipped graph takes it. Without an application, that is `normalize`."""
        if self.application is None:
            return self.normalize(crops)
        return np.asarray(as_input(crops[..., ::-1], self.application))

    def normalize(self, crops: NDArray[np.uint8]) -> NDArray[np.float32]:
        """A batch of crops as the model's input: (batch, *input_shape), contiguous."""
        return np.asarray(pixels.normalize(crops, vars(self)))

    def describe(self) -> str:
        how = {"center": "shorter side to", "squash": "both sides to", "border": "longer side to"}
        if not isinstance(self.resize, int):
            how = {"center": "resized to cover", "squash": "resized to", "border": "resized to fit in"}
        channels = {"rgb": "", "bgr": "BGR, ", "grey": "grey, "}[self.channels]
        mean, std = (
            " ".join(f"{value:g}" for value in values[: self.input_shape[0]])
            for values in (self.mean, self.std)
        )
        scalers = {None: self.interpolation, "deepstream": "OpenCV's bilinear, in place of DeepStream's"}
        scaler = scalers.get(self.application, "OpenCV's INTER_AREA")
        return (
            f"{how[self.crop_mode]} {in_pixels(self.resize)} ({scaler}), "
            f"central {in_pixels(self.image_size)}, {channels}mean {mean}, std {std}"
        )
