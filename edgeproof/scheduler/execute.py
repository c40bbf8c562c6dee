"""The one way a stage runs, on a laptop or a worker: claim an attempt, keep its lease, let the child work."""

import contextlib
import time
from contextlib import nullcontext
from dataclasses import dataclass

from edgeproof.db import attempts, leases, runs, stages
from edgeproof.db.attempts import Work
from edgeproof.db.connect import Database
from edgeproof.db.leases import LeaseLostError
from edgeproof.db.rows import StageRow
from edgeproof.errors import EdgeproofError, InputError, StageError, TransientError
from edgeproof.planning import keys
from edgeproof.scheduler import faults, shares
from edgeproof.scheduler.advance import input_hashes
from edgeproof.scheduler.child import Listener
from edgeproof.scheduler.clock import TimeLeft
from edgeproof.scheduler.machine import Machine
from edgeproof.scheduler.shares import Allocation
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.system import settings
from edgeproof.system.machine_lock import machine_lock
from edgeproof.tasks import stage_kind


def execute_stage(
    db: Database, stage_id: int, machine: Machine, listener: Listener, share: Allocation | None = None
) -> StageRow:
    """Returns the stage as it then stands. One that is not on offer, or is being done, is left alone."""
    if attempt := faults.patiently(lambda: _claim(db, stage_id, machine, listener)):
        with faults.every(settings.lease_seconds() / 9, attempt.renew), contextlib.suppress(LeaseLostError):
            attempt.run(share or shares.options(attempt.stage, attempt.protocol, machine)[0])
    return faults.patiently(lambda: stages.read(db, stage_id))


def _claim(db: Database, stage_id: int, machine: Machine, listener: Listener) -> "_Attempt | None":
    stage = stages.read(db, stage_id)
    protocol = ResolvedStudy.model_validate(runs.read(db, stage.run_id).protocol)
    if stage_kind(stage.kind).exclusive:
        machine.forget_devices()
        if not stage.ssh:
            machine.end_child()  # what earlier stages left in memory would count in this one's
    try:
        work, obstacle = keys.resolve(stage, input_hashes(db, stage), machine), None
    except (StageError, InputError) as error:
        work, obstacle = Work(f"unresolved {stage_id}", {}), str(error)
    with db.write() as connection:
        leases.expire(connection)
        is_on_offer = stages.get(connection, stage_id).state in ("ready", "queued")
        if not is_on_offer or keys.reuse(connection, stage, work):
            return None
        if attempts.is_taken(connection, work.key):
            stages.move(connection, stage_id, "ready")
            return None
        attempt_id = attempts.claim(connection, stage_id, work)
        if obstacle:
            attempts.fail(connection, attempt_id, obstacle)
            return None
    return _Attempt(db, stage, protocol, machine, work, attempt_id, listener)


@dataclass
class _Attempt(Listener):
    """A claimed attempt. After a passing fault it claims another, and tries again."""

    db: Database
    stage: StageRow
    protocol: ResolvedStudy
    machine: Machine
    work: Work
    attempt_id: int
    listener: Listener
    _lost: int | None = None
    _progress: str | None = None

    def run(self, share: Allocation) -> None:
        for pause in (*faults.PAUSES, None):
            self._output = ""
            try:
                self._perform(share)
                return
            except LeaseLostError:
                raise
            except EdgeproofError as error:
                if self._output:
                    self.log(self._output)
                if pause is None or not isinstance(error, TransientError):
                    self._fail(error, again=False)
                    return
                self.listener.notice(f"{error} Trying again in {pause} s.")
                self._fail(error, again=True)
                resume_at = time.monotonic() + pause
                while time.monotonic() < resume_at:
                    self._check()
                    time.sleep(0.1)

    def _perform(self, share: Allocation) -> None:
        kind, stage = stage_kind(self.stage.kind), self.stage
        wait_ends, self._waits_for = self._limit("machine_wait_minutes"), ""

        def waiting(cause: str) -> None:
            self._check()
            if time.monotonic() > wait_ends:
                raise StageError(
                    f"It waited {self.protocol.limits.machine_wait_minutes:g} minutes for {cause}."
                    " Retry it once the machine is free, or raise limits.machine_wait_minutes."
                )
            if cause != self._waits_for:
                self._waits_for, self._progress = cause, f"waiting for {cause}"
                self.listener.notice(f"Waiting for {cause}.")

        def working() -> None:
            self._check()
            if time.monotonic() > work_ends:
                raise StageError(
                    f"It passed its time limit of {getattr(self.protocol.limits, kind.time_limit):g} minutes."
                    f" If it needs longer, raise limits.{kind.time_limit}."
                )

        # A board has a lock of its own.
        with nullcontext() if stage.ssh else machine_lock(kind.exclusive, waiting):
            if self._waits_for:
                faults.patiently(lambda: leases.restart_clock(self.db, self.attempt_id))
            if kind.exclusive and self._has_moved():
                return
            work_ends, self._clock, self._progress = self._limit(kind.time_limit), TimeLeft(), None
            runtime = stage.runtime if kind.runs_on == "target" and not stage.ssh else None
            with self.machine.child(runtime, share.gpu, torch="torch" in kind.libraries) as child:
                arguments = (stage.stage_id, self.attempt_id, share.threads, share.gpu)
                try:
                    child.call("perform", *arguments, listener=self, check=working)
                except EdgeproofError:
                    self._output = child.output()
                    raise

    def _limit(self, key: str) -> float:
        minutes: float = getattr(self.protocol.limits, key)
        return time.monotonic() + 60 * minutes

    def renew(self) -> None:
        attempt_id = self.attempt_id
        try:
            leases.renew(self.db, attempt_id, self._progress)
        except LeaseLostError:
            self._lost = attempt_id

    def log(self, text: str) -> None:
        self.listener.log(text)

    def progress(self, fraction: float, text: str) -> None:
        if left := self._clock.left(fraction):
            text = f"{text}, about {left} left"
        self._progress = f"{fraction:.0%}: {text}"
        self.listener.progress(fraction, text)

    def _has_moved(self) -> bool:
        """The power mode may have changed since the claim. That is another key, so the stage starts over."""
        self.machine.forget_devices()
        if keys.resolve(self.stage, input_hashes(self.db, self.stage), self.machine).key == self.work.key:
            return False
        cause = "The device's power mode or clocks changed before its timing."
        with self.db.write() as connection:
            attempts.fail(connection, self.attempt_id, cause)
            stages.offer_again(connection, self.stage.stage_id, cause)
        return True

    def _check(self) -> None:
        if self._lost == self.attempt_id or self.machine.is_closing:
            raise LeaseLostError

    def _fail(self, error: EdgeproofError, again: bool) -> None:
        # A stage that is never reused looks at the data afresh, so mended data can let it pass.
        retry_helps = not (isinstance(error, InputError) and stage_kind(self.stage.kind).reusable)

        def record() -> int:
            with self.db.write() as connection:
                attempts.fail(connection, self.attempt_id, str(error), self._output or None, retry_helps)
                # In the same transaction, so that nobody sees a failure that is about to be retried.
                return (
                    attempts.claim(connection, self.stage.stage_id, self.work) if again else self.attempt_id
                )

        self.attempt_id = faults.patiently(record)
