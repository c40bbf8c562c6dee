"""How figures and lists are written, the same everywhere. A figure that is None gives an empty cell."""

import math
from collections.abc import Sequence

from edgeproof.stats.settle import Remedy
from edgeproof.verdict.schema import Figure


def percent(share: float | None, decimals: int = 1) -> str:
    return "" if share is None else f"{share:.{decimals}%}"


def points(gap: float) -> str:
    return f"{abs(gap) * 100:.1f} points" if abs(gap) >= 0.001 else f"{abs(gap) * 100:.2f} points"


def signed(gap: float) -> str:
    return f"{round(gap * 100, 1) + 0.0:+.1f}".replace("+0.0", "0.0")


def interval(figure: Figure) -> str:
    return f"{figure.low * 100:.1f} to {figure.high * 100:.1f}"


def mean_and_sd(figure: Figure) -> str:
    return percent(figure.value) + ("" if figure.sd is None else f" ± {figure.sd * 100:.1f}")


def tightest(bound: float, is_ceiling: bool) -> str:
    """A bound as a limit that it establishes, so rounded away from the measured value."""
    return percent((math.ceil(bound * 1000 - 1e-9) if is_ceiling else math.floor(bound * 1000 + 1e-9)) / 1000)


def change(figure: Figure | None) -> str:
    return f"{signed(figure.value)} ({signed(figure.low)} to {signed(figure.high)})" if figure else ""


def number(value: float) -> str:
    """Three significant figures, with no exponent."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 0.001 else f"{value:.5f}"


def ms(value: float) -> str:
    return f"{number(value)} ms"


def minutes(seconds: float) -> str:
    return f"{number(round(seconds / 60, 1) or 0.1)} minutes"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("s") else "s")


def listed(items: Sequence[object], most: int = 6) -> str:
    names = [str(item) for item in items]
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1:,} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def advice(remedy: Remedy) -> str:
    needed = {"more test image": remedy.more_images, "more seed": remedy.more_seeds}
    amounts = [count(n, noun) for noun, n in needed.items() if n]
    if not amounts:
        return "It is too close for any practical number of test images or seeds to settle."
    joined = (" and " if remedy.needs_both else " or ").join(amounts)
    return f"If the scores hold, about {joined} would settle it."
