"""`advance`: move a run as far as it goes without computing. Anyone may call it, any number of times."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

from sqlalchemy import Connection

from edgeproof import runtimes
from edgeproof.db import attempts, plans, runs, stages, workers
from edgeproof.db.attempts import Work
from edgeproof.db.connect import Database, now
from edgeproof.db.rows import StageRow
from edgeproof.errors import StageError
from edgeproof.planning import keys, rounds
from edgeproof.planning.facts import Facts, Registered
from edgeproof.tasks import stage_kind


@dataclass(frozen=True)
class Ticket:
    """A stage that is now `queued`, and that the caller must hand to Prefect."""

    stage: StageRow
    device_id: str | None  # the only kind of device that can load its engine


@dataclass
class Step:
    local: list[StageRow] = field(default_factory=list)  # ready, with no pool: for the run's driver
    tickets: list[Ticket] = field(default_factory=list)
    unserved: set[str] = field(default_factory=set)  # pools that the run needs, with no worker to serve it
    summaries: list[str] = field(default_factory=list)  # what the policy said in rounds that this call began
    ended: bool = False  # by this very call


def advance(db: Database, run_id: int) -> Step:
    step = Step()
    changed = True
    while changed:
        with db.write() as connection:
            runs.sweep(connection)
            stages.promote(connection, run_id)
            if closing := stages.awaiting_close(connection, run_id):
                if rounds.next_round(connection, run_id, closing.pool):
                    step.summaries += plans.summaries(connection, run_id)[-1:]
                    continue
                stages.move(connection, closing.stage_id, "ready")
            step.ended = runs.conclude(connection, run_id)
            ready = stages.in_states(connection, run_id, "ready")
            step.unserved = set(workers.unserved(connection, run_id))
        step.local = [stage for stage in ready if not stage.pool]
        ended = [stage for stage in ready if stage.pool and _offer_to_pool(db, stage, step)]
        changed = bool(ended)
    return step


def look_up(db: Database, stage: StageRow, here: Facts) -> Literal["ended", "taken", "missing"]:
    """Finish a ready stage with a stored result, if this machine would make the same one."""
    works = keys.resolve_on_each(stage, input_hashes(db, stage), [here])
    with db.write() as connection:
        if stages.get(connection, stage.stage_id).state != "ready" or _reuse(connection, stage, works):
            return "ended"
        return "taken" if _is_taken(connection, works) else "missing"


def input_hashes(db: Database, stage: StageRow) -> dict[str, str]:
    """Those that enter its key, by role."""
    with db.read() as connection:
        return keys.keyed(stages.inputs(connection, stage.stage_id))


def _offer_to_pool(db: Database, stage: StageRow, step: Step) -> bool:
    """Returns whether the stage has ended, so that others may now be ready."""
    with db.write() as connection:
        stage = stages.get(connection, stage.stage_id)
        if stage.state != "ready":
            return False
        device_id, able = able_workers(connection, stage)
        if not able:
            step.unserved.add(str(stage.pool))
            return _give_up_waiting(connection, stage, device_id)
        works = keys.resolve_on_each(stage, keys.keyed(stages.inputs(connection, stage.stage_id)), able)
        # The power mode may have changed since a worker registered: only the device can reuse a timing.
        if not stage_kind(stage.kind).exclusive and _reuse(connection, stage, works):
            return True
        if _is_taken(connection, works):
            stages.move(connection, stage.stage_id, "ready")  # the wait for a worker counts from now
        else:
            stages.move(connection, stage.stage_id, "queued", flow_run_id=None)
            step.tickets.append(Ticket(stage, device_id))
    return False


def able_workers(connection: Connection, stage: StageRow) -> tuple[str | None, list[Facts]]:
    """The device that the stage's engine is tied to, if any, and the pool's workers that can run it."""
    live: list[Facts] = [Registered(facts) for facts in workers.live(connection, str(stage.pool))]
    tied = (found.device_id for found in stages.inputs(connection, stage.stage_id).values())
    device_id = None if stage.ssh else next(filter(None, tied), None)  # any worker can reach a board
    return device_id, [facts for facts in live if device_id is None or device_id in device_ids(facts)]


def device_ids(facts: Facts) -> list[str]:
    found = []
    for runtime in runtimes.NAMES:
        with suppress(StageError):
            found.append(keys.device_id(facts.device(runtime)))
    return found


def _reuse(connection: Connection, stage: StageRow, works: list[Work]) -> bool:
    return any(keys.reuse(connection, stage, work) for work in works)


def _is_taken(connection: Connection, works: list[Work]) -> bool:
    """Another stage, perhaps of another study, is doing this work: wait, and reuse its result."""
    return any(attempts.is_taken(connection, work.key) for work in works)


def _give_up_waiting(connection: Connection, stage: StageRow, device_id: str | None) -> bool:
    minutes = runs.get(connection, stage.run_id).protocol["limits"]["pool_wait_minutes"]
    if now(connection) - stage.changed_at < timedelta(minutes=minutes):
        return False
    which = " with the device that built this engine" if device_id else ""
    error = (
        f'Pool "{stage.pool}" had no worker{which} for {minutes:g} minutes (limits.pool_wait_minutes).'
        f" Start one with `edgeproof worker --pool {stage.pool}`, then retry."
    )
    stages.move(connection, stage.stage_id, "failed", error=error)
    return True
