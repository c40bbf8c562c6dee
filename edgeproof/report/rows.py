"""The verdict as rows, for its views in SQL. Every figure of the page is in one of them."""

from collections.abc import Iterator, Mapping
from typing import Any

from sqlalchemy import Table

from edgeproof.db.tables import verdict as tables
from edgeproof.db.tables.threshold import threshold
from edgeproof.metrics.rule import DecisionRule, Rates
from edgeproof.report import inspection
from edgeproof.verdict.schema import Candidate, Figure, Focus, TargetVerdict, Threshold, Verdict

Row = dict[str, Any]
Section = tuple[str, str, str | None, str | None, Mapping[str, Any]]
"""A section's name, a candidate's label, `item`, `other`, and the figures by name."""
VIEWS = [
    "candidates",
    "planned_candidates",
    "requirements",
    "ranks",
    "thresholds",
    "verdict_classes",
    "verdict_figures",
]


def rows(verdict: Verdict) -> dict[Table, list[Row]]:
    everyone = [(target, candidate) for target in verdict.targets for candidate in target.candidates]
    figures = [row for target in verdict.targets for row in _figures(verdict, target)]
    return {
        tables.decision: [_decision(verdict, target) for target in verdict.targets],
        tables.candidate: [_candidate(target, candidate) for target, candidate in everyone],
        tables.requirement: [
            _columns(tables.requirement, check, candidate=candidate.name, class_name=check.class_name or "")
            | {"required": check.limit, "measured": check.value}
            for _, candidate in everyone
            for check in candidate.checks
        ],
        threshold: [
            _threshold(candidate, candidate.threshold) for _, candidate in everyone if candidate.threshold
        ],
        tables.class_recall: [row for target in verdict.targets for row in _classes(target)],
        tables.figure: [{"position": position, **row} for position, row in enumerate(figures)],
        tables.rank: [
            {"config": config, "model": standing.model, "top1": place.top1.value, "top1_lead": place.lead}
            | {"model_rank": place.rank, "best_rank": place.best, "worst_rank": place.worst}
            for standing in (verdict.ranking.standings if verdict.ranking else ())
            for config, place in standing.by_config.items()
        ],
    }


def _columns(table: Table, source: Any, **given: Any) -> Row:
    """`given`, and the source's fields for which the table has a column of the same name."""
    return {name: value for name, value in source if name in table.c} | given


def _decision(verdict: Verdict, target: TargetVerdict) -> Row:
    decision = target.decision
    errors = [failure.error for failure in verdict.failures if failure.target in (None, target.name)]
    return _columns(tables.decision, decision) | {
        "target": target.name,
        "ship_on": target is verdict.targets[0],
        "seed": target.recommended and target.recommended.seed_to_ship,
        "incomplete": " ".join(target.incomplete) or None,
        "leaks_change_it": target.leaks_change_it,
        "rule": verdict.rule,
        "judge": verdict.judge,
        "reason_code": decision.code,
        "alarms": " ".join(alarm.text for alarm in decision.alarms) or None,
        "next_step": decision.next_steps[0].text if decision.next_steps else None,
        "error": errors[0] if errors else None,
    }


def _candidate(target: TargetVerdict, candidate: Candidate) -> Row:
    top1, timing, judged = candidate.top1, candidate.timing, candidate.judged
    return _columns(tables.candidate, candidate) | {
        "candidate": candidate.name,
        "target": target.name,
        "recommended": candidate is target.recommended,
        "n_seeds": len(candidate.seeds),
        "top1": top1.value,
        "top1_sd": top1.sd,
        "top1_low": top1.low,
        "top1_high": top1.high,
        "top1_with_leaks": candidate.top1_with_leaks.value,
        "top5": candidate.top5 and candidate.top5.value,
        "macro_top1": candidate.macro_top1.value,
        "p50_ms": timing and timing.p50_ms,
        "p99_ms": timing and timing.p99_ms,
        "images_per_s": timing and timing.images_per_s.value,
        "judged_top1": judged.top1.value,
        "judged_top1_low": judged.top1.low,
        "judged_top1_high": judged.top1.high,
        "judged_p99_ms": judged.timing and judged.timing.p99_ms,
        "judged_size_mb": judged.size_mb,
        "preprocess_ms": judged.timing and judged.timing.preprocess_ms,
    }


def _threshold(candidate: Candidate, found: Threshold) -> Row:
    row = _columns(threshold, found, candidate=candidate.name, seed=candidate.seed_to_ship)
    row |= {
        name: getattr(found.rule, name, None) for name in DecisionRule.model_fields if name in threshold.c
    }
    for prefix, rates in (("val_", found.validation), ("", found.test)):
        row |= {prefix + name: getattr(rates, name, None) for name in Rates.model_fields}
    return row


def _classes(target: TargetVerdict) -> Iterator[Row]:
    names = {candidate.label: candidate.name for candidate in target.candidates}
    for score in target.focus.classes if target.focus else ():
        assert target.focus
        yield {
            "target": target.name,
            "candidate": names[target.focus.label],
            "class_name": score.name,
            "support": score.support,
            "class_recall": score.recall.value,
            "recall_low": score.recall.low,
            "recall_high": score.recall.high,
            "class_precision": score.precision,
        }


def _figures(verdict: Verdict, target: TargetVerdict) -> Iterator[Row]:
    """Those that no other view has. The view `verdict_figures` says what each section holds."""
    names = {candidate.label: candidate.name for candidate in target.candidates}
    for section, label, item, other, figures in _sections(verdict, target):
        where: Row = {"target": target.name, "section": section, "candidate": names.get(label, label)}
        where |= {"item": item, "other": names.get(other or "", other)}
        for name, found in figures.items():
            if isinstance(found, Figure):
                yield where | {"figure": name} | found.model_dump(exclude={"sd"})
            elif found is not None:
                yield where | {"figure": name, "value": found, "low": None, "high": None}


def _sections(verdict: Verdict, target: TargetVerdict) -> Iterator[Section]:
    for candidate in target.candidates:
        yield from _of_candidate(candidate)
    if (test := verdict.test) and target.subject:
        counts = {name: count for name, count in test if type(count) is int}
        yield "test", target.subject.label, None, None, counts | {"earlier_files": target.earlier_files}
    for step in target.steps:
        label, changes = f"{step.label} {step.result}", {"top1": step.top1, "top5": step.top5}
        yield "step", label, None, step.source, changes | {"changed": step.changed_predictions}
        for name, loss in step.classes.items():
            yield "step", label, name, step.source, {"recall": loss}
    for part in target.slices:
        for label, top1 in part.top1.items():
            yield "slice", label, part.value, part.column, {"top1": top1, "images": part.n_images}
    if target.focus:
        yield from _of_focus(target.focus)
    if verdict.ranking and verdict.ranking.target == target.name:
        for standing in verdict.ranking.standings:
            yield "ranking", standing.model, None, None, {"median_rank": standing.median_rank}
            for other, record in standing.against.items():
                yield "ranking", standing.model, None, other, dict(record)
        for reversal in verdict.ranking.reversals:
            for config, lead in zip(reversal.configs, reversal.leads, strict=True):
                yield "ranking", reversal.models[0], config, reversal.models[1], {"lead": lead}


def _of_focus(focus: Focus) -> Iterator[Section]:
    label = focus.label
    for score in focus.classes:
        for precision, recall in score.other_recalls.items():
            yield "class", label, score.name, precision, {"recall": recall}
    for pair in focus.confusion:
        yield "confusion", label, pair.label, pair.predicted, {"images": pair.images, "share": pair.share}
    for rival in focus.disagreements:
        yield "rival", label, None, rival.other, {"gains": rival.only_this, "loses": rival.only_other}


def _of_candidate(candidate: Candidate) -> Iterator[Section]:
    label, judged = candidate.label, candidate.judged
    scores = {name: getattr(judged, name) for name in ("top5", "macro_top1", "top1_with_leaks")}
    timed = "p50_ms", "images_per_s", "best_batch_size", "joules_per_image"
    speed = {name: getattr(judged.timing, name, None) for name in timed}
    yield "judged", label, None, None, scores | speed
    if rates := candidate.inspection:
        by_class = [(parts.name, parts) for parts in rates.classes]
        for name, parts in [(None, rates.defective), (None, rates.good), *by_class]:
            kind, error = ("good", "false_rejects") if parts.is_good else ("defective", "missed")
            counts = {"parts": parts.n_parts, "images": parts.n_images}
            yield "inspection", label, name, kind, counts | {error: parts.wrong, "reviewed": parts.reviewed}
        for share, missed, rejected, reviewed in inspection.on_a_line(rates):
            expected = {"missed": missed, "false_rejects": rejected, "reviewed": reviewed}
            yield "line", label, share, None, expected
    if standing := candidate.against_production:
        scores = {"before": standing.production_top1, "now": standing.top1, "change": standing.change}
        yield "production", label, None, None, scores | {"images": standing.n_images}
        for name in ("missed", "false_rejects") if standing.rates else ():
            before, now = (getattr(side, name) for side in standing.rates or ())
            yield "production", label, None, name, {"before": before, "now": now}
        for drop in standing.drops:
            scores = {"before": drop.before, "now": drop.now, "change": drop.change}
            yield "production", label, drop.name, None, scores | {"images": drop.n_images}
        for new in standing.new_classes:
            yield "production", label, new.name, None, {"now": new.recall, "images": new.n_images}
