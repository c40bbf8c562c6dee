"""An inspection in the factory's terms: its two rates, its rule, and what they come to on a line."""

import math
from collections.abc import Iterator

from edgeproof.metrics.rule import DecisionRule
from edgeproof.report import words
from edgeproof.report.tables import Table
from edgeproof.verdict.schema import Candidate, Figure, Inspection

BATCH = 10_000
DEFECT_SHARES = (0.001, 0.01, 0.05)


def rates(inspection: Inspection) -> str:
    """Such as "1.0% of 600 defective parts missed (at most 2.0%) and ..."."""
    missed, rejected = (
        f"{words.percent(parts.wrong.value)} of {words.count(parts.n_parts, f'{parts.name} part')} {verb} "
        f"(at most {words.tightest(parts.wrong.high, True)})"
        for parts, verb in ((inspection.defective, "missed"), (inspection.good, "rejected"))
    )
    return f"{missed} and {rejected}"


def rule_in_words(rule: DecisionRule) -> str:
    opening = f"It passes a part whose probability of a defect is below {rule.threshold:.4g}"
    if rule.reviews:
        return f"{opening}, rejects it from {rule.reject_from:.4g} on, and sends the rest to a person."
    return f"{opening}, and rejects the rest."


def caveat(candidate: Candidate) -> str:
    """What kept the rule from being fitted well. Empty if nothing did."""
    fit = candidate.threshold.fit if candidate.threshold else None
    if fit == "no_validation":
        return (
            "The validation split lacks good or defective parts, so the threshold was left at 0.5. "
            "To have it fitted, set `val_fraction: 0.2` under `dataset`, or add such parts."
        )
    if fit == "none":
        return "No threshold meets every limit on the validation images, so the limit on misses came first."
    return ""


def classes_table(candidate: Candidate | None) -> Table:
    rows = [
        {
            "class": parts.name,
            "parts": f"{parts.n_parts:,}",
            "photographs": f"{parts.n_images:,}",
            "missed": words.percent(parts.wrong.value) * (not parts.is_good),
            "rejected": words.percent(parts.wrong.value) * parts.is_good,
            "at most": words.tightest(parts.wrong.high, True),
            "reviewed": words.percent(parts.reviewed) * bool(parts.reviewed),
        }
        for parts in (candidate.inspection.classes if candidate and candidate.inspection else ())
    ]
    caption = "A part with several photographs counts once, by the share of them that is decided wrongly."
    return Table.of("Decisions by class", rows, caption)


def on_a_line(inspection: Inspection) -> Iterator[tuple[str, Figure, Figure, float]]:
    """For each share of defects, the parts of a batch that are missed, falsely rejected and reviewed."""

    def parts(n: float, rate: Figure) -> Figure:
        return Figure(value=n * rate.value, low=math.floor(n * rate.low), high=math.ceil(n * rate.high))

    for share in DEFECT_SHARES:
        defective, good = BATCH * share, BATCH * (1 - share)
        reviewed = defective * inspection.defective.reviewed + good * inspection.good.reviewed
        missed, rejected = parts(defective, inspection.missed), parts(good, inspection.false_rejects)
        yield f"{share * 100:g}%", missed, rejected, reviewed


def line_table(inspection: Inspection) -> Table:
    def expected(parts: Figure) -> str:
        return f"{round(parts.value, 1 if parts.value < 100 else 0):,g} (at most {parts.high:,.0f})"

    rows = [
        {
            "share of defects": share,
            "defects passed": expected(missed),
            "good parts rejected": expected(rejected),
            "sent to a person": f"{reviewed:,.0f}" * bool(reviewed),
        }
        for share, missed, rejected, reviewed in on_a_line(inspection)
    ]
    caption = "This assumes that your line has the kinds of defect in the same mix as the tested parts."
    return Table.of(f"For each {BATCH:,} parts", rows, caption)
