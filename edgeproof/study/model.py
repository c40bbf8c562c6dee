"""An entry of `models`, and what its weights resolve to."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from edgeproof.errors import StageError
from edgeproof.study.preprocessing import CropMode, Interpolation, Preprocessing
from edgeproof.study.section import Name, Section, UserPath, _absolute


def _three(value: Any) -> Any:
    values = value if isinstance(value, list | tuple) else [value]
    if len(values) not in (1, 3):
        raise ValueError("Write one number, or three: red, green and blue.")
    return tuple(values) * (3 // len(values))


def _unit_scale(values: tuple[float, float, float]) -> tuple[float, float, float]:
    if max(values) > 1:
        scaled = ", ".join(f"{value / 255:.4g}" for value in values)
        raise ValueError(f"Pixels run from 0 to 1 here, not to 255. Write [{scaled}].")
    if min(values) < 0:
        raise ValueError("Write numbers from 0 to 1.")
    return values


Side = Annotated[int, Field(ge=8, le=4096)]
Channels = Annotated[tuple[float, float, float], BeforeValidator(_three), AfterValidator(_unit_scale)]


class PreprocessingKeys(Section):
    """Changes to a preprocessing. What is left out stays as it is."""

    image_size: Side | None = None
    """The side of the network's square input, in pixels."""
    resize: Side | None = None
    """Images are resized to this, then cropped to `image_size`."""
    crop_mode: CropMode | None = None
    interpolation: Interpolation | None = None
    mean: Channels | None = None
    std: Channels | None = None

    @field_validator("std")
    @classmethod
    def _can_divide(cls, std: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if std and min(std) == 0:
            raise ValueError(
                "Pixels are divided by it, so it cannot be 0. Write 1 to leave them as they are."
            )
        return std

    @model_validator(mode="after")
    def _crop_fits(self) -> "PreprocessingKeys":
        if self.resize and self.image_size and self.resize < self.image_size:
            raise ValueError(
                f"A crop of {self.image_size} px does not fit in `resize: {self.resize}`. Swap them."
            )
        return self

    def applied_to(self, own: Preprocessing, crop_ratio: float) -> Preprocessing:
        """A new `image_size` alone keeps the share of the picture that the crop takes."""
        changes = {key: value for key in PreprocessingKeys.model_fields if (value := getattr(self, key))}
        if self.image_size not in (None, own.image_size):
            changes.setdefault("resize", math.floor(changes["image_size"] / crop_ratio))
        return own.model_copy(update=changes)


class Model(Section):
    name: Name
    weights: str
    """For example "timm:resnet18.a1_in1k", "torchvision:resnet50/IMAGENET1K_V2" or "onnx:model.onnx"."""
    pretrained: bool = True
    """False starts from random weights."""
    checkpoint: UserPath | None = None
    """Your own weights for that architecture: a safetensors file or a state dict."""
    labels: list[Annotated[str, Field(coerce_numbers_to_str=True)]] | UserPath | None = None
    """The classes of your own model, in the order of its outputs: a list, or a file with one on each line."""
    preprocessing: PreprocessingKeys | None = None
    """What your own model was trained with."""

    @field_validator("weights")
    @classmethod
    def _absolute_file(cls, weights: str, info: ValidationInfo) -> str:
        library, _, rest = weights.strip().partition(":")
        if library.lower() == "onnx":
            return f"onnx:{_absolute(Path(rest.strip()), info)}"
        return weights

    @model_validator(mode="after")
    def _keys_go_together(self) -> "Model":
        if self.checkpoint and self.weights.startswith("onnx:"):
            raise ValueError("An ONNX file holds its own weights. Remove `checkpoint`.")
        if self.is_own_file and not self.pretrained:
            raise ValueError("`pretrained: false` asks for random weights, not your file's. Remove it.")
        if not self.is_own_file and (self.labels or self.preprocessing):
            raise ValueError(
                "`labels` and `preprocessing` describe your own checkpoint or ONNX file. "
                "To change how a library's weights see images, set those keys in a config."
            )
        return self

    @property
    def is_own_file(self) -> bool:
        """What such a model resolves to depends on files, so the answer must not be cached."""
        return self.checkpoint is not None or self.weights.startswith("onnx:")


class Weights(BaseModel):
    """Frozen into the protocol, so that no machine resolves a name a second time."""

    name: str
    preprocessing: Preprocessing
    crop_ratio: float = 0.875
    library: Literal["timm", "torchvision", "onnx"] = "timm"
    architecture: str = ""
    tag: str = ""
    origin: Literal["library", "file", "random"] = "random"
    source: str | None = None  # a URL, a Hugging Face repository, or the path of the user's file
    sha256: str | None = None  # of the user's file; a download's hash is stored by the stage that fetches it
    n_outputs: int = 0
    labels: list[str] | None = None  # of the user's file
    # "built": the network takes one size, but can be built for any. "fixed": it takes its own size only.
    sizes: Literal["any", "built", "fixed"] = "any"
    min_size: int = 1
    pretrained_on: str | None = None
    published_top1: float | None = None  # on ImageNet-1K's validation set, as a fraction
    published_top5: float | None = None
    licence: str | None = None

    def identity(self) -> dict[str, Any]:
        """What decides the numbers that a network starts with. A file's place does not."""
        return self.model_dump(include={"library", "architecture", "tag", "origin", "sha256", "labels"})

    def require_unchanged(self, sha256: str) -> None:
        """`sha256` is that of the user's file as a stage has just read it."""
        if sha256 != self.sha256:
            raise StageError(f"{self.source} has changed since this run started. Run the study again.")
