"""The `dataset` section."""

import re
import unicodedata
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from edgeproof.study.camera import Alpha
from edgeproof.study.section import Fraction, Section, UserPath, distinct

Subfolders = Literal["stop", "merge", "classes"]
SplitBy = Literal["copies", "group", "time", "name"]
MIN_REGION = 8
UNKNOWN_PARTS = ("unknown_val", "unknown_test")
"""The first part of `unknown` helps to choose a threshold, and the second judges it."""


def _number_as_text(value: Any) -> Any:
    if isinstance(value, bool | float):
        raise ValueError(f"this name was read as {str(value).lower()}. Put it in quotes.")
    return str(value) if isinstance(value, int) else value


def has_control_character(name: str) -> bool:
    return any(unicodedata.category(letter) in ("Cc", "Zl", "Zp") for letter in name)


def _class_name(name: str) -> str:
    if not name.strip() or has_control_character(name):
        raise ValueError(f"{name!r} cannot be a class: it is empty, or has a control character.")
    return unicodedata.normalize("NFC", name)


ClassName = Annotated[str, BeforeValidator(_number_as_text), AfterValidator(_class_name)]


def _numbers(value: Any) -> Any:
    """A list, also from one number, or from text such as 600,300,400,400."""
    if isinstance(value, str):
        return re.split(r"\s*[,;\s]\s*", value.strip("[]() "))
    return [value] if isinstance(value, int) else value


def _region(value: Any) -> Any:
    numbers = _numbers(value)
    is_whole = isinstance(numbers, list | tuple) and all(str(number).isdecimal() for number in numbers)
    if not is_whole or len(numbers) != 4 or min(map(int, numbers[2:])) < MIN_REGION:
        raise ValueError(
            "Write x, y, width and height in whole pixels, such as [600, 300, 400, 400]. x and y are counted "
            f"from the top left corner, and each side is at least {MIN_REGION}."
        )
    return numbers


Level = Annotated[int, Field(ge=0, le=65535)]
Region = Annotated[tuple[int, int, int, int], BeforeValidator(_region)]
Levels = Annotated[tuple[Level, Level], BeforeValidator(_numbers)]


class Dataset(Section):
    path: UserPath
    """A folder of images, a CSV manifest, a labelling tool's export, or CIFAR or ImageNet as distributed."""
    unknown: UserPath | None = None
    """A folder of pictures of objects that belong to no class, to which the model should say "not sure"."""
    good: list[ClassName] = Field(default_factory=list)
    """For an inspection: the class of the good parts, or a list. Every other class is a defect."""
    folds: int | None = Field(None, ge=2, le=20)
    """Cross-validate in this many folds, so that every part is tested. It trains each model that often."""
    region: Region | None = None
    """The x, y, width and height of the part in each frame, in pixels. All else is ignored."""
    masks: UserPath | None = None
    """A folder of masks that show where the defects are, named as the images are. Never trained on."""
    levels: Levels | None = None
    """Black and white in images of more than 8 bits. By default, they are read off the training images."""
    alpha: Alpha | None = None
    """Whether an alpha channel is `transparency`, or data to `ignore`. By default, the audit decides."""
    pages: Annotated[list[Annotated[int, Field(ge=1)]], BeforeValidator(_numbers)] = Field([])
    """Which page of a TIFF to read, counted from 1. Or three pages: red, green and blue."""
    every: int | None = Field(None, ge=1)
    """Take every Nth frame of a video. By default, up to 100 frames of each, spread evenly."""
    on_leak: Literal["stop", "drop", "keep"] = "stop"
    """What to do about identical images across splits. `drop` keeps the test copy."""
    on_unreadable: Literal["stop", "skip"] = "stop"
    """What to do about images that cannot be decoded. Skipped ones are recorded."""
    subfolders: Subfolders = "stop"
    """What folders inside a class folder are: parts of that class (`merge`), or `classes` of their own."""
    labels_from: Literal["folders", "names"] | None = None
    """Where the classes are, if that is in doubt: in the `folders`, or in the files' `names`."""
    test_fraction: Fraction = 0.2
    """The share of the images held out for testing, where the dataset has no test split."""
    val_fraction: Fraction = 0.1
    """The share of the images held out for validation, where the dataset has no validation split."""
    split_seed: int = Field(0, ge=0)
    """Another number draws those splits afresh."""
    split_by: SplitBy = "copies"
    """What must share a split. For frames of a fixed camera: each `group`, or blocks by `time` or `name`."""
    block_size: int | None = Field(None, ge=1)
    """The frames in a block of `time` or `name`. By default, the square root of the class's size."""
    min_val_images: int = Field(0, ge=0)
    """If validation has fewer images than this, or lacks classes, up to a fifth of train moves to it."""
    classes: list[ClassName] = Field(default_factory=list)
    """The order of the model's outputs. Classes that are not listed come after these."""

    @model_validator(mode="before")
    @classmethod
    def _one_fold_to_test(cls, keys: Any) -> Any:
        folds = str(keys.get("folds")) if isinstance(keys, dict) else ""
        return {"test_fraction": 1 / int(folds)} | keys if folds.isdecimal() and int(folds) > 1 else keys

    @field_validator("good", mode="before")
    @classmethod
    def _one_or_several(cls, names: Any) -> Any:
        return names if isinstance(names, list | tuple) else [names]

    _each_once = field_validator("classes")(distinct)

    @field_validator("levels")
    @classmethod
    def _black_first(cls, levels: tuple[int, int] | None) -> tuple[int, int] | None:
        if levels and levels[0] >= levels[1]:
            raise ValueError("Write the value of black and then that of white, such as [0, 4095].")
        return levels

    @field_validator("pages")
    @classmethod
    def _grey_or_colour(cls, pages: list[int]) -> list[int]:
        if len(pages) not in (0, 1, 3):
            raise ValueError("Write one page, such as 1, or three for red, green and blue: [1, 2, 3].")
        return pages

    @model_validator(mode="after")
    def _keys_go_together(self) -> "Dataset":
        if self.test_fraction == 0:
            raise ValueError("test_fraction is 0, which leaves nothing to test on. Try 0.2.")
        if self.test_fraction + self.val_fraction >= 1:
            raise ValueError("test_fraction and val_fraction leave nothing to train on. Make them smaller.")
        if self.block_size and self.split_by not in ("time", "name"):
            raise ValueError('block_size has no effect here. Set split_by to "time" or "name", or remove it.')
        return self
