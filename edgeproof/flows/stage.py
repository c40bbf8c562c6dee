"""`run_stage`: a flow around each stage, because Prefect can retry a flow run alone, but not a task run."""

import contextlib
import time
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, cast
from uuid import UUID

from prefect import flow, get_run_logger, task
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Cancelled, Completed, Failed

from edgeproof.db import stages
from edgeproof.db.connect import Database, connect
from edgeproof.db.rows import StageRow
from edgeproof.errors import TransientError
from edgeproof.flows import relay
from edgeproof.flows.engine import drop_echoes, prepare_flow_run
from edgeproof.flows.names import STAGE_FLOW
from edgeproof.scheduler import faults
from edgeproof.scheduler.child import Listener
from edgeproof.scheduler.execute import execute_stage
from edgeproof.scheduler.machine import Machine
from edgeproof.scheduler.shares import Allocation
from edgeproof.tasks import stage_kind

_PROGRESS_SECONDS = 5


@dataclass(frozen=True)
class Driver:
    """What a run's own process lends to the stages that it runs itself."""

    machine: Machine
    display: Listener
    share: Allocation | None = None


driver: ContextVar[Driver | None] = ContextVar("driver", default=None)


@flow(name=STAGE_FLOW, persist_result=False)
def run_stage(stage_id: int) -> State[Any]:
    """Run one stage of a study, then start whatever waited for it."""
    db = faults.patiently(lambda: connect(upgrade=False))
    if lent := driver.get():
        drop_echoes()
        return _state(_execute(db, stage_id, lent))
    prepare_flow_run()
    if flow_run.run_count > 1 and faults.patiently(lambda: relay.is_retry(flow_run.id)):
        faults.patiently(lambda: relay.reopen(db, stage_id, flow_run.id))
    with Machine() as machine:
        stage = _execute(db, stage_id, Driver(machine, Listener()))
    with contextlib.suppress(TransientError):
        relay.report_stage(db, stage)
        if stage.state != "ready":  # it would be sent to this very flow run, which is about to end
            faults.patiently(lambda: relay.push(db, stage.run_id))  # workers also do this, every few seconds
    return _state(stage)


def _execute(db: Database, stage_id: int, lent: Driver) -> StageRow:
    stage = faults.patiently(lambda: stages.read(db, stage_id))

    @task(name=stage.kind, task_run_name=stage.name, cache_policy=NO_CACHE, persist_result=False)
    def work() -> State[Any]:
        listener = _PrefectListener(lent.display, shows_progress=not stage_kind(stage.kind).exclusive)
        ended = execute_stage(db, stage_id, lent.machine, listener, lent.share)
        listener.finish(ended)
        return _state(ended)

    outcome = work(return_state=True)
    stage = faults.patiently(lambda: stages.read(db, stage_id))
    if stage.state == "running" and isinstance(outcome.data, BaseException):
        raise outcome.data  # a fault of our own process, not of the stage
    return stage


def _state(stage: StageRow) -> State[Any]:
    if stage.state == "done":
        return Completed(name="Reused" if stage.reused else "Completed")
    if stage.state == "failed":
        return Failed(message=stage.error)
    if stage.state == "dropped":
        return Completed(name="Dropped", message=f"The search went on without it. {stage.error or ''}")
    if stage.state == "cancelled":
        return Cancelled(message="Its study was stopped.")
    return Completed(name="Skipped", message=f"Nothing to do here: the stage is {stage.state}.")


class _PrefectListener(Listener):
    """A timing shows no progress in the UI, because sending it would disturb the timing."""

    def __init__(self, display: Listener, shows_progress: bool) -> None:
        self._display, self._logger = display, get_run_logger()
        self._next_update = time.monotonic() + (_PROGRESS_SECONDS if shows_progress else float("inf"))
        self._artifact: UUID | None = None

    def log(self, text: str) -> None:
        self._logger.info("%s", text)
        self._display.log(text)

    def notice(self, text: str) -> None:
        self._logger.warning("%s", text)
        self._display.notice(text)

    def progress(self, fraction: float, text: str) -> None:
        self._display.progress(fraction, text)
        if time.monotonic() > self._next_update:
            self._show(100 * fraction, text)
            self._next_update = time.monotonic() + _PROGRESS_SECONDS

    def finish(self, stage: StageRow) -> None:
        if stage.error:
            self._logger.error("%s", stage.error)
        if self._artifact and stage.state == "done":
            self._show(100, "done")

    def _show(self, percent: float, text: str) -> None:
        with contextlib.suppress(Exception):  # a server that is restarting must not fail a training
            if self._artifact:
                update_progress_artifact(self._artifact, percent, text)
            else:
                self._artifact = cast(UUID, create_progress_artifact(percent, description=text))
