"""Runs: starting one, finding it, stopping it, and opening it again for a retry."""

from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, exists, insert, select, update

from edgeproof.db import leases, rows, stages
from edgeproof.db.connect import Database, now
from edgeproof.db.rows import RunRow, StageRow
from edgeproof.db.tables.core import attempt, output, result, run, stage
from edgeproof.errors import InputError
from edgeproof.system import settings
from edgeproof.system.processes import is_alive_here, is_dead, this_process
from edgeproof.version import __version__

RETRYABLE = ("failed", "cancelled")


def create(connection: Connection, **columns: Any) -> int:
    """A run with no stages yet: `plans.extend` adds them, in the same transaction."""
    columns |= {"state": "running", "edgeproof_version": __version__, "started_at": now(connection)}
    run_id: int = connection.execute(insert(run).returning(run.c.run_id), columns).scalar_one()
    drive(connection, run_id)
    return run_id


def get(connection: Connection, run_id: int) -> RunRow:
    return RunRow(**connection.execute(select(run).where(run.c.run_id == run_id)).mappings().one())


def read(db: Database, run_id: int) -> RunRow:
    with db.read() as connection:
        return get(connection, run_id)


def find(db: Database, name: str | None, *, any_kind: bool = False) -> RunRow:
    """The run that a command's RUN names: an id, a study's latest run or, with no name, the latest of all.

    That last is a study's run, unless `any_kind` lets it be one that `score` or `export` started.
    """
    latest = select(run).order_by(run.c.run_id.desc()).limit(1)
    queries = [latest] if name is None else [latest.where(run.c.study == name)]
    if name is None and not any_kind:
        judges = exists().where(stage.c.run_id == run.c.run_id, stage.c.kind == "verdict")
        queries.insert(0, latest.where(judges, run.c.protocol["adapted", "run_id"].as_integer().is_(None)))
    if name and name.isdecimal() and len(name) < 10:
        queries.insert(0, latest.where(run.c.run_id == int(name)))
    with db.read() as connection:
        for query in queries:
            if found := rows.first(RunRow, connection, query):
                return found
    if not (names := studies(db)):
        raise InputError(
            f"{db} holds no run yet. Start one with `edgeproof run STUDY.yaml` or `edgeproof demo`."
        )
    raise InputError(f'There is no run or study "{name}". The studies are: {", ".join(names[:20])}.')


def studies(db: Database) -> list[str]:
    with db.read() as connection:
        return list(connection.scalars(select(run.c.study).distinct().order_by(run.c.study)))


def running(connection: Connection) -> list[RunRow]:
    return rows.every(RunRow, connection, select(run).where(run.c.state == "running"))


def artifact(db: Database, run_id: int, kind: str, name: str, **place: Any) -> str | None:
    """The hash of an output of the run's finished stage of that kind and place (`model=…`, `seed=…`)."""
    query = (
        select(output.c.sha256)
        .join(stage, stage.c.result_id == output.c.result_id)
        .where(stage.c.run_id == run_id, stage.c.kind == kind, output.c.name == name)
        .where(*(stage.c[field] == value for field, value in place.items()))
    )
    with db.read() as connection:
        sha256: str | None = connection.scalar(query.order_by(stage.c.stage_id))
    return sha256


def info(db: Database, run_id: int, kind: str, **place: Any) -> dict[str, Any] | None:
    """The `Output.info` of such a stage."""
    query = select(result.c.info).join(stage, stage.c.result_id == result.c.result_id)
    with db.read() as connection:
        found: dict[str, Any] | None = connection.scalar(query.filter_by(run_id=run_id, kind=kind, **place))
    return found


def change(connection: Connection, run_id: int, **values: Any) -> None:
    connection.execute(update(run).where(run.c.run_id == run_id).values(values))


def drive(connection: Connection, run_id: int) -> None:
    """Record that this process runs the stages that have no pool."""
    change(connection, run_id, driver=this_process(), driver_seen_at=now(connection))


def release(connection: Connection, run_id: int) -> bool:
    """Let go of the run. False if another process has taken it over."""
    mine = update(run).where(run.c.run_id == run_id, run.c.driver == this_process())
    return bool(connection.execute(mine.values(driver=None)).rowcount)


def is_driven(connection: Connection, found: RunRow) -> bool:
    """A process that is alive on this machine keeps its run, even while it is suspended.

    One elsewhere may be silent for ten leases, because a run that is called interrupted is over.
    """
    if found.driver is None or found.driver_seen_at is None or is_dead(found.driver):
        return False
    longest_silence = timedelta(seconds=10 * settings.lease_seconds())
    return bool(is_alive_here(found.driver) or found.driver_seen_at > now(connection) - longest_silence)


def conclude(connection: Connection, run_id: int) -> bool:
    """End the run if nothing is left to do. True for the one caller that ended it."""
    mine = exists().where(stage.c.run_id == run_id)
    if connection.scalar(select(mine.where(stage.c.state.in_(stages.OPEN)))):
        return False
    failed = connection.scalar(select(mine.where(stage.c.state.not_in(("done", "dropped")))))
    return _end(connection, run_id, "failed" if failed else "done")


def stop(connection: Connection, run_id: int, state: str) -> None:
    """Cancel what is unfinished. A running stage notices at its next renewal, and kills its child process."""
    if _end(connection, run_id, state):
        _withdraw(connection, (stage.c.run_id == run_id) & stage.c.state.in_(stages.OPEN), "cancelled")


def sweep(connection: Connection) -> None:
    """Give up dead attempts, and the runs that cannot go on because their own process is gone."""
    leases.expire(connection)
    for found in running(connection):
        if not is_driven(connection, found):
            if found.driver and is_dead(found.driver):
                change(connection, found.run_id, driver=None)  # other machines cannot see that for themselves
            unpooled = exists().where(stage.c.run_id == found.run_id, stage.c.pool.is_(None))
            if connection.scalar(select(unpooled.where(stage.c.state.in_(stages.OPEN)))):
                stop(connection, found.run_id, "interrupted")


def retryable(connection: Connection, stage_id: int) -> StageRow:
    """The stage, or an error that says why a retry would not help it."""
    found = stages.get(connection, stage_id)
    if found.state in RETRYABLE:
        return found
    if found.state == "blocked":
        failed = stages.in_states(connection, found.run_id, "failed")
        advice = "Retry the failed stage that it waits for: " + ", ".join(
            f"{s.stage_id} ({s.name})" for s in failed
        )
    elif found.state == "done":
        advice = "Results never change; `edgeproof run --remeasure` times the engines again"
    else:
        advice = "Only a failed or cancelled stage can be retried"
    raise InputError(f"Stage {stage_id} ({found.name}) is {found.state}. {advice}.")


def reopen(connection: Connection, stage_id: int) -> None:
    """Offer a failed or cancelled stage again, with what waited for it."""
    found = stages.get(connection, stage_id)
    in_run = stage.c.run_id == found.run_id
    # Stages that wait for another failure are blocked again by the next `promote`.
    again = (stage.c.stage_id == stage_id) | stage.c.state.in_(("blocked", "cancelled"))
    _withdraw(connection, in_run & (again | stage.c.closing), "waiting")
    change(connection, found.run_id, state="running", finished_at=None)
    stages.promote(connection, found.run_id)


def _end(connection: Connection, run_id: int, state: str) -> bool:
    this = update(run).where(run.c.run_id == run_id, run.c.state == "running")
    return bool(connection.execute(this.values(state=state, finished_at=now(connection))).rowcount)


def _withdraw(connection: Connection, which: ColumnElement[bool], state: str) -> None:
    theirs = attempt.c.stage_id.in_(select(stage.c.stage_id).where(which))
    for held in connection.execute(select(attempt).where(theirs, attempt.c.state == "running")).all():
        leases.close(connection, held, "cancelled")
    stages.move_all(connection, which, state, result_id=None, reused=False, losses=0, flow_run_id=None)
