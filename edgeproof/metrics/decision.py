"""From a file's logits to its decisions. It needs only numpy, so that a bundle can hold a copy."""

from typing import Any

import numpy as np


def confidence_of(logits: Any, score: str, temperature: float) -> Any:
    """One number for each row of logits. The higher it is, the surer the model.

    "probability" is the top probability, "margin" is its lead over the second, and "energy" is the
    logarithm of the softmax's denominator, which is low where no class responds to the image.
    """
    scaled = np.asarray(logits, np.float64) / temperature
    top = scaled.max(axis=1)
    weights = np.exp(scaled - top[:, None])
    total = weights.sum(axis=1)
    if score == "energy":
        return top + np.log(total)
    if score == "margin" and weights.shape[1] > 1:
        return (1 - np.partition(weights, -2, axis=1)[:, -2]) / total
    return 1 / total


def decide(logits: Any, rule: Any) -> tuple[Any, Any, Any]:
    """For each row of logits: the output whose class is named, the decision, and the score behind it.

    `rule` is a stored decision rule, as a dict. An inspection's score is the summed probability of the
    defects. It decides "pass", "review" or "reject", and names the likeliest defect of a part that it does
    not pass. Any other rule decides "answer" or "not_sure".
    """
    logits = np.asarray(logits, np.float64)
    if rule["score"] != "defect":
        score = confidence_of(logits, rule["score"], rule["temperature"])
        return logits.argmax(axis=1), np.where(score >= rule["threshold"], "answer", "not_sure"), score
    is_good = np.isin(np.arange(logits.shape[1]), rule["good"])
    weights = np.exp((logits - logits.max(axis=1, keepdims=True)) / rule["temperature"])
    score = weights[:, ~is_good].sum(axis=1) / weights.sum(axis=1)
    passes = score < rule["threshold"]  # so a score that is no number does not pass
    decision = np.where(passes, "pass", np.where(score < rule["reject_from"], "review", "reject"))
    return np.where(is_good == passes[:, None], logits, -np.inf).argmax(axis=1), decision, score
