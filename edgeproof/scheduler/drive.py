"""Seeing a run through to its end, from the process that started or resumed it."""

import contextvars
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.db.rows import StageRow
from edgeproof.scheduler import estimate, faults, shares
from edgeproof.scheduler.advance import Step, look_up
from edgeproof.scheduler.machine import Machine
from edgeproof.scheduler.shares import Allocation
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.system import settings
from edgeproof.tasks import stage_kind

_POLL_SECONDS = 1


def drive(
    db: Database,
    run_id: int,
    machine: Machine,
    advance: Callable[[], Step],
    run_here: Callable[[StageRow, Allocation], object],
    say: Callable[[str], object] | None = None,
) -> str:
    """Run the stages that have no pool, wait for the others, and return the state in which the run ended.

    `run_here` is called on a thread of its own for each stage, as many at once as the machine has room for.
    `say` hears, once, how much time and disk to expect.
    """
    protocol = ResolvedStudy.model_validate(runs.read(db, run_id).protocol)
    running: dict[Future[object], tuple[StageRow, Allocation]] = {}

    def show_life() -> None:
        with db.write() as connection:
            runs.drive(connection, run_id)

    def announce(stage: StageRow) -> None:
        nonlocal say
        if say and stage_kind(stage.kind).reusable:  # the first real work, so the audit has ended
            tell, say = say, None
            if expected := estimate.at_the_start(db, run_id, machine):
                tell(expected)

    def start_what_fits() -> bool:
        """Returns whether a stage ended by reuse, so that others may now be ready."""
        started = {stage.stage_id for stage, _ in running.values()}
        reused = False
        for stage in _in_order([stage for stage in advance().local if stage.stage_id not in started]):
            taken = [share for _, share in running.values()]
            wanted = shares.options(stage, protocol, machine)
            share = shares.fitting(wanted, taken)
            if share is None and wanted[0].holds is None:
                break  # or smaller stages could keep this one waiting for ever
            if share is None or (reused and share.threads is None):
                continue
            found = look_up(db, stage, machine)
            reused |= found == "ended"
            if found == "missing":
                announce(stage)
                running[threads.submit(contextvars.copy_context().run, run_here, stage, share)] = stage, share
        return reused

    with faults.every(settings.lease_seconds() / 3, show_life), ThreadPoolExecutor(shares.cores()) as threads:
        try:
            while True:
                if faults.patiently(start_what_fits):
                    continue
                if running:
                    # Poll only while no timing runs here: stages on other machines may end meanwhile.
                    is_timing = any(share.threads is None for _, share in running.values())
                    for ended in wait(running, None if is_timing else _POLL_SECONDS, FIRST_COMPLETED).done:
                        del running[ended]
                        ended.result()
                elif (state := faults.patiently(lambda: runs.read(db, run_id)).state) != "running":
                    return state
                else:
                    time.sleep(_POLL_SECONDS)
        except BaseException:
            machine.is_closing = True
            raise


def _in_order(ready: Sequence[StageRow]) -> list[StageRow]:
    """The plan's order, which takes one model all the way before the next, with two exceptions.

    Timings come last. The last few trainings come first, so that other stages fill the cores beside them.
    """

    def trains(stage: StageRow) -> bool:
        return stage_kind(stage.kind).time_limit == "training_minutes"

    are_last = sum(map(trains, ready)) <= 2 * shares.cores()
    return sorted(
        ready, key=lambda stage: (stage_kind(stage.kind).exclusive, not (are_last and trains(stage)))
    )
