"""When a file says "not sure", as the verdict stores it. Add fields with defaults, and remove none."""

from typing import Literal

from pydantic import BaseModel

from edgeproof.study.not_sure import Rule


class Rates(BaseModel):
    """What the rule does on one split, and on that split's part of the unknown objects."""

    n_images: int
    answered: float
    error: float | None
    """Among the answered images. None where there are none."""
    n_unknown: int = 0
    unknown_accepted: float | None = None


class Bin(BaseModel):
    """Test images of like confidence: its mean, and the share of them that is right."""

    confidence: float
    accuracy: float


class Threshold(BaseModel):
    fit: Literal["holds", "thin", "none", "no_validation", "unfinished"]
    """On validation: it holds with 95% confidence, or only by the figures (thin), or no threshold works."""
    rule: Rule | None = None
    validation: Rates | None = None
    test: Rates | None = None
    more_validation_images: int | None = None
    more_unknown_images: int | None = None
    curve: list[Rates] = []
    """What other thresholds would do on the test split."""
    calibration: list[Bin] = []
    calibration_before: list[Bin] = []
    """Without the temperature."""
