"""The verdict as rows, for its views in SQL."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Table

from edgeproof.db.tables import verdict as tables
from edgeproof.db.tables.threshold import threshold
from edgeproof.report import not_sure
from edgeproof.verdict.schema import Candidate, TargetVerdict, Verdict

Row = dict[str, Any]


def rows(verdict: Verdict) -> dict[Table, list[Row]]:
    everyone = [(target, one) for target in verdict.targets for one in target.candidates]
    return {
        tables.decision: [_decision(verdict, target) for target in verdict.targets],
        tables.candidate: [_candidate(target, one) for target, one in everyone],
        tables.requirement: [row for _, one in everyone for row in _requirements(one)],
        threshold: [not_sure.row(one) for _, one in everyone if one.threshold],
        tables.class_recall: [row for target in verdict.targets for row in _classes(target)],
        tables.rank: list(_ranks(verdict)),
    }


def _decision(verdict: Verdict, target: TargetVerdict) -> Row:
    decision = target.decision
    errors = [failure.error for failure in verdict.failures if failure.target in (None, target.name)]
    return decision.model_dump(include={"answer", "candidate", "headline", "reason", "nearest"}) | {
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


def _candidate(target: TargetVerdict, one: Candidate) -> Row:
    return one.model_dump(
        include={"model", "config", "precision", "status", "remark", "pareto", "size_mb", "seed_to_ship"}
    ) | {
        "candidate": one.name,
        "target": target.name,
        "recommended": one is target.recommended,
        "n_seeds": len(one.seeds),
        "top1": one.top1.value,
        "top1_sd": one.top1.sd,
        "top1_low": one.top1.low,
        "top1_high": one.top1.high,
        "top1_with_leaks": one.top1_with_leaks.value,
        "top5": one.top5 and one.top5.value,
        "macro_top1": one.macro_top1.value,
        "p50_ms": one.timing and one.timing.p50_ms,
        "p99_ms": one.timing and one.timing.p99_ms,
        "images_per_s": one.timing and one.timing.images_per_s.value,
        "judged_top1": one.judged.top1.value,
        "judged_top1_low": one.judged.top1.low,
        "judged_top1_high": one.judged.top1.high,
        "judged_p99_ms": one.judged.timing and one.judged.timing.p99_ms,
        "judged_size_mb": one.judged.size_mb,
        "preprocess_ms": one.judged.timing and one.judged.timing.preprocess_ms,
    }


def _requirements(one: Candidate) -> Iterator[Row]:
    for check in one.checks:
        same = check.model_dump(exclude={"limit", "value", "advice", "needs_both", "obstacle"})
        found = {"required": check.limit, "measured": check.value, "class_name": check.class_name or ""}
        yield same | found | {"candidate": one.name}


def _classes(target: TargetVerdict) -> Iterator[Row]:
    if target.focus is None:
        return
    candidate = next(one.name for one in target.candidates if one.label == target.focus.label)
    for one in target.focus.classes:
        yield {
            "target": target.name,
            "candidate": candidate,
            "class_name": one.name,
            "support": one.support,
            "class_recall": one.recall.value,
            "recall_low": one.recall.low,
            "recall_high": one.recall.high,
            "class_precision": one.precision,
        }


def _ranks(verdict: Verdict) -> Iterator[Row]:
    for standing in verdict.ranking.standings if verdict.ranking else ():
        for config, place in standing.by_config.items():
            yield {
                "config": config,
                "model": standing.model,
                "model_rank": place.rank,
                "best_rank": place.best,
                "worst_rank": place.worst,
                "top1": place.top1.value,
                "top1_lead": place.lead,
            }
