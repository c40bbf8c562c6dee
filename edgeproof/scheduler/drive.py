"""Seeing a run through to its end, from the process that started or resumed it."""

import time
from collections.abc import Callable

from edgeproof import settings
from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.db.rows import StageRow
from edgeproof.scheduler import faults
from edgeproof.scheduler.advance import Step


def drive(
    db: Database, run_id: int, advance: Callable[[], Step], run_here: Callable[[StageRow], object]
) -> str:
    """Run the stages that have no pool, wait for the others, and return the state in which the run ended."""

    def show_life() -> None:
        with db.write() as connection:
            runs.drive(connection, run_id)

    with faults.every(settings.lease_seconds() / 3, show_life):
        while True:
            step = faults.patiently(advance)
            if step.local:
                run_here(step.local)
            elif (state := faults.patiently(lambda: runs.read(db, run_id)).state) != "running":
                return str(state)
            else:
                time.sleep(1)
