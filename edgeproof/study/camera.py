"""The settings by which a camera's stored frames become the pictures that a model sees."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Alpha = Literal["transparency", "ignore"]
FULL_RANGE = (0, 65535)


class Camera(BaseModel):
    """One for a whole dataset. The audit chooses it, and manifests and bundles carry it.

    `images/picture.py` applies it. `Preprocessing`, which belongs to a model, comes after it.
    """

    model_config = ConfigDict(frozen=True)

    region: tuple[int, int, int, int] | None = None  # x, y, width and height in the upright frame
    levels: tuple[int, int] = FULL_RANGE  # black and white, in a frame of more than 8 bits
    alpha: Alpha = "transparency"
    pages: tuple[int, ...] = ()  # of a TIFF that has several, counted from 1: one, or red, green and blue

    def describe(self) -> list[str]:
        """A sentence for each setting that is not the default."""
        sentences = []
        if self.region:
            x, y, width, height = self.region
            sentences.append(f"Only the region of {width} x {height} px at x = {x}, y = {y} is looked at.")
        if self.levels != FULL_RANGE:
            black, white = self.levels
            sentences.append(f"In frames of more than 8 bits, {black:,} is black and {white:,} is white.")
        if self.alpha == "ignore":
            sentences.append("The alpha channel is not taken for transparency, and is ignored.")
        if len(self.pages) == 1:
            sentences.append(f"Of a TIFF with several pages, page {self.pages[0]} is read.")
        elif self.pages:
            sentences.append("A TIFF's pages {}, {} and {} are red, green and blue.".format(*self.pages))
        return sentences
