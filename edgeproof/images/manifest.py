"""The audit's record of one split."""

from pathlib import Path

from pydantic import BaseModel


class Item(BaseModel):
    path: str  # relative to the dataset, with forward slashes
    label: str
    sha256: str


class Manifest(BaseModel):
    """It holds nothing of the other splits, so that a change to one leaves the rest reusable."""

    classes: list[str]
    images: list[Item]

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        return cls.model_validate_json(path.read_bytes())
