"""An entry of `configs`: one complete way to train and infer."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, field_validator, model_validator

from edgeproof.errors import InputError
from edgeproof.study.dataset import ClassName
from edgeproof.study.model import PreprocessingKeys, Sides, Weights
from edgeproof.study.pixels import sides
from edgeproof.study.preprocessing import Preprocessing, in_pixels, times
from edgeproof.study.recipe import (
    Augmentation,
    Balance,
    Choice,
    ConditionName,
    Distillation,
    Optimizer,
    Recipe,
    Schedule,
)
from edgeproof.study.section import Fraction, Name

_NO_PRESET = {"margins", "vertical_flip", "turns", "train_under"}
_NONE = {**Augmentation().model_dump(exclude=_NO_PRESET), "label_smoothing": 0.0}
_LIGHT = {**_NONE, "crop_area": "auto", "flip": "auto", "label_smoothing": 0.1}
_STRONG = {
    **_LIGHT,
    "crop_area": 0.08,
    "trivial_augment": True,
    "random_erasing": 0.1,
    "mixup": 0.2,
    "cutmix": 1.0,
}
PRESETS = {"none": _NONE, "light": _LIGHT, "strong": _STRONG}
TIGHTEST_CROP = 0.8  # of the shorter side: a smaller central crop would cut objects off


def _true_means(usual: float) -> BeforeValidator:
    """`true` switches an option on at its usual strength, where it would otherwise be read as 1."""
    return BeforeValidator(lambda value: usual * value if isinstance(value, bool) else value)


class Config(PreprocessingKeys):
    name: Name
    epochs: int = Field(10, ge=0, le=100_000)
    """0 evaluates the weights as they are."""
    minutes: PositiveFloat | None = None
    """Fit the training's schedule to this time by the clock. `epochs` is then the most that it may take."""
    continue_from: Name | None = None
    """An earlier config of this study. Training starts from the weights that it ended with."""
    epoch_images: int | None = Field(None, ge=2)
    """Draw only this many training images in each epoch."""
    train_fraction: Annotated[Fraction, Field(gt=0)] = 1.0
    """Train on this share of each class's images, to see what more photographs would bring."""
    batch_size: int = Field(32, ge=2)
    optimizer: Optimizer = "adamw"
    lr: PositiveFloat | Literal["auto"] = "auto"
    """The peak learning rate. `auto` fits it to the size of the weights."""
    schedule: Schedule = "one_cycle"
    warmup_epochs: float | None = Field(None, ge=0)
    """30% of `epochs` unless set."""
    weight_decay: float | None = Field(None, ge=0)
    """0.05 for AdamW and 0.0001 for SGD unless set."""
    early_stopping: Annotated[PositiveInt | None, _true_means(3)] = None
    """Stop after this many epochs with no better validation score."""
    freeze_backbone: bool = False
    """Train the last layer alone."""
    frozen_layers: Fraction = 0
    """The share of the layers, from the input on, that keep their weights. 0.3 halves a training's time."""
    drop_path: Annotated[float, Field(ge=0, lt=1), _true_means(0.2)] = 0
    """The chance that an image skips the network's last block in training. Earlier blocks have less."""
    fit_head: bool = False
    """Start a new last layer from a logistic regression on the pretrained features."""
    balance_classes: Balance = "auto"
    """`auto` makes every class count alike, however rare. `false` leaves them as frequent as they are."""
    mixed_precision: bool | Literal["auto"] = "auto"
    """`auto` trains in 16 bits where the hardware has them."""
    ema: Annotated[float, Field(ge=0, lt=1), _true_means(0.999)] = 0
    """Keep a moving average of the weights, with this decay for each step."""

    augment: Literal["none", "light", "strong"] = "light"
    """Sets the next ten keys, where they are left out."""
    crop_area: Annotated[Fraction, Field(gt=0)] | Literal["auto"] | None = None
    """The smallest share of an image that a random crop keeps. `auto` shifts the image and keeps it all."""
    flip: Choice | None = None
    """Mirror left and right. `auto` does so unless validation images show that this changes the label."""
    vertical_flip: Choice | None = None
    """Left out, it is `auto` where `flip` is, and otherwise off. So is `turns`."""
    turns: Choice | None = None
    """Quarter turns, for a square input."""
    color_jitter: Annotated[Fraction | None, _true_means(0.2)] = None
    """Change brightness, contrast and saturation at random, by up to this share."""
    trivial_augment: bool | None = None
    random_erasing: Annotated[Fraction | None, _true_means(0.1)] = None
    mixup: Annotated[float | None, Field(ge=0), _true_means(0.2)] = None
    cutmix: Annotated[float | None, Field(ge=0), _true_means(1.0)] = None
    label_smoothing: Annotated[float | None, Field(ge=0, lt=1), _true_means(0.1)] = None
    train_under: list[ConditionName] = Field([])
    """Conditions that `explain` tries, such as [darker, blurred]. Half of the images get one of them."""
    paste_onto: ClassName | None = None
    """The class of the good parts. Training pastes the others' defects onto them. Needs `pooling: spots`."""

    train_size: Sides | None = None
    """The size of training's crops, where it is not `image_size`."""
    test_flip: bool = False
    """Average the logits of each image and its mirror image."""
    test_scales: list[Annotated[float, Field(ge=0.25, le=4)]] = Field([1.0], min_length=1, max_length=8)
    """Average the logits over the input at these scales."""

    qat_epochs: int = Field(0, ge=0, le=100_000)
    """Further epochs of quantization-aware fine-tuning."""
    distill_from: str | None = None
    """A model of this study that teaches the others. Write model/config if an earlier config trains it."""
    distill_weight: Fraction = 0.5
    distill_temperature: PositiveFloat = 2.0

    @field_validator("early_stopping", mode="before")
    @classmethod
    def _off(cls, value: Any) -> Any:
        return value or None

    @field_validator("test_scales")
    @classmethod
    def _in_order(cls, scales: list[float]) -> list[float]:
        return sorted(set(scales))

    @model_validator(mode="after")
    def _keys_go_together(self) -> "Config":
        if self.epochs and (self.warmup_epochs or 0) > self.epochs:
            raise ValueError(f"`warmup_epochs` is more than the {self.epochs} epochs. Shorten it.")
        if self.continue_from and not self.epochs:
            raise ValueError("With `epochs: 0` there is no training to continue. Remove one of the two.")
        if self.minutes and not self.epochs:
            raise ValueError(
                "With `epochs: 0` there is no training to fit to `minutes`. Remove one of the two."
            )
        if self.distill_from and not self.epochs + self.qat_epochs:
            raise ValueError("With `epochs: 0` nothing learns from `distill_from`. Remove one of the two.")
        if self.paste_onto and (self.filled().mixup or self.filled().cutmix):
            raise ValueError("`paste_onto` needs pictures of one class each. Set `mixup` and `cutmix` to 0.")
        return self

    def filled(self) -> "Config":
        """With the defaults that follow from other keys written out, for the protocol."""
        defaults = {
            **PRESETS[self.augment],
            "warmup_epochs": self.epochs * 3 / 10,
            "weight_decay": 0.05 if self.optimizer == "adamw" else 1e-4,
        }
        return self.model_copy(update={k: value for k, value in defaults.items() if getattr(self, k) is None})

    @property
    def _smallest_crop(self) -> float:
        area = self.filled().crop_area
        return area if isinstance(area, float) else 1.0

    def as_written(self) -> dict[str, Any]:
        """The keys for a study file: the reverse of `filled`."""
        given = self.model_dump(include={"name", "augment", "epochs", "optimizer"})
        implied = Config(**given).filled()
        keys = self.model_dump(mode="json", exclude_defaults=True)
        return {"name": self.name} | {
            key: value
            for key, value in keys.items()
            if key in given or getattr(self, key) != getattr(implied, key)
        }

    def teacher_of(self, model: str | None) -> tuple[str, str] | None:
        """The model and config that teach `model`. Under its own config, a teacher has none."""
        if not self.distill_from:
            return None
        teacher, _, config = self.distill_from.partition("/")
        found = (teacher, config or self.name)
        return None if found == (model, self.name) else found

    def recipe(self, model: str | None) -> Recipe:
        keys = self.filled().model_dump()
        keys["margins"] = keys["crop_area"] == "auto"
        keys["crop_area"] = self._smallest_crop
        for key in ("vertical_flip", "turns"):
            if keys[key] is None:
                keys[key] = keys["flip"] == "auto" and "auto"
        distillation = Distillation(weight=self.distill_weight, temperature=self.distill_temperature)
        return Recipe(
            **{key: keys[key] for key in Recipe.model_fields if key in keys},
            augmentation=Augmentation(**{key: keys[key] for key in Augmentation.model_fields}),
            distillation=distillation if self.teacher_of(model) else None,
            quantization_aware=False,
        )

    def qat_recipe(self, model: str | None) -> Recipe:
        """A gentle second run. It is in float32, because 16-bit rounding is as coarse as INT8's own."""
        second: dict[str, Any] = {
            "epochs": self.qat_epochs,
            "quantization_aware": True,
            "mixed_precision": False,
            "ema": 0.0,
            "paste_onto": None,
        }
        second |= {"minutes": None, "fit_head": False, "frozen_layers": 0.0, "drop_path": 0.0}
        rates = {"optimizer": "adamw", "lr": "auto", "schedule": "cosine", "weight_decay": 0.0}
        return self.recipe(model).model_copy(
            update={**second, **rates, "warmup_epochs": self.qat_epochs / 10}
        )

    def trains(self, weights: Weights) -> bool:
        """False where the weights are scored as they are. An ONNX file always is."""
        return weights.library != "onnx" and self.epochs + self.qat_epochs > 0

    def preprocessing(self, weights: Weights) -> Preprocessing:
        """The whole frame where it fine-tunes, else the weights' own. This config's keys override both."""
        if self.epochs and weights.frame_aspect and not self.resize and self.crop_mode != "center":
            size = weights.input_size()
            whole = {"image_size": size, "resize": size, "crop_mode": "squash"}
            return self.applied_to(weights.preprocessing.model_copy(update=whole), 1)
        ratio, area = weights.crop_ratio, self._smallest_crop
        trained_at_this_size = self.epochs and self.train_size in (None, self.image_size)
        if trained_at_this_size and area < 1 and weights.library != "onnx":
            # At a new size the weights have no resize of their own. Random crops enlarge objects, and a
            # network does best on objects as large as it has learned them.
            mean_side = 2 / 3 * (1 - area**1.5) / (1 - area)
            ratio = min(ratio, max(mean_side, TIGHTEST_CROP))
        return self.applied_to(weights.preprocessing, ratio)

    def training_view(self, weights: Weights) -> Preprocessing:
        """How training and its validation see an image.

        Where `train_size` is set, `image_size` and `resize` are settings of inference alone. So is `resize`
        where crops are random. Leaving them out here is what lets a change to them reuse the training.
        """
        if self.train_size:
            unseen: dict[str, Any] = {"image_size": self.train_size, "resize": None}
        else:
            unseen = {} if self._smallest_crop == 1 else {"resize": None}
        if self.resize and not self.crop_mode:  # `resize` asks for a central crop, even where it is left out
            unseen["crop_mode"] = weights.preprocessing.crop_mode
        return self.model_copy(update=unseen).preprocessing(weights)

    def check(self, model: str, resolved: Mapping[str, Weights]) -> None:
        """Refuse what this config cannot do with that model. The message starts with the key."""
        weights = resolved[model]
        if teacher := self.teacher_of(None):
            teachers = [name for name, other in resolved.items() if other.library != "onnx"]
            if teacher[0] not in teachers:
                raise InputError(
                    f'distill_from: "{teacher[0]}" is not a model that this study trains. '
                    f"Write one of: {', '.join(teachers)}."
                )
        if self.paste_onto and self.trains(weights) and weights.pooling != "spots":
            raise InputError(f"paste_onto: {model} does not say where a defect is. Give it `pooling: spots`.")
        used = self.preprocessing(weights)
        if self.resize and not used.crop_fits:
            raise InputError(
                f"resize: {in_pixels(used.resize)} is less than the {in_pixels(used.image_size)} "
                f"that {model} takes. Raise it, or lower `image_size`."
            )
        sizes = {"image_size": used.image_size, "train_size": self.training_view(weights).image_size}
        sizes["test_scales"] = times(used.image_size, self.test_scales[0])
        if weights.library == "onnx":
            del sizes["train_size"]
            if self.test_flip or self.test_scales != [1]:
                key = "test_flip" if self.test_flip else "test_scales"
                raise InputError(f"{key}: {model} is an ONNX file, which is run as it is. Remove the key.")
            if weights.takes_bytes and (self.mean or self.std):
                key = "mean" if self.mean else "std"
                raise InputError(f"{key}: {model} takes the pixels' bytes as they are. Remove the key.")
        elif weights.sizes != "any" and self.test_scales != [1]:
            raise InputError(f"test_scales: {model} takes one size only. Remove the key.")
        only = {"any": None, "built": used.image_size, "fixed": weights.preprocessing.image_size}[
            weights.sizes
        ]
        for key, size in sizes.items():
            size_text = size if isinstance(size, int) else in_pixels(size)
            if only and size != only:
                raise InputError(
                    f"{key}: {model} takes {in_pixels(only)} only, not {size_text}. Remove the key."
                )
            if min(sides(size)) < weights.min_size:
                raise InputError(
                    f"{key}: {model} needs at least {weights.min_size} px, not {size_text}. Raise it."
                )
