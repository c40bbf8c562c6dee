"""One recommendation in plain words, and a remark on every other candidate."""

from collections.abc import Callable, Sequence

from edgeproof.stats.classic import ALPHA
from edgeproof.stats.compare import Contrast
from edgeproof.stats.settle import remedy
from edgeproof.verdict import words
from edgeproof.verdict.choose import Choice, Duels, choose, clearly_faster
from edgeproof.verdict.schema import Candidate, Check, Decision

MOST_ALSO = 4


def decide(
    candidates: Sequence[Candidate],
    contrast: Callable[[Candidate, Candidate], Contrast],
    *,
    target: str,
    baseline: Candidate | None,
    min_gain: float,
    n_images: int,
    n_absent: int,
) -> Decision:
    """Sets each candidate's remark. `n_absent` counts the planned candidates that have no result."""
    for candidate in candidates:
        candidate.remark = shortfall(candidate)
    qualified = [candidate for candidate in candidates if candidate.status == "met"]
    if not qualified:
        return _no_winner(candidates, target, n_absent)

    duels = Duels(qualified, contrast, min_gain)
    choice = choose(qualified, duels, baseline)
    winner = choice.winner
    for other in qualified:
        other.remark = "Recommended." if other is winner else _passed_over(other, choice, duels, n_images)
    for other in candidates:
        if other.status != "met" and (merit := _merit(other, winner)):
            other.remark = f"{merit}, but {other.remark[0].lower()}{other.remark[1:]}"

    reason = [_credentials(winner), _why(choice, duels, qualified)]
    if winner.collapsed:
        reason.append("Beware: it has lost more than a tenth of FP32's top-1.")
    if baseline is not None and baseline is not winner:
        reason.append(_why_not(baseline, winner, duels))
    return Decision(
        answer="ship",
        candidate=winner.name,
        headline=f"Keep the baseline, {winner.label}, on {target}."
        if winner is baseline
        else f"Ship {winner.label} on {target}.",
        reason=" ".join(reason),
        also=[_line(other) for other in _tempting(candidates, choice)],
    )


def shortfall(candidate: Candidate) -> str:
    """Why a candidate does not qualify; empty if it does."""
    if candidate.status == "met":
        return ""
    checks = [check for check in candidate.checks if check.status == candidate.status]
    if candidate.status == "missed":
        return "It misses " + words.listed([_detail(check) for check in checks]) + "."
    sentences = [
        f"Its {words.REQUIREMENTS[check.requirement]} is not established "
        f"({words.finding(check)}; needs {words.need(check)}). {check.advice}"
        for check in checks
    ]
    return " ".join(sentences)


def _detail(check: Check) -> str:
    value = words.amount(check.requirement, check.value or 0.0)
    return f"{words.REQUIREMENTS[check.requirement]} ({value}; needs {words.need(check)})"


def _no_winner(candidates: Sequence[Candidate], target: str, n_absent: int) -> Decision:
    cannot_tell = f"Cannot tell yet what to ship on {target}."
    nearest = sorted(candidates, key=_distance)
    first, also = nearest[0], [_line(other) for other in nearest[1:MOST_ALSO]]
    if first.status == "not_established":
        reason = f"No candidate is shown to meet every requirement. {first.label} is nearest. {first.remark}"
        return Decision(answer="cannot_tell", headline=cannot_tell, reason=reason, also=also)
    closest = f"{first.label} is nearest. {first.remark}"
    if n_absent:
        reason = (
            f"Every candidate that finished misses a requirement, and {n_absent} did not finish: "
            f"retry them to settle it. {closest}"
        )
        return Decision(answer="cannot_tell", headline=cannot_tell, reason=reason, also=also)
    reason = f"Every candidate misses a requirement. {closest}"
    return Decision(
        answer="none_qualifies", headline=f"None qualifies on {target}.", reason=reason, also=also
    )


def _distance(candidate: Candidate) -> tuple[bool, int, float]:
    """How many estimates fall short, then how far the bounds are from their limits, as shares of them."""
    short, gap = 0, 0.0
    for check in (check for check in candidate.checks if check.status != "met"):
        is_ceiling = check.requirement in words.CEILINGS
        bound = check.high if is_ceiling else check.low
        short += check.value is None or (check.value > check.limit) == is_ceiling
        gap += 1.0 if bound is None else abs(bound - check.limit) / max(check.limit, bound, 1e-9)
    return candidate.status == "missed", short, gap


def _credentials(winner: Candidate) -> str:
    scores = f"top-1 {words.percent(winner.top1.value)} (95% interval {words.interval(winner.top1)})"
    if winner.timing:
        scores += f" at a p99 of {words.ms(winner.timing.p99_ms)}"
    if winner.checks:
        return f"It meets every requirement, with {scores}."
    return f"It has {scores}, and the study sets no requirement for it."


def _why(choice: Choice, duels: Duels, qualified: Sequence[Candidate]) -> str:
    winner, best = choice.winner, choice.best
    if len(qualified) == 1:
        return "No other candidate qualifies."
    margin = words.points(duels.min_gain)
    if winner is not choice.challenger:
        return (
            f"Its challenger, {choice.challenger.label}, is not shown to beat it by {margin}, "
            "or to be as good and clearly faster."
        )
    if winner is best:
        return (
            f"Of the {len(qualified)} that qualify, none is more accurate. {_lead(winner, qualified, duels)}"
        )
    gap = best.top1.value - winner.top1.value
    closeness = f"within the margin of {margin}" if gap <= duels.min_gain else _unclear(best, winner, duels)
    speed = _speed(winner, best) if best.timing else "the one that was timed"
    return (
        f"{best.label} scores {words.points(gap)} more, which is {closeness}, and {winner.label} is {speed}."
    )


def _lead(winner: Candidate, qualified: Sequence[Candidate], duels: Duels) -> str:
    others = [other for other in qualified if other is not winner]
    second = max(others, key=lambda other: other.top1.value)
    gap = winner.top1.value - second.top1.value
    lead = f"Its lead of {words.points(gap)} over {second.label} is" if gap > 1e-12 else ""
    if lead and duels.judge(winner, second).p_value < ALPHA:
        return f"{lead} beyond noise."
    close = f"{lead} {_unclear(winner, second, duels)}" if lead else f"It is level with {second.label}"
    tempted = any(clearly_faster(other, winner) and not duels.told_apart(winner, other) for other in others)
    return f"{close}." if tempted else f"{close}, and nothing as accurate is clearly faster."


def _why_not(baseline: Candidate, winner: Candidate, duels: Duels) -> str:
    if baseline.status != "met":
        return f"The baseline, {baseline.label}, does not qualify."
    lead = duels.judge(winner, baseline)
    if lead.outcome == "better":
        return f"It beats the baseline, {baseline.label}, by {words.points(lead.difference)}."
    return f"It is as good as the baseline, {baseline.label}, and {_speed(winner, baseline)}."


def _passed_over(other: Candidate, choice: Choice, duels: Duels, n_images: int) -> str:
    winner = choice.winner
    contrast, judged = duels.contrast(other, winner), duels.judge(other, winner)
    gap = f"{words.points(judged.difference)} {'ahead' if judged.difference > 0 else 'behind'}"
    faster = clearly_faster(other, winner)
    speed = (
        _speed(other, winner)
        if faster
        else "slower"
        if clearly_faster(winner, other)
        else "not clearly faster"
    )
    remark = f"It qualifies, is {speed if other.timing else 'not timed'}, and is {gap}"
    if not round(judged.difference, 12):
        remark = remark.replace(gap, "level")
    if judged.outcome == "equivalent":
        return f"{remark}, which is too little to matter."
    if duels.told_apart(other, winner):
        return f"{remark}, which is beyond noise."
    remark += f", which is {_unclear(other, winner, duels)}."
    if not faster and judged.difference <= duels.min_gain:
        return remark

    def settled(image_factor: float, more_seeds: int) -> bool:
        future = contrast.projected(image_factor, more_seeds)
        as_good = faster and future.not_behind_by(duels.min_gain)
        return as_good or future.p_value() < ALPHA / duels.size

    if faster and winner is not choice.challenger and not duels.as_good(other, winner):
        remark += " Nor is it shown to be as good."
    return f"{remark} {words.advice(remedy(settled, n_images))}"


def _unclear(a: Candidate, b: Candidate, duels: Duels) -> str:
    """The ranking and `compare` judge fewer pairs, and may call the same gap clear."""
    clear_alone = duels.contrast(a, b).p_value() < ALPHA
    return "not told apart from noise" + f" once {duels.size} comparisons are allowed for" * clear_alone


def _tempting(candidates: Sequence[Candidate], choice: Choice) -> list[Candidate]:
    """The few that a reader would ask about: one for each model and reason, open questions first."""
    found: dict[tuple[str, str, str], Candidate] = {}
    for other in sorted(candidates, key=lambda other: other is not choice.challenger):
        if merit := _merit(other, choice.winner):
            found.setdefault((other.model, merit, other.status), other)
    return sorted(found.values(), key=lambda other: other.status == "missed")[:MOST_ALSO]


def _merit(other: Candidate, winner: Candidate) -> str:
    """What would tempt a reader to prefer it."""
    merits = ["more accurate"] * (other.top1.value > winner.top1.value + 1e-12)
    merits += ["faster"] * clearly_faster(other, winner)
    return " and ".join(merits).capitalize()


def _speed(fast: Candidate, slow: Candidate) -> str:
    if not (fast.timing and slow.timing):
        return "faster"
    if fast.timing.p99_ceiling < slow.timing.p99_low_ms:
        return f"faster (p99 {words.ms(fast.timing.p99_ms)} against {words.ms(slow.timing.p99_ms)})"
    if clearly_faster(fast, slow):
        return f"faster (p50 {words.ms(fast.timing.p50_ms)} against {words.ms(slow.timing.p50_ms)})"
    return "among the fastest of those close to it"


def _line(candidate: Candidate) -> str:
    timing = f" at {words.ms(candidate.timing.p99_ms)}" if candidate.timing else ""
    return f"{candidate.label} ({words.percent(candidate.top1.value)}{timing}). {candidate.remark}"
