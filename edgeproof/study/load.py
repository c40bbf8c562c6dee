"""Reading a study file, and explaining each mistake by its file, its key and its fix."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, events
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError

from edgeproof.errors import InputError
from edgeproof.study.schema import Study

MAX_BYTES = 100_000
MAX_VALUES = 20_000  # with every alias written out
MAX_DEPTH = 20


def load_study(path: Path) -> Study:
    try:
        with path.open("rb") as file:
            source = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. Name a study file; `edgeproof init DATA` writes one."
        ) from None
    if len(source) > MAX_BYTES:
        raise InputError(f"{path}: it is larger than {MAX_BYTES:,} bytes, the limit of a study file.")
    if b":\xc2\xa0" in source:
        raise InputError(
            f"{path}: a colon is followed by a no-break space, as on web pages. Type a plain space."
        )
    try:
        _refuse_oversize(source, path)
        document = YAML(typ="safe", pure=True).load(source)
    except InputError:
        raise
    except Exception as error:  # an odd tag or directive raises whatever the parser happens to hit
        raise InputError(f"{path}: {_yaml_fault(error)}") from None
    return validate_study(document, str(path), path.absolute().parent)


def validate_study(document: Any, origin: str, folder: Path | None) -> Study:
    """`origin` starts each message, and relative paths start from `folder`."""
    if not isinstance(document, Mapping):
        raise InputError(f"{origin}: a study is a YAML mapping with the keys name, dataset and models.")
    try:
        return Study.model_validate(document, context={"folder": folder})
    except ValidationError as error:
        raise InputError("\n".join(f"{origin}: {line}" for line in _explain_all(error.errors()))) from None


def _refuse_oversize(source: bytes, path: Path) -> None:
    """Count the parser's events, before anything is built: a few aliases can stand for billions of values."""
    sizes: dict[str, int] = {}
    open_at: list[tuple[str | None, int]] = []
    total = 0
    for event in YAML(typ="safe", pure=True).parse(source):
        if isinstance(event, events.AliasEvent):
            total += MAX_VALUES if event.anchor in dict(open_at) else sizes.get(event.anchor, 1)
        elif isinstance(event, events.CollectionStartEvent):
            open_at.append((event.anchor, total))
        elif isinstance(event, events.CollectionEndEvent):
            anchor, start = open_at.pop()
            sizes[anchor or ""] = total - start + 1
        total += 1
        if total > MAX_VALUES or len(open_at) > MAX_DEPTH:
            raise InputError(
                f"{path}: it expands to more than {MAX_VALUES:,} values or {MAX_DEPTH} levels, the limits"
                " of a study file. Check its aliases (*name) and brackets."
            )


def _yaml_fault(error: Exception) -> str:
    if not isinstance(error, MarkedYAMLError) or error.problem_mark is None:
        first = str(error).partition("\n")[0]
        return f"it cannot be read ({first}). Save it as UTF-8 YAML, with unusual values in quotes."
    problem = str(error.problem)
    if isinstance(error, DuplicateKeyError):
        problem, fix = problem.partition(" with value")[0], "Keep one of the two."
    elif "another document" in problem:
        problem, fix = "a second document starts here", "Keep one study per file."
    elif "\\t" in problem:
        problem, fix = "YAML does not allow a tab here", "Use spaces."
    else:
        fix = "Check the indentation and the brackets there, and put a value with : # or \\ in single quotes."
    return f"line {error.problem_mark.line + 1}: {problem}. {fix}"


def _explain_all(errors: list[ErrorDetails]) -> list[str]:
    """One line per key: a misspelt key is not also missing, and each member of a union is no new mistake."""
    lines: dict[str, str] = {}
    meant: set[tuple[int | str, ...]] = set()
    for error in sorted(errors, key=lambda error: error["type"] == "missing"):
        key, section, field = _locate(error["loc"])
        if error["type"] == "invalid_key":  # YAML reads {top1: 0,9} as the keys top1 and 9
            lines[key] = "this is no key. If it follows a decimal comma, write a point: 0.9."
        elif error["type"] == "extra_forbidden":
            known = list(section.model_fields)
            near = difflib.get_close_matches(str(error["loc"][-1]).lower(), known, n=1)
            meant.update((*error["loc"][:-1], name) for name in near)
            fix = f'Did you mean "{near[0]}"?' if near else f"The keys here are: {', '.join(known)}."
            lines[key] = f"unknown key. {fix}"
        elif error["loc"] not in meant:
            lines.setdefault(key, _explain(error, section, field))
    return [f"{key}: {text}" if key else text for key, text in lines.items()]


def _locate(location: tuple[int | str, ...]) -> tuple[str, type[BaseModel], FieldInfo | None]:
    """The key as a user would write it, the innermost section on the way to it, and its field."""
    key, section, field = "", Study, None
    inner: type[BaseModel] | None = section
    for step in location:
        if inner is not None and isinstance(step, str):
            field = inner.model_fields.get(step)
            key, section, inner = f"{key}.{step}", inner, section_in(field.annotation) if field else None  # type: ignore[assignment]
        elif isinstance(step, int):
            key += f"[{step}]"
    return key.removeprefix("."), inner or section, field


def section_in(annotation: Any) -> type[BaseModel] | None:
    """The section that a key holds, alone or in a list."""
    if not get_args(annotation):
        return annotation if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None
    return next(filter(None, map(section_in, get_args(annotation))), None)


def _explain(error: ErrorDetails, section: type[BaseModel], field: FieldInfo | None) -> str:
    kind, value = error["type"], error["input"]
    found = "nothing" if value is None else repr(value)[:60]
    or_remove = "" if field and field.is_required() else ", or remove the key"
    if kind == "missing" and error["loc"] == ("models",):
        return "this key is required. Add a model, or let `search` choose one."
    if kind == "missing":
        return "this key is required. Add it."
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if value is None:
        return f"it has no value. Give it one{or_remove}."
    if kind == "too_short":
        return f"the list is empty or too short. Add to it{or_remove}."
    if kind in ("list_type", "tuple_type"):
        return f"found {found}, where a list belongs. Write its entries in brackets, as in [a, b]."
    if kind == "model_type":
        return f"found {found}, where keys and values belong. They are: {', '.join(section.model_fields)}."
    if kind in ("string_type", "path_type"):
        return f"found {found}, where text belongs. Put the value in quotes."
    return f"found {found}. {error['msg'].replace('Input should', 'It should')}."
