"""One target's answer: the candidate to ship, or the one that came nearest."""

from collections.abc import Iterator, Sequence

from edgeproof.metrics.metric import RETRY_HELPS
from edgeproof.stats.compare import judge_family
from edgeproof.study.schema import Study
from edgeproof.verdict.choose import Contrasts, choose
from edgeproof.verdict.schema import Alarm, Candidate, Decision, Reason, Versus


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
    choice = choose(qualified, contrast, study, incumbent)
    winner = choice.winner
    if baseline in absent or (incumbent and _may_yet_be_kept(incumbent, qualified, contrast, study)):
        return Decision(answer="cannot_tell", code="baseline_has_no_result", nearest=winner.name)

    others = [file for file in qualified if file is not winner]
    leads = [contrast(file, winner) for file in others]
    for file, lead, judged in zip(others, leads, judge_family(leads, study.min_gain), strict=True):
        file.versus = Versus(
            difference=judged.difference,
            outcome=judged.outcome,
            p_value=judged.p_value,
            p_value_alone=lead.p_value(),
        )
    alarms = list(alarms_of(winner))
    if baseline and (incumbent is None or _unmeasured(incumbent)):
        alarms.append(Alarm(code="baseline_not_compared"))
    return Decision(
        answer="ship",
        code=choice.code,
        candidate=winner.name,
        rival=choice.rival.name if choice.rival else None,
        alarms=alarms,
    )


def alarms_of(candidate: Candidate) -> Iterator[Alarm]:
    if candidate.at_chance:
        yield Alarm(code="at_chance")
    if candidate.weak_classes and not candidate.at_chance:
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
    return choose([*qualified, baseline], contrast, study, baseline).winner is baseline


def _unmeasured(candidate: Candidate) -> bool:
    """It may be out of the running only because one of its figures is missing."""
    return candidate.status == "not_established" and any(check.value is None for check in candidate.checks)
