"""The rule by which a file answers, or says "not sure", and what it does on some images."""

from typing import Literal

from pydantic import BaseModel

Score = Literal["probability", "margin", "energy"]


class Rule(BaseModel):
    """The file answers where `stats.sureness` gives at least the threshold."""

    score: Score
    temperature: float
    threshold: float


class Rates(BaseModel):
    """What the rule does on one split, and on that split's part of the unknown objects."""

    n_images: int
    answered: float
    error: float | None
    """Among the answered images. None where there are none."""
    n_unknown: int = 0
    unknown_accepted: float | None = None
