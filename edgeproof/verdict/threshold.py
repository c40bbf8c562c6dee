"""When a file says "not sure", as the verdict stores it. Add fields with defaults, and remove none."""

from typing import Literal

from pydantic import BaseModel

from edgeproof.study.not_sure import Rates, Rule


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
