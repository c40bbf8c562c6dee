"""The rule by which a file answers, or says "not sure"."""

from typing import Literal

from pydantic import BaseModel

Score = Literal["probability", "margin", "energy"]


class Rule(BaseModel):
    """The file answers where `stats.sureness` gives at least the threshold."""

    score: Score
    temperature: float
    threshold: float
