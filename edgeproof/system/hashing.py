"""SHA-256 of files and of JSON values."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic_core import to_json


def hash_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def hash_json(value: Any) -> str:
    """The same for equal values, whatever the order of their keys. Pydantic models count as their JSON."""
    plain = json.loads(to_json(value), parse_float=_number)
    return hashlib.sha256(json.dumps(plain, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _number(text: str) -> float:
    """1.0 is 1: a study file and the form spell the same number differently."""
    number = float(text)
    return int(number) if number.is_integer() else number
