"""Requirements and what was found for each, in words and as a table."""

from collections.abc import Sequence

from edgeproof.metrics import METRICS
from edgeproof.metrics.metric import Obstacle
from edgeproof.report import inspection, words
from edgeproof.report.tables import Table
from edgeproof.stats.settle import Remedy
from edgeproof.verdict.schema import Candidate, Check, TimingSummary, Verdict

STATUSES = {"met": "met", "missed": "missed", "not_established": "not established"}
COLLAPSED = "It has collapsed: it keeps less than nine tenths of FP32's top-1."
OBSTACLES: dict[Obstacle, str] = {
    "too_close": "It is so near the limit that it may fall on either side in use.",
    "one_seed_left": "Only one seed finished. Retry the others to settle it.",
    "no_fp32": "There is no FP32 result to hold it against.",
    "not_timed": "Its benchmark did not finish.",
    "preprocessing_not_timed": "Its preprocessing was not timed.",
    "few_timings": "There are too few timings to bound it: raise `timings` to 1000 in the target's `timing`.",
    "few_class_images": "That drop may be noise. More test images of the class would settle it.",
    "no_size": "Its engine's size is not on record.",
    "no_threshold": "No threshold could be chosen.",
    "no_images": "The test split has no image to measure it on.",
    "untested_class": "A class has no test image, so its recall is unknown. Add some.",
    "never_named": "It gave that class's name to none of the test images.",
    "folds_unfinished": "Not every fold finished, so only the test split counts. Retry the others.",
    "file_misses": "The folds together meet it, but the file that would ship misses it on its own fold.",
    "nothing_answered": "It answered none of the test images.",
}


def amount(requirement: str, value: float, decimals: int = 1) -> str:
    unit = METRICS[requirement].unit
    return f"{words.number(value)} {unit}" if unit else words.percent(value, decimals)


def need(check: Check) -> str:
    """Such as "at least 90%"."""
    limit = amount(check.requirement, check.limit) if check.metric.unit else f"{check.limit * 100:g}%"
    return f"{check.metric.side} {limit}"


def measured(check: Check) -> str:
    if check.value is None:
        return "not measured"
    value = amount(check.requirement, check.value)
    if check.n_parts:
        return f"{value} of {words.count(check.n_parts, 'part')}"
    if check.includes_preprocessing is None:
        return value
    return f"{value} {preprocessing(check.preprocess_ms, check.includes_preprocessing)}"


def finding(check: Check) -> str:
    """The value, and the bound that decides its status."""
    upper = check.metric.is_ceiling != (check.status == "missed")
    bound = check.high if upper else check.low
    if bound is None or check.low == check.high:
        return measured(check)
    return f"{measured(check)}, {'upper' if upper else 'lower'} bound {amount(check.requirement, bound, 2)}"


def preprocessing(milliseconds: float | None, included: bool) -> str:
    """The words that follow a p99, such as "including 4 ms of preprocessing"."""
    time = "" if milliseconds is None else f"{words.ms(milliseconds)} of "
    return f"{'including' if included else 'excluding'} {time}preprocessing"


def counts_preprocessing(verdict: Verdict) -> bool:
    return bool(verdict.protocol["requirements"]["include_preprocessing"])


def accuracy(candidate: Candidate) -> str:
    if rates := candidate.inspection:
        missed, rejected = words.percent(rates.missed.value), words.percent(rates.false_rejects.value)
        return f"{missed} missed, {rejected} rejected"
    return f"{words.percent(candidate.judged.top1.value)} {candidate.scope}".rstrip()


def scores(verdict: Verdict, candidate: Candidate) -> str:
    """The top-1 and p99 that were judged, with the very bound that a floor on top-1 is held against."""
    top1, timing = candidate.judged.top1, candidate.judged.timing
    text = f"top-1 {accuracy(candidate)} (at least {words.percent(top1.low)} with 95% confidence)"
    if candidate.inspection:
        text = f"{inspection.rates(candidate.inspection)}, with 95% confidence,"
    return f"{text} and a p99 of {' '.join(p99(verdict, timing))}" if timing else text.rstrip(",")


def p99(verdict: Verdict, timing: TimingSummary) -> tuple[str, str]:
    """The figure that a limit on p99 is held against, and the words that say what it includes."""
    included = counts_preprocessing(verdict) and timing.preprocess_ms is not None
    return words.ms(timing.with_preprocessing(included).p99_ms), preprocessing(timing.preprocess_ms, included)


def obstacle(check: Check) -> str:
    """What keeps a requirement open, or what would settle it."""
    if check.obstacle != "too_close" or check.metric.unit:
        return OBSTACLES[check.obstacle] if check.obstacle else ""
    if check.limit == (not check.metric.is_ceiling):
        return "No number of images can show that something never happens. Allow a small share."
    if check.shortfall:
        return f"It is past the limit, so more {check.metric.evidence}s would likely show it missed."
    advice = words.advice(Remedy(check.more_seeds, check.more_images, check.needs_both))
    return advice.replace("test image", check.metric.evidence)


def tightest_limits(candidate: Candidate) -> str:
    """For each limit that is too close to call, the tightest one that the evidence does establish."""
    limits = [
        f"{check.need.label} {check.metric.side} {words.tightest(check.worst, check.metric.is_ceiling)}"
        for check in candidate.checks
        if check.obstacle == "too_close" and check.worst is not None and not check.metric.unit
    ]
    return f"What is established: {words.listed(limits, 12)}." if limits else ""


def table(candidates: Sequence[Candidate]) -> Table:
    rows = [
        {
            "candidate": candidate.label * (index == 0 and len(candidates) > 1),
            "requirement": f"{check.need.label} {need(check)}",
            "found": finding(check),
            "status": STATUSES[check.status],
        }
        for candidate in candidates
        for index, check in enumerate(candidate.checks)
    ]
    return Table.of("Requirements", rows)


def shortfall(candidate: Candidate, advise: bool = True) -> str:
    """Why a candidate does not qualify; empty if it does."""
    if candidate.status == "met":
        return ""
    if candidate.at_chance:
        if candidate.inspection:
            return f"With {accuracy(candidate)}, it is not shown to tell good parts from defective ones."
        return f"Its top-1 of {accuracy(candidate)} is no better than chance."
    if candidate.collapsed:
        return COLLAPSED
    checks = [check for check in candidate.checks if check.status == candidate.status]
    if not checks:
        return "It was scored on leaked images alone."
    if candidate.status == "missed":
        details = [f"{check.need.label} ({measured(check)}; needs {need(check)})" for check in checks]
        return f"It {'fails on' if candidate.inspection else 'misses'} {words.listed(details)}."
    sentences = []
    for check in checks:
        name = check.need.label
        sentences.append(f"Its {name} is not established ({finding(check)}; needs {need(check)}).")
        if advise or check.obstacle != "too_close":
            sentences.append(obstacle(check))
    return " ".join(sentences)
