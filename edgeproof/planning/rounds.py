"""Calling a run's policy, and storing what it decided."""

from datetime import timezone
from typing import Any

from sqlalchemy import Connection, func, select

from edgeproof.db import plans, runs, stages
from edgeproof.db.tables.core import attempt, output, result, stage
from edgeproof.planning.derived import inherit_results
from edgeproof.planning.plan import stages_for
from edgeproof.planning.policies import policy_for
from edgeproof.planning.policy import Ended, Findings, Goal
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks import KINDS, stage_kind
from edgeproof.tasks.stage import Place


def record(
    connection: Connection, protocol: ResolvedStudy, default_pool: str | None = None, **columns: Any
) -> int:
    """Start a run with its first round, and return its id."""
    stored = protocol.model_dump(mode="json")
    run_id = runs.create(
        connection, study=protocol.name, protocol=stored, protocol_hash=protocol.hash, **columns
    )
    next_round(connection, run_id, default_pool)
    if protocol.adapted:
        inherit_results(connection, run_id, protocol.adapted.run_id)
    return run_id


def next_round(connection: Connection, run_id: int, default_pool: str | None) -> bool:
    """Returns whether the run has new stages. A call that changes nothing is not stored."""
    protocol = ResolvedStudy.model_validate(runs.get(connection, run_id).protocol)
    policy, findings = policy_for(protocol), read_findings(connection, run_id)
    decided = policy.decide(protocol, findings)
    if decided.configs:
        protocol = protocol.with_configs(decided.configs)
        runs.change(connection, run_id, protocol=protocol.model_dump(mode="json"))
    number = len(plans.summaries(connection, run_id)) + 1
    added = plans.extend(
        connection, run_id, stages_for(protocol, [*decided.goals, Goal(policy.closing)], default_pool)
    )
    stages.drop_failures(connection, [findings.stages[goal].stage_id for goal in decided.forgiven])
    if plans.set_candidates(connection, run_id, number, decided.candidates) or added:
        saw = {ended.stage_id: ended.state for ended in findings.stages.values()}
        plans.add_round(
            connection,
            run_id,
            number,
            policy=policy.name,
            summary=decided.summary,
            saw=saw,
            added=added,
            ran_out=decided.ran_out,
        )
    return bool(added)


def read_findings(connection: Connection, run_id: int) -> Findings:
    found = connection.execute(
        select(stage, result.c.info, attempt.c.seconds, attempt.c.started_at)
        .outerjoin(result, result.c.result_id == stage.c.result_id)
        .outerjoin(attempt, attempt.c.attempt_id == result.c.attempt_id)
        .where(stage.c.run_id == run_id, stage.c.state.in_((*stages.ENDED, "blocked")))
        .order_by(stage.c.stage_id)
    ).all()
    findings = {}
    for row in found:
        if row.kind in KINDS and not stage_kind(row.kind).sees_test_scores:
            is_repeat = row.result_id is not None and not stage_kind(row.kind).reusable
            made = (_first_attempt(connection, row.result_id) if is_repeat else None) or row
            started = made.started_at.replace(tzinfo=timezone.utc).timestamp() if made.started_at else 0
            ended = Ended(
                row.stage_id, row.state, made.seconds or 0, row.info or {}, row.error, started, row.result_id
            )
            findings[Goal(row.kind, Place.of(row))] = ended
    return Findings(findings)


def _first_attempt(connection: Connection, result_id: int) -> Any:
    """The attempt that first gave these outputs. The audit reruns, but a policy must see the same time."""
    mine = select(output.c.sha256).where(output.c.result_id == result_id)
    first = select(func.min(output.c.result_id)).where(output.c.sha256.in_(mine)).scalar_subquery()
    query = select(attempt).join(result, result.c.attempt_id == attempt.c.attempt_id)
    return connection.execute(query.where(result.c.result_id == first)).first()
