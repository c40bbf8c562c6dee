"""One target's answer: the candidate to ship, or the one that came nearest."""

from collections.abc import Callable, Iterator, Sequence

from edgeproof.metrics.metric import RETRY_HELPS
from edgeproof.stats.compare import Contrast, judge_family
from edgeproof.study.schema import Study
from edgeproof.verdict.schema import Alarm, Candidate, Decision, Reason, Versus

CLEARLY_FASTER = 0.95
"""Engines of one architecture differ by a few percent from build to build."""
CLEARLY_FASTER_IF_NOISY = 0.8
CLEARLY_SMALLER = 0.99

Contrasts = Callable[[Candidate, Candidate], Contrast]
"""The first candidate's score minus the second's."""


def decide(
    candidates: Sequence[Candidate],
    contrast: Contrasts,
    *,
    study: Study,
    baseline: str | None,
    absent: Sequence[str],
) -> Decision:
    """Sets `versus` of those that qualify. `absent` names the planned candidates that have no result."""
    qualified = [candidate for candidate in candidates if candidate.status == "met"]
    if not qualified:
        nearest = min(candidates, key=distance)
        if nearest.status == "not_established":
            return Decision(answer="cannot_tell", code="not_established", nearest=nearest.name)
        if absent:
            return Decision(answer="cannot_tell", code="unfinished", nearest=nearest.name)
        code: Reason = "at_chance" if nearest.at_chance else "all_miss"
        return Decision(answer="none_qualifies", code=code, nearest=nearest.name)

    incumbent = next((candidate for candidate in candidates if candidate.name == baseline), None)
    winner, reason, rival = _choose(qualified, contrast, study, incumbent)
    if baseline in absent or (incumbent and _may_yet_be_kept(incumbent, qualified, contrast, study)):
        return Decision(answer="cannot_tell", code="baseline_has_no_result", nearest=winner.name)

    others = [file for file in qualified if file is not winner]
    leads = [contrast(file, winner) for file in others]
    for file, lead, judged in zip(others, leads, judge_family(leads, study.min_gain), strict=True):
        file.versus = Versus(**vars(judged), p_value_alone=lead.p_value())
    alarms = list(alarms_of(winner))
    if baseline and (incumbent is None or _unmeasured(incumbent)):
        alarms.append(Alarm(code="baseline_not_compared"))
    return Decision(
        answer="ship", code=reason, candidate=winner.name, rival=rival.name if rival else None, alarms=alarms
    )


def alarms_of(candidate: Candidate) -> Iterator[Alarm]:
    if candidate.at_chance:
        yield Alarm(code="at_chance")
    elif candidate.weak_classes:
        yield Alarm(code="weak_classes")


def distance(candidate: Candidate) -> tuple[bool, bool, float, float]:
    """How far it is from qualifying: by the figures that a reader sees, and then by their bounds."""
    unmet = [check for check in candidate.checks if check.status != "met"]
    return (
        candidate.at_chance or candidate.collapsed,
        candidate.status == "missed",
        sum(check.shortfall for check in unmet),
        sum(check.need.shortfall(check.worst) for check in unmet),
    )


def _may_yet_be_kept(
    baseline: Candidate, qualified: Sequence[Candidate], contrast: Contrasts, study: Study
) -> bool:
    """Whether it lacks only what a retry would give it, and would then be the choice."""
    unmet = [check for check in baseline.checks if check.status != "met"]
    if baseline.status != "not_established" or not all(check.obstacle in RETRY_HELPS for check in unmet):
        return False
    return _choose([*qualified, baseline], contrast, study, baseline)[0] is baseline


def _unmeasured(candidate: Candidate) -> bool:
    """It may be out of the running only because one of its figures is missing."""
    return candidate.status == "not_established" and any(check.value is None for check in candidate.checks)


def _choose(
    qualified: Sequence[Candidate], contrast: Contrasts, study: Study, baseline: Candidate | None
) -> tuple[Candidate, Reason, Candidate | None]:
    """The winner among those that meet every requirement, why it wins, and its main rival.

    Scores are compared, not intervals. If a faster file won whenever it was not told apart from the best,
    a smaller test split would favour worse files.
    """
    if len(qualified) == 1:
        return qualified[0], "only_qualifier", None
    best, second, *_ = sorted(qualified, key=_accuracy, reverse=True)
    pool = {"accuracy": qualified, "speed": _fastest(qualified), "size": _smallest(qualified)}[study.prefer]
    winner = _pick(pool, study.min_gain)
    if baseline is not None and baseline is not winner and baseline in pool:
        successors = _successors(baseline, pool, contrast, study.min_gain)
        contenders = [file for file in successors if file in _within(pool, study.min_gain)]
        if not contenders:
            return baseline, "baseline_kept", winner
        winner = _pick(contenders, study.min_gain)
    if winner is best:
        return winner, "most_accurate", second
    if best in pool:
        return winner, "faster_within_margin", best
    return winner, "fastest" if study.prefer == "speed" else "smallest", best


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
