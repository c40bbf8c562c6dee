"""The verdict as rows, for its views in SQL. Every figure of the page is in one of them."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Table

from edgeproof.db.tables import verdict as tables
from edgeproof.db.tables.threshold import threshold
from edgeproof.metrics.rule import DecisionRule, Rates
from edgeproof.verdict.schema import Candidate, Figure, TargetVerdict, Threshold, Verdict

Row = dict[str, Any]
VIEWS = ["candidates", "requirements", "ranks", "thresholds", "verdict_classes", "verdict_figures"]


def rows(verdict: Verdict) -> dict[Table, list[Row]]:
    everyone = [(target, candidate) for target in verdict.targets for candidate in target.candidates]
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
        tables.figure: [
            {"position": position, **row}
            for position, row in enumerate(row for target in verdict.targets for row in _figures(target))
        ],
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


def _figures(target: TargetVerdict) -> Iterator[Row]:
    """Those that no other view has."""
    names = {candidate.label: candidate.name for candidate in target.candidates}

    def each(section: str, label: str, item: str, other: str, /, **figures: Any) -> Iterator[Row]:
        where: Row = {"target": target.name, "section": section, "candidate": names[label]}
        where |= {"item": item or None, "other": other or None}
        for name, found in figures.items():
            if isinstance(found, Figure):
                yield where | {"figure": name} | found.model_dump(exclude={"sd"})
            elif found is not None:
                yield where | {"figure": name, "value": found, "low": None, "high": None}

    for candidate in target.candidates:
        judged, timing, rates = candidate.judged, candidate.judged.timing, candidate.inspection
        scores = {name: getattr(judged, name) for name in ("top5", "macro_top1", "top1_with_leaks")}
        speed = {name: getattr(timing, name, None) for name in ("p50_ms", "images_per_s", "joules_per_image")}
        yield from each("judged", candidate.label, "", "", **scores, **speed)
        for parts in (rates.defective, rates.good, *rates.classes) if rates else ():
            assert rates
            name = parts.name if any(parts is of_class for of_class in rates.classes) else ""
            figures = {
                "false_rejects" if parts.is_good else "missed": parts.wrong,
                "reviewed": parts.reviewed,
            }
            kind = "good" if parts.is_good else "defective"
            yield from each(
                "inspection",
                candidate.label,
                name,
                kind,
                parts=parts.n_parts,
                images=parts.n_images,
                **figures,
            )
    for step in target.steps:
        label, changes = f"{step.label} {step.result}", {"top1": step.top1, "top5": step.top5}
        yield from each("step", label, "", step.source, changed=step.changed_predictions, **changes)
        for name, loss in step.classes.items():
            yield from each("step", label, name, step.source, recall=loss)
    for part in target.slices:
        for label, top1 in part.top1.items():
            yield from each("slice", label, part.value, part.column, top1=top1, images=part.n_images)
    if focus := target.focus:
        for score in focus.classes:
            for precision, recall in score.other_recalls.items():
                yield from each("class", focus.label, score.name, precision, recall=recall)
        for pair in focus.confusion:
            yield from each(
                "confusion", focus.label, pair.label, pair.predicted, images=pair.images, share=pair.share
            )
        for rival in focus.disagreements:
            yield from each(
                "rival", focus.label, "", names[rival.other], gains=rival.only_this, loses=rival.only_other
            )
