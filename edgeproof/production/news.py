"""What about a finished run is worth a message."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from sqlalchemy import func, select

from edgeproof.db import runs, stages
from edgeproof.db.connect import Database
from edgeproof.db.rows import RunRow
from edgeproof.db.tables.core import run as run_table
from edgeproof.production.field_run import load_field_report
from edgeproof.queries.verdicts import load_verdict
from edgeproof.system.hashing import hash_json
from edgeproof.verdict.schema import TargetVerdict, Verdict


class News(NamedTuple):
    kind: Literal["verdict_changed", "beats_production", "drift", "failed"]
    key: str  # equal for news that should be told only once
    headline: str
    detail: str


def news_of(db: Database, run: RunRow) -> list[News]:
    """The gravest first."""
    if run.state == "failed":
        return [_failure(db, run)]
    if run.state != "done":
        return []
    if verdict := load_verdict(db, run.run_id):
        return list(_verdict_news(db, run, verdict))
    report = load_field_report(db, run.run_id)
    if not (report and report.tone == "bad"):
        return []
    # The same file on the same photographs is no news, however often it is scored.
    photographs = runs.artifact(db, run.run_id, "photographs", "field")
    return [News("drift", hash_json(["drift", report.sha256, photographs]), report.headline, report.reason)]


def _failure(db: Database, run: RunRow) -> News:
    with db.read() as connection:
        failed = stages.in_states(connection, run.run_id, "failed")
    lines = [f"{stage.name}: {(stage.error or '').strip()[:300]}" for stage in failed[:3]]
    lines += [f"Once that is mended: edgeproof retry {stage.stage_id}" for stage in failed[:1]]
    return News("failed", f"failed {run.run_id}", f"Run {run.run_id} failed.", "\n".join(lines))


def _verdict_news(db: Database, run: RunRow, verdict: Verdict) -> Iterator[News]:
    before = _previous_verdict(db, run)
    for target in verdict.targets:
        decision, winner = target.decision, target.recommended
        detail = " ".join([decision.reason, *(alarm.text for alarm in decision.alarms)])
        if winner and target.production:
            # It would beat production again every night until it is promoted, so say it once.
            place = {"model": winner.model, "config": winner.config, "seed": winner.seed_to_ship}
            graph = runs.artifact(db, run.run_id, "export", "onnx", **place)
            key = hash_json(["beats", run.study, winner.name, graph, target.production.release])
            promote = f"To promote it: edgeproof promote {run.run_id}"
            yield News("beats_production", key, decision.headline, f"{detail}\n{promote}")
        earlier = next((one for one in (before.targets if before else ()) if one.name == target.name), None)
        if before and earlier and _has_changed(earlier, target):
            detail += f"\nRun {before.run_id} had said: {earlier.decision.headline}"
            yield News("verdict_changed", f"changed {run.run_id} {target.name}", decision.headline, detail)


def _previous_verdict(db: Database, run: RunRow) -> Verdict | None:
    """Of the study's last run that finished whole. One that failed has had its own message."""
    earlier = select(func.max(run_table.c.run_id)).where(run_table.c.run_id < run.run_id)
    with db.read() as connection:
        run_id = connection.scalar(earlier.where(run_table.c.study == run.study, run_table.c.state == "done"))
    return load_verdict(db, run_id) if run_id else None


def _has_changed(before: TargetVerdict, now: TargetVerdict) -> bool:
    if now.decision.answer == "keep_production" and now.production and not _worse(now):
        # "Ship X" followed by "Keep X" says only that someone did promote it.
        return (
            before.decision.answer != "keep_production"
            and before.decision.candidate != now.production.candidate
        )
    old, new = ((one.decision.answer, one.decision.candidate, _worse(one)) for one in (before, now))
    return old != new


def _worse(target: TargetVerdict) -> set[str]:
    standing = target.subject.against_production if target.subject else None
    return {drop.name for drop in standing.worse_classes} if standing else set()
