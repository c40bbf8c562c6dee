"""A decision rule as it is stored, and how it did. Add fields with defaults, and remove none."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import BaseModel

if TYPE_CHECKING:
    from edgeproof.stats.noise import Array

Score = Literal["probability", "margin", "energy", "defect"]
Fit = Literal["holds", "thin", "none", "no_validation", "unfinished"]


class Answers(NamedTuple):
    """For each image."""

    named: Array  # the class
    decisions: Array  # "answer" or "not_sure"; in an inspection "pass", "review" or "reject"
    scores: Array


class DecisionRule(BaseModel):
    """From a file's outputs to an answer: a class, "not sure", or pass, review or reject."""

    score: Score
    temperature: float
    threshold: float
    """It answers from this score on. An inspection passes a part below it."""
    good: list[int] = []
    """For an inspection, the outputs of the good classes."""
    reject_from: float | None = None
    """An inspection rejects from this score on. A person reviews what lies between the two."""

    @property
    def inspects(self) -> bool:
        return self.score == "defect"

    @property
    def reviews(self) -> bool:
        return self.reject_from is not None and self.reject_from > self.threshold

    def apply(self, logits: Any) -> Answers:
        from edgeproof.metrics.decision import decide

        return Answers(*decide(logits, dict(self)))


class Rates(BaseModel):
    """What a rule does on one split, and on that split's share of the unknown objects."""

    n_images: int
    answered: float
    error: float | None
    """Among the answered images. None where there are none."""
    n_unknown: int = 0
    unknown_accepted: float | None = None
    missed: float | None = None
    false_rejects: float | None = None


class FittedRule(BaseModel):
    fit: Fit
    """On validation: it holds with 95% confidence, or only by the figures (thin), or no threshold works."""
    rule: DecisionRule | None = None
    validation: Rates | None = None
    more_validation_images: int | None = None
    more_unknown_images: int | None = None
