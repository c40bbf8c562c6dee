"""The audit's record of one split."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, Field, model_validator

from edgeproof.study.camera import Camera

SomeManifest = TypeVar("SomeManifest", bound="Manifest")


class Item(BaseModel):
    path: str  # relative to the dataset, with forward slashes
    label: str
    sha256: str
    camera: Camera = Field(Camera(), exclude=True)  # its manifest's, so that no reader of it can forget it


class Manifest(BaseModel):
    """It holds nothing of the other splits, so that a change to one leaves the rest reusable."""

    classes: list[str]
    images: list[Item]
    camera: Camera = Camera()

    @model_validator(mode="after")
    def _tell_the_images(self: SomeManifest) -> SomeManifest:
        for item in self.images if self.camera != Camera() else ():
            item.camera = self.camera
        return self

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        return cls.model_validate_json(path.read_bytes())
