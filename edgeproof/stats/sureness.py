"""How sure a model is of each answer. It needs only numpy, so that a bundle can hold a copy."""

from typing import Any

import numpy as np


def sureness(logits: Any, score: str, temperature: float) -> Any:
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
