"""Everything that shapes trained weights, and nothing that does not: a recipe is part of fine_tune's key."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Optimizer = Literal["adamw", "sgd"]
Schedule = Literal["one_cycle", "cosine", "step", "constant"]
Balance = bool | Literal["auto", "sqrt"]
ConditionName = Literal["darker", "brighter", "blurred", "noisy", "compressed", "shifted", "turned"]
Choice = bool | Literal["auto"]


class Augmentation(BaseModel):
    """The defaults change nothing. A training settles each `auto` on validation images before it starts."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    crop_area: float = 1.0
    margins: bool = False  # where there are no crops: shift and shrink the picture, and keep all of it
    flip: Choice = False
    vertical_flip: Choice = False
    turns: Choice = False
    color_jitter: float = 0.0
    trivial_augment: bool = False
    random_erasing: float = 0.0
    mixup: float = 0.0
    cutmix: float = 0.0
    train_under: tuple[ConditionName, ...] = ()

    @property
    def changes_images(self) -> bool:
        return self != Augmentation()


class Distillation(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    weight: float
    temperature: float


class Recipe(BaseModel):
    """One run of the training loop. `Config.recipe()` makes it from the study file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    epochs: int
    minutes: float | None
    epoch_images: int | None
    train_fraction: float
    batch_size: int
    optimizer: Optimizer
    lr: float | Literal["auto"]
    schedule: Schedule
    warmup_epochs: float
    weight_decay: float
    early_stopping: int | None
    freeze_backbone: bool
    frozen_layers: float
    drop_path: float
    paste_onto: str | None
    fit_head: bool
    balance_classes: Balance
    mixed_precision: bool | Literal["auto"]
    label_smoothing: float
    ema: float
    augmentation: Augmentation
    distillation: Distillation | None
    quantization_aware: bool
