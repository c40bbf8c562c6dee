"""Reading a run's stages, and moving them from state to state."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, exists, select, update

from edgeproof.db import rows
from edgeproof.db.connect import Database, now
from edgeproof.db.rows import StageRow
from edgeproof.db.tables.core import attempt, output, result, stage, stage_input
from edgeproof.errors import InputError

OPEN = ("waiting", "ready", "queued", "running")
ENDED = ("done", "failed", "dropped")
MAX_LOSSES = 3
MAX_ID = 2**31 - 1


@dataclass(frozen=True)
class ResolvedInput:
    sha256: str
    result_id: int
    info: Mapping[str, Any]
    keyed: bool
    device: str | None  # where it was made
    device_id: str | None  # set where the input is tied to a device, as an engine is


def get(connection: Connection, stage_id: int) -> StageRow:
    found = None
    if abs(stage_id) <= MAX_ID:
        found = rows.first(StageRow, connection, select(stage).where(stage.c.stage_id == stage_id))
    if found is None:
        raise InputError(f"There is no stage {stage_id}. `edgeproof status RUN` lists a run's stages.")
    return found


def read(db: Database, stage_id: int) -> StageRow:
    with db.read() as connection:
        return get(connection, stage_id)


def in_states(connection: Connection, run_id: int, *states: str) -> list[StageRow]:
    """In the plan's order, in which a stage comes after its inputs."""
    query = select(stage).where(stage.c.run_id == run_id, stage.c.state.in_(states))
    return rows.every(StageRow, connection, query.order_by(stage.c.stage_id))


def inputs(connection: Connection, stage_id: int) -> dict[str, ResolvedInput]:
    made_on = attempt.c.device, attempt.c.device_id
    found = connection.execute(
        select(stage_input, output.c.sha256, result.c.result_id, result.c.info, *made_on)
        .join(stage, stage.c.stage_id == stage_input.c.source_id)
        .join(result, result.c.result_id == stage.c.result_id)
        .join(attempt, attempt.c.attempt_id == result.c.attempt_id)
        .join(output, (output.c.result_id == result.c.result_id) & (output.c.name == stage_input.c.output))
        .where(stage_input.c.stage_id == stage_id)
    )
    return {
        r.role: ResolvedInput(r.sha256, r.result_id, r.info, r.keyed, r.device, r.device_id) for r in found
    }


def change(connection: Connection, stage_id: int, **values: Any) -> None:
    connection.execute(update(stage).where(stage.c.stage_id == stage_id).values(values))


def assign_pool(connection: Connection, run_id: int, pool: str) -> None:
    unassigned = (stage.c.run_id == run_id) & stage.c.pool.is_(None) & (stage.c.state != "done")
    connection.execute(update(stage).where(unassigned).values(pool=pool))


def wanted_pools(connection: Connection, run_id: int) -> list[str]:
    """The pools of the run's unfinished stages."""
    query = select(stage.c.pool).where(stage.c.run_id == run_id, stage.c.state.in_(OPEN))
    return sorted(filter(None, connection.scalars(query.distinct())))


def move(connection: Connection, stage_id: int, state: str, **values: Any) -> None:
    move_all(connection, stage.c.stage_id == stage_id, state, **values)


def move_all(connection: Connection, which: ColumnElement[bool], state: str, **values: Any) -> int:
    values = {"error": None, "retry_helps": None, **values, "state": state, "changed_at": now(connection)}
    return connection.execute(update(stage).where(which).values(values)).rowcount


def offer_again(connection: Connection, stage_id: int, cause: str) -> None:
    """After its process was lost. A stage that takes its machine down must not do so for ever."""
    losses = get(connection, stage_id).losses + 1
    if losses < MAX_LOSSES:
        move(connection, stage_id, "ready", losses=losses)
    else:
        move(connection, stage_id, "failed", losses=losses, error=f"Given up after {losses} tries. {cause}")


def promote(connection: Connection, run_id: int) -> None:
    """Block what waits for a failure, and make ready what has all its inputs."""
    source = stage.alias("source")
    has_input = exists().where(
        stage_input.c.stage_id == stage.c.stage_id, source.c.stage_id == stage_input.c.source_id
    )
    waiting = (stage.c.run_id == run_id) & (stage.c.state == "waiting")
    doomed = waiting & has_input.where(source.c.state.in_(("failed", "blocked", "dropped")))
    while move_all(connection, doomed, "blocked"):
        pass
    move_all(connection, waiting & ~stage.c.closing & ~has_input.where(source.c.state != "done"), "ready")


def awaiting_close(connection: Connection, run_id: int) -> StageRow | None:
    """The run's closing stage, if it is waiting and every other stage has ended."""
    unfinished = exists().where(stage.c.run_id == run_id, ~stage.c.closing, stage.c.state.in_(OPEN))
    if connection.scalar(select(unfinished)):
        return None
    return next(iter(in_states(connection, run_id, "waiting")), None)


def drop_failures(connection: Connection, ids: Collection[int]) -> None:
    """The run's policy has gone on without these stages, so they no longer make the run a failed one."""
    broken = stage.c.stage_id.in_(ids) & stage.c.state.in_(("failed", "blocked"))
    connection.execute(update(stage).where(broken).values(state="dropped"))
