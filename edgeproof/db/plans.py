"""A run's plan as rows. It only grows: rounds add stages and candidates, and mark candidates as dropped."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, NamedTuple

from sqlalchemy import Connection, insert, select, update

from edgeproof.db.connect import now
from edgeproof.db.rows import StageDefinition
from edgeproof.db.tables.core import stage, stage_input
from edgeproof.db.tables.plan import planned_candidate, round_


class Edge(NamedTuple):
    source: str  # the name of the stage that makes the input
    output: str
    keyed: bool


@dataclass(frozen=True)
class PlannedStage(StageDefinition):
    inputs: Mapping[str, Edge] = field(default_factory=dict)


@dataclass(frozen=True)
class PlannedCandidate:
    model: str
    config: str
    target: str
    precision: str
    seeds: Sequence[int]
    reason: str | None = None  # why it was dropped, if it was
    # What a search knew of it. The p99 is an estimate, unless it was timed in full.
    val_top1: float | None = None
    p99_ms: float | None = None

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.model, self.config, self.target, self.precision


def extend(connection: Connection, run_id: int, plan: Sequence[PlannedStage]) -> list[int]:
    """Add the stages that the run lacks, and return their ids."""
    known = _stage_ids(connection, run_id)
    new = [planned for planned in plan if planned.name not in known]
    if not new:
        return []
    fresh = {"run_id": run_id, "state": "waiting", "changed_at": now(connection)}
    columns = [column.name for column in fields(StageDefinition)]
    rows = [{name: getattr(planned, name) for name in columns} | fresh for planned in new]
    connection.execute(insert(stage), rows)
    ids = _stage_ids(connection, run_id)
    edges = [
        {"stage_id": ids[added.name], "role": role, "source_id": ids[source], "output": name, "keyed": keyed}
        for added in new
        for role, (source, name, keyed) in added.inputs.items()
    ]
    if edges:
        connection.execute(insert(stage_input), edges)
    return [ids[planned.name] for planned in new]


def candidates(connection: Connection, run_id: int) -> list[PlannedCandidate]:
    """In the order in which they were added, dropped ones included."""
    table = planned_candidate
    query = select(*(table.c[column.name] for column in fields(PlannedCandidate)))
    found = connection.execute(query.where(table.c.run_id == run_id).order_by(table.c.position))
    return [PlannedCandidate(*row) for row in found]


def set_candidates(
    connection: Connection, run_id: int, number: int, wanted: Sequence[PlannedCandidate]
) -> bool:
    """Add or update candidates in round `number`. Returns whether anything changed."""
    known = {candidate.key: candidate for candidate in candidates(connection, run_id)}
    changed = [candidate for candidate in wanted if known.get(candidate.key) != candidate]
    for candidate in changed:
        values = asdict(candidate) | {
            "run_id": run_id,
            "dropped_in_round": number if candidate.reason else None,
        }
        if candidate.key in known:
            key = {name: values[name] for name in ("run_id", "model", "config", "target", "precision")}
            connection.execute(update(planned_candidate).filter_by(**key).values(values))
        else:
            connection.execute(insert(planned_candidate).values(**values, position=len(known), round=number))
        known[candidate.key] = candidate
    return bool(changed)


def summaries(connection: Connection, run_id: int) -> list[str]:
    return list(
        connection.scalars(select(round_.c.summary).where(round_.c.run_id == run_id).order_by(round_.c.round))
    )


def add_round(connection: Connection, run_id: int, number: int, **columns: Any) -> None:
    connection.execute(
        insert(round_).values(run_id=run_id, round=number, decided_at=now(connection), **columns)
    )


def _stage_ids(connection: Connection, run_id: int) -> dict[str, int]:
    found = connection.execute(select(stage.c.name, stage.c.stage_id).where(stage.c.run_id == run_id))
    return {row.name: row.stage_id for row in found}
