"""Stored lists of images: a split, as the audit records it, or photographs from the field."""

from pathlib import Path

from pydantic import BaseModel, Field, model_validator

from edgeproof.study.camera import Camera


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
    def _tell_the_images(self) -> "Manifest":
        for item in self.images if self.camera != Camera() else ():
            item.camera = self.camera
        return self

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        return cls.model_validate_json(path.read_bytes())


class Photographs(Manifest):
    """Those of the field that one run scores. A label may be empty. The lists have a cell for each image."""

    groups: list[str]
    slices: dict[str, list[str]]
    unreadable: dict[str, str]  # why, by path
    picked: bool = False  # they are from a list to label, and so are harder than the rest
