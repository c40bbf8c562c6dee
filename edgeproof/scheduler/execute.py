"""The one way a stage runs, on a laptop or a worker: claim an attempt, keep its lease, let the child work."""

import contextlib
import math
import time

from edgeproof import settings
from edgeproof.db import attempts, leases, runs, stages
from edgeproof.db.attempts import Work
from edgeproof.db.connect import Database
from edgeproof.db.leases import LeaseLostError
from edgeproof.db.rows import StageRow
from edgeproof.errors import EdgeproofError, StageError, TransientError
from edgeproof.planning import keys
from edgeproof.scheduler import faults
from edgeproof.scheduler.child import Listener
from edgeproof.scheduler.machine import Machine
from edgeproof.scheduler.machine_lock import machine_lock
from edgeproof.tasks import stage_kind


def execute_stage(db: Database, stage_id: int, machine: Machine, listener: Listener) -> StageRow:
    """Returns the stage as it then stands. One that is not on offer, or is being done, is left alone."""
    if attempt := faults.patiently(lambda: _claim(db, stage_id, machine, listener)):
        with faults.every(settings.lease_seconds() / 9, attempt.renew), contextlib.suppress(LeaseLostError):
            attempt.run(machine)
    return faults.patiently(lambda: stages.read(db, stage_id))


def _claim(db: Database, stage_id: int, machine: Machine, listener: Listener) -> "_Attempt | None":
    with db.read() as connection:
        stage = stages.get(connection, stage_id)
        hashes = keys.keyed(stages.inputs(connection, stage_id))
        limits = runs.get(connection, stage.run_id).protocol["limits"]
    if stage_kind(stage.kind).exclusive:
        machine.end_child()  # what earlier stages left in memory would count in this one's
        machine.forget_devices()
    try:
        work, obstacle = keys.resolve(stage, hashes, machine), None
    except StageError as error:
        work, obstacle = Work(f"unresolved {stage_id}", {}), str(error)
    with db.write() as connection:
        leases.expire(connection)
        if stages.get(connection, stage_id).state not in ("ready", "queued") or keys.reuse(
            connection, stage, work
        ):
            return None
        if attempts.is_taken(connection, work.key):
            stages.move(connection, stage_id, "ready")
            return None
        attempt_id = attempts.claim(connection, stage_id, work)
        if obstacle:
            attempts.fail(connection, attempt_id, obstacle)
            return None
    limit = stage_kind(stage.kind).time_limit
    return _Attempt(db, stage, work, attempt_id, listener, (limit, limits[limit]))


class _Attempt(Listener):
    """A claimed attempt, and the successors that passing faults call for."""

    def __init__(
        self,
        db: Database,
        stage: StageRow,
        work: Work,
        attempt_id: int,
        listener: Listener,
        limit: tuple[str, float],
    ) -> None:
        self.db, self.stage, self.work, self.attempt_id = db, stage, work, attempt_id
        self.listener, self.limit = listener, limit
        self._lost: int | None = None
        self._deadline = math.inf
        self._progress: str | None = None

    def run(self, machine: Machine) -> None:
        kind = stage_kind(self.stage.kind)
        for pause in (*faults.PAUSES, None):
            child = machine.child(self.stage.runtime if kind.runs_on == "target" else None)
            try:
                with machine_lock(kind.exclusive, self._check):
                    if kind.exclusive and self._has_moved(machine):
                        return
                    self._deadline = time.monotonic() + 60 * self.limit[1]
                    child.call(
                        "perform", self.stage.stage_id, self.attempt_id, listener=self, check=self._check
                    )
                return
            except EdgeproofError as error:
                output, self._deadline = child.output(), math.inf
                machine.end_child()  # it may still be working, or hold a broken CUDA context
                if output:
                    self.log(output)
                if pause is None or not isinstance(error, TransientError):
                    self._fail(str(error), output, again=False)
                    return
                self.log(f"{error} Trying again in {pause} s.")
                self._fail(str(error), output, again=True)
                time.sleep(pause)
                self._check()

    def renew(self) -> None:
        attempt_id = self.attempt_id
        try:
            leases.renew(self.db, attempt_id, self._progress)
        except LeaseLostError:
            self._lost = attempt_id

    def log(self, text: str) -> None:
        self.listener.log(text)

    def progress(self, fraction: float, text: str) -> None:
        self._progress = f"{fraction:.0%}: {text}"
        self.listener.progress(fraction, text)

    def _has_moved(self, machine: Machine) -> bool:
        """The power mode may have changed since the claim. That is another key, so the stage starts over."""
        machine.forget_devices()
        with self.db.read() as connection:
            hashes = keys.keyed(stages.inputs(connection, self.stage.stage_id))
        if keys.resolve(self.stage, hashes, machine).key == self.work.key:
            return False
        cause = "The device's power mode or clocks changed before its timing."
        with self.db.write() as connection:
            attempts.fail(connection, self.attempt_id, cause)
            stages.offer_again(connection, self.stage.stage_id, cause)
        return True

    def _check(self) -> None:
        if self._lost == self.attempt_id:
            raise LeaseLostError
        if time.monotonic() > self._deadline:
            key, minutes = self.limit
            raise StageError(
                f"It passed its time limit of {minutes:g} minutes. If it needs longer, raise limits.{key}."
            )

    def _fail(self, error: str, output: str, again: bool) -> None:
        def record() -> int:
            with self.db.write() as connection:
                attempts.fail(connection, self.attempt_id, error, output or None)
                # In the same transaction, so that nobody sees a failure that is about to be retried.
                return (
                    attempts.claim(connection, self.stage.stage_id, self.work) if again else self.attempt_id
                )

        self.attempt_id = faults.patiently(record)
