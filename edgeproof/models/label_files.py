"""The names of a model's outputs, from the study file or from the model's own file."""

import json
import re
from pathlib import Path
from typing import Any

from edgeproof.errors import InputError

MAX_LABEL_FILE_BYTES = 16 << 20


def given_labels(labels: list[str] | Path) -> list[str]:
    """The study file's `labels`."""
    return [name.strip() for name in (_read_file(labels) if isinstance(labels, Path) else labels)]


def names_in(value: Any) -> list[str] | None:
    """The names in a list, or in a mapping from number to name or from name to number. None for the rest."""
    if isinstance(value, dict):
        numbers = [str(number) for number in range(len(value))]
        for by_number in ({str(k): v for k, v in value.items()}, {str(v): k for k, v in value.items()}):
            # {"1": 0, "0": 1} could be read both ways, and is torchvision's class_to_idx.
            if by_number.keys() == set(numbers) and all(isinstance(n, str) for n in by_number.values()):
                return [by_number[number] for number in numbers]
    if isinstance(value, list | tuple) and value and all(isinstance(name, str | int) for name in value):
        return [str(name) for name in value]
    return None


def _read_file(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MAX_LABEL_FILE_BYTES:
            raise InputError(f"{path} is too large to be a list of classes. Check `labels`.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read the labels in {path}: {error.strerror}. Check `labels`.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if path.suffix.lower() != ".json":
        return _without_numbers([line.strip() for line in text.splitlines() if line.strip()])
    try:
        names = names_in(json.loads(text))
    except (ValueError, RecursionError):
        names = None
    if names is None:
        raise InputError(
            f'{path} is not a JSON list of names. Write ["cat", "dog"], in the order of the outputs.'
        )
    return names


def _without_numbers(lines: list[str]) -> list[str]:
    """Some tools put each output's number before its name, as in "0 cat" or "0: cat"."""
    found = [re.fullmatch(rf"{number}[\s:,;]+(\S.*)", line) for number, line in enumerate(lines)]
    return [match[1] for match in found if match] if all(found) else lines
