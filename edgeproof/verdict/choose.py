"""The rule that picks one of the candidates that meet every requirement."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edgeproof.stats.compare import Contrast, judge_family
from edgeproof.study.schema import Study
from edgeproof.verdict.schema import Candidate, Reason

CLEARLY_FASTER = 0.95
"""Engines of one architecture differ by a few percent from build to build."""
CLEARLY_FASTER_IF_NOISY = 0.8
CLEARLY_SMALLER = 0.99

Contrasts = Callable[[Candidate, Candidate], Contrast]
"""The first candidate's score minus the second's."""


@dataclass(frozen=True)
class Choice:
    winner: Candidate
    code: Reason
    rival: Candidate | None = None
    """The one that a reader would ask about first."""


def choose(
    qualified: Sequence[Candidate], contrast: Contrasts, study: Study, baseline: Candidate | None
) -> Choice:
    """Scores are compared, not intervals: conceding to what is "not told apart" rewards weak evidence."""
    if len(qualified) == 1:
        return Choice(qualified[0], "only_qualifier")
    best, second, *_ = sorted(qualified, key=_accuracy, reverse=True)
    pool = {"accuracy": qualified, "speed": _fastest(qualified), "size": _smallest(qualified)}[study.prefer]
    winner = _pick(pool, study.min_gain)
    if baseline is not None and baseline is not winner and baseline in pool:
        successors = _successors(baseline, pool, contrast, study.min_gain)
        contenders = [file for file in successors if file in _within(pool, study.min_gain)]
        if not contenders:
            return Choice(baseline, "baseline_kept", winner)
        winner = _pick(contenders, study.min_gain)
    if winner is best:
        return Choice(winner, "most_accurate", second)
    if best in pool:
        return Choice(winner, "faster_within_margin", best)
    return Choice(winner, "fastest" if study.prefer == "speed" else "smallest", best)


def clearly_faster(first: Candidate, second: Candidate) -> bool:
    """By p99 where its bounds tell them apart, and otherwise by the far steadier median."""
    a, b = first.judged.timing, second.judged.timing
    if a is None or b is None or b.p99_ceiling < a.p99_low_ms:
        return False
    ratio = CLEARLY_FASTER_IF_NOISY if "noisy" in a.flags + b.flags else CLEARLY_FASTER
    return a.p99_ceiling < ratio * b.p99_low_ms or a.p50_ms < ratio * b.p50_ms


def mark_pareto_front(candidates: Sequence[Candidate]) -> None:
    """Those that no other candidate beats in both score and p99."""
    timed = [(file.judged.timing.p99_ms, -file.score, file) for file in candidates if file.judged.timing]
    record = -1.0
    for *_, candidate in sorted(timed, key=lambda entry: entry[:2]):
        candidate.pareto = candidate.score > record
        record = max(record, candidate.score)


def _pick(pool: Sequence[Candidate], min_gain: float) -> Candidate:
    """The most accurate, or a clearly faster one within `min_gain` of it."""
    return max(_fastest(_within(pool, min_gain)), key=_accuracy)


def _within(pool: Sequence[Candidate], min_gain: float) -> list[Candidate]:
    top = max(file.score for file in pool)
    return [file for file in pool if top - file.score <= min_gain + 1e-12]


def _fastest(pool: Sequence[Candidate]) -> Sequence[Candidate]:
    timed = [file for file in pool if file.judged.timing] or pool
    return [file for file in timed if not any(clearly_faster(other, file) for other in timed)] or timed


def _smallest(pool: Sequence[Candidate]) -> Sequence[Candidate]:
    sizes = [(file, file.judged.size_mb) for file in pool if file.judged.size_mb]
    least = min((size for _, size in sizes), default=0)
    return [file for file, size in sizes if CLEARLY_SMALLER * size <= least] or pool


def _successors(
    baseline: Candidate, pool: Sequence[Candidate], contrast: Contrasts, min_gain: float
) -> list[Candidate]:
    """Those shown to beat the baseline by `min_gain`, or shown to be as good while clearly faster."""
    others = [file for file in pool if file is not baseline]
    leads = [contrast(file, baseline) for file in others]
    return [
        file
        for file, lead, judged in zip(others, leads, judge_family(leads, min_gain), strict=True)
        if judged.outcome == "better" or (lead.not_behind_by(min_gain) and clearly_faster(file, baseline))
    ]


def _accuracy(candidate: Candidate) -> tuple[float, float]:
    timing = candidate.judged.timing
    return round(candidate.score, 12), -(timing.p50_ms if timing else float("inf"))
