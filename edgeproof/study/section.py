"""What every section of the study file has in common."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo, field_validator


def _name_first(schema: dict[str, Any]) -> None:
    """Prefect's form orders the fields by `position`."""
    for position, name in enumerate(sorted(schema["properties"], key=lambda name: name != "name")):
        schema["properties"][name]["position"] = position


class Section(BaseModel):
    """Unknown keys are errors, spaces around a value are dropped, and a choice may be in any letter case.

    A validator raises ValueError with the cause and the fix; the loader adds the file and the key.
    A field's docstring is its help in the Prefect form.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        json_schema_extra=_name_first,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _as_meant(cls, value: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields[str(info.field_name)]
        kinds = accepted(field.annotation)
        choices = {word.lower(): word for word in kinds if isinstance(word, str)}
        # Pydantic would read `true` as 1. A key with a BeforeValidator decides for itself what `true` means.
        is_number = (int in kinds or float in kinds) and bool not in kinds
        is_number &= not any(isinstance(rule, BeforeValidator) for rule in field.metadata)

        def spelled(item: Any) -> Any:
            if isinstance(item, bool) and is_number:
                raise ValueError(f"found {str(item).lower()}, where a number belongs. Write the number.")
            return choices.get(item.lower(), item) if isinstance(item, str) else item

        if isinstance(value, str) and info.context:  # the user's own text, not a stored protocol
            is_real_path = Path in kinds and os.path.exists(Path(info.context["folder"] or "", value))  # noqa: PTH110
            value = value if is_real_path else value.strip()
        return [spelled(item) for item in value] if isinstance(value, list) else spelled(value)


def accepted(annotation: Any) -> list[Any]:
    """The plain types and literal values inside an annotation."""
    return [leaf for inner in get_args(annotation) for leaf in accepted(inner)] or [annotation]


def distinct(entries: list[Any]) -> list[Any]:
    """The validator of a list in which no value, and no entry's name, may stand twice."""
    for name, count in Counter(getattr(entry, "name", entry) for entry in entries).items():
        if count > 1:
            raise ValueError(f"{name} is listed {count} times. Remove or rename all but one.")
    return entries


def _name(value: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,63}", value):
        raise ValueError(
            f'"{value}" cannot be a name. Use up to 64 letters, digits, "_", "-", "." and "+", and no space.'
        )
    return value


def pool_name(value: str) -> str:
    if _name(value) == "studies" or value.lower().startswith("prefect"):
        raise ValueError(f'The pool name "{value}" is reserved. Choose another, such as jetson.')
    return value


def _written_as_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Write a fraction, such as 0.9.")
    if isinstance(value, str) and value.endswith("%"):
        raise ValueError(f"{value} is a percentage. Write a fraction: 0.9 for 90%.")
    return value


def _fraction(value: float) -> float:
    if 1 < value <= 100:
        raise ValueError(f"{value:g} looks like a percentage. Write a fraction: {value / 100:g}.")
    if not 0 <= value <= 1:
        raise ValueError(f"{value:g} is not a fraction. Write a number from 0 to 1.")
    return value


def _not_blank(value: Any) -> Any:
    if isinstance(value, str) and not value.strip():
        raise ValueError("The path is empty. Write one.")
    return value


def _absolute(path: Path, info: ValidationInfo) -> Path:
    """Relative to the study file's folder, which the loader passes as the context. A form has no folder."""
    folder: Path | None = (info.context or {}).get("folder", Path())
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for an unknown user)
    if path.is_absolute():
        return path
    if folder is None:
        raise ValueError(f'"{path}" is a relative path. Write the whole path, as the worker sees it.')
    if ".." not in path.parts and os.path.isdir(folder / path):  # noqa: PTH112 (pathlib's raises for a long name)
        return folder.resolve() / path  # A link such as `current` stays, for later runs to follow.
    return Path(os.path.realpath(folder / path))


Name = Annotated[str, AfterValidator(_name)]
PoolName = Annotated[str, AfterValidator(pool_name)]
Fraction = Annotated[float, BeforeValidator(_written_as_number), AfterValidator(_fraction)]
UserPath = Annotated[Path, BeforeValidator(_not_blank), AfterValidator(_absolute)]
Precision = Literal["fp32", "fp16", "int8"]
