"""Temperature scaling: one number that divides the logits, so that a confidence means what it says."""

import numpy as np
from numpy.typing import NDArray

LOWEST, HIGHEST = 0.05, 100.0


def fit_temperature(logits: NDArray[np.float32], labels: NDArray[np.int64]) -> float:
    """The temperature under which these labels are most likely. It changes no image's class.

    Each label is doubted by one part in n + 2, by Laplace's rule. Otherwise a few images that are all
    classified rightly would drive the temperature to zero, and every confidence to 1.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import logsumexp

    if not len(labels) or not np.ptp(logits, axis=1).any():
        return 1.0
    values, doubt = logits.astype(np.float64), 1 / (len(labels) + 2)
    wanted = (1 - doubt) * values[np.arange(len(labels)), labels].mean() + doubt * values.mean()

    def loss(log_temperature: float) -> float:
        temperature = np.exp(log_temperature)
        return float(logsumexp(values / temperature, axis=1).mean() - wanted / temperature)

    best = minimize_scalar(loss, bounds=np.log([LOWEST, HIGHEST]), method="bounded")
    return float(f"{np.exp(best.x):.4g}")
