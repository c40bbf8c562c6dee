"""Between our database and Prefect: sending stages to pools, and learning what became of them there."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from typing import Any
from uuid import UUID

import httpx
from prefect import Task, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import LogCreate
from prefect.client.schemas.objects import State
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Completed, Failed, Pending, Running, Scheduled

from edgeproof.db import runs, stages
from edgeproof.db.connect import Database, now
from edgeproof.db.rows import RunRow, StageRow
from edgeproof.db.tables.core import stage as stage_table
from edgeproof.errors import TransientError
from edgeproof.flows.alerts import send_alerts
from edgeproof.flows.engine import send_heartbeat
from edgeproof.flows.names import LOCAL_POOL, STAGE_FLOW, TAG, device_queue
from edgeproof.flows.summary import closing_words, publish_artifacts
from edgeproof.scheduler.advance import Step, Ticket, able_workers, advance
from edgeproof.scheduler.display import Display
from edgeproof.system import settings

_SENT_AGAIN = "It waits for a worker again."
_NO_PAUSE = (
    "This cannot be paused, so it goes on. To stop the study, cancel it. Running it again reuses what had"
    " finished, and a training resumes from its last epoch."
)


@contextmanager
def prefect_client() -> Iterator[SyncPrefectClient]:
    """A client whose failures count as passing faults."""
    try:
        with get_client(sync_client=True) as client:
            yield client
    except httpx.HTTPError as error:
        raise TransientError(f"The Prefect server failed: {error}") from None


def push(db: Database, run_id: int) -> Step:
    """Advance the run, send its newly queued stages to their pools, and update its page if it has ended."""
    step = advance(db, run_id)
    with db.read() as connection:
        run = runs.get(connection, run_id)
        # After a retry, or the death of the study's own process, whoever moves the run updates its page.
        is_orphan = run.flow_run_id is not None and not runs.is_driven(connection, run)
    if is_orphan:
        _log_progress(run, [(logging.INFO, summary) for summary in step.summaries])
    for ticket in step.tickets:
        _send(db, run, ticket)
    if step.ended:
        db.flush()
    if step.ended and is_orphan:
        finish_flow_run(db, run)
    return step


def report_stage(db: Database, stage: StageRow) -> None:
    """Put a stage's end in its study's log, unless the study's own process is there to do so."""
    with db.read() as connection:
        run = runs.get(connection, stage.run_id)
        is_driven = runs.is_driven(connection, run)
    if not is_driven and stage.state in stages.ENDED and not stage.reused:
        _log_progress(run, [Display(db, run.run_id).line_for(stage)])


def cancel(db: Database, run_id: int) -> None:
    """Stop the run, and show that on its pages."""
    with db.write() as connection:
        queued = stages.in_states(connection, run_id, "queued")
        runs.stop(connection, run_id, "cancelled")
        run = runs.get(connection, run_id)
        is_driven = runs.is_driven(connection, run)
    with prefect_client() as client:
        for stage in queued:
            _force(client, stage.flow_run_id, Cancelled(message="Its study was cancelled."))
        if not is_driven:  # no process of its own will say so
            _announce(client, run.flow_run_id, final_state(db, run_id))


def put_back(flow_run_ids: Iterable[UUID]) -> None:
    """A worker that stops gives back the flow runs that it had taken, but not yet started."""
    with prefect_client() as client:
        for flow_run_id in map(str, flow_run_ids):
            if (state := _state(client, flow_run_id)) and state.is_pending():
                _force(client, flow_run_id, Scheduled(message=_SENT_AGAIN))


def is_retry(flow_run_id: str) -> bool:
    """Whether a person pressed Retry. False where we sent the flow run again, after its worker was lost."""
    with prefect_client() as client:
        history = sorted(client.read_flow_run_states(UUID(flow_run_id)), key=lambda state: state.timestamp)
    ours = [
        state.message == _SENT_AGAIN for state in history if state.is_scheduled() and state.name != "Late"
    ]
    return not (ours and ours[-1])


def finish_flow_run(db: Database, run: RunRow) -> None:
    """Show the run's end on a flow run whose own process is gone."""
    send_alerts(db, run.run_id)
    with prefect_client() as client:
        if _state(client, run.flow_run_id):
            publish_artifacts(client, db, run)
            _announce(client, run.flow_run_id, final_state(db, run.run_id))


def follow_page(db: Database, run_id: int) -> bool:
    """Obey Cancel or Delete on the study's page, and correct its state. Returns whether the run goes on."""
    run = runs.read(db, run_id)
    if run.flow_run_id is None or run.state != "running":
        return run.state == "running"
    with prefect_client() as client:
        shown = _state(client, run.flow_run_id)
        if shown is None or _is_cancelled(shown):
            cancel(db, run_id)
            return False
        if shown.is_crashed():
            _announce(client, run.flow_run_id, Running(message="The workers carry this study on."))
            if runs.read(db, run_id).state != "running":  # it ended just now, and we have overwritten that
                _force(client, run.flow_run_id, final_state(db, run_id))
        elif shown.is_paused():
            _announce(client, run.flow_run_id, Running(message=_NO_PAUSE))
    return True


def reconcile(db: Database, run_id: int) -> None:
    """Make the run agree with its page and its stages' pages in Prefect. Lost stages are offered again."""
    if not follow_page(db, run_id):
        return
    with db.read() as connection:
        queued = stages.in_states(connection, run_id, "queued")
        on_workers = [stage for stage in stages.in_states(connection, run_id, "running") if stage.pool]
    with prefect_client() as client:
        for stage in on_workers:
            if (state := _state(client, stage.flow_run_id)) and state.is_paused():
                _announce(client, stage.flow_run_id, Running(message=_NO_PAUSE))
        for stage in queued:
            _follow_up(db, client, stage)


def reopen(db: Database, stage_id: int, flow_run_id: str) -> None:
    """Retry was pressed on a stage's flow run, which takes the stage for itself."""
    with db.read() as connection:
        stage = stages.get(connection, stage_id)
        run = runs.get(connection, stage.run_id)
    if stage.state not in runs.RETRYABLE:
        return
    with prefect_client() as client:  # first, or `follow_page` would cancel the run again
        has_page = _state(client, run.flow_run_id) is not None
        if run.state != "running":
            _announce(client, run.flow_run_id, Running(message=f"Resumed by a retry of {stage.name}."))
    with db.write() as connection:
        if not has_page:
            runs.change(connection, run.run_id, flow_run_id=None)
        if stages.get(connection, stage_id).state in runs.RETRYABLE:
            runs.reopen(connection, stage_id)
            if not runs.is_driven(connection, runs.get(connection, run.run_id)):
                # The `edgeproof run` that would have run the stages with no pool has ended.
                stages.assign_pool(connection, run.run_id, LOCAL_POOL)
            if stages.get(connection, stage_id).state == "ready":
                stages.move(connection, stage_id, "queued", flow_run_id=flow_run_id)


def final_state(db: Database, run_id: int) -> State[Any]:
    state, name, words = closing_words(db, run_id)
    if state == "done":
        return Completed(name=name, message=words)
    return (Cancelled if state == "cancelled" else Failed)(message=words)


def _send(db: Database, run: RunRow, ticket: Ticket) -> None:
    """Should this fail half-way, the stage stays queued with no flow run, and `reconcile` offers it again."""
    stage = ticket.stage
    still_queued = (stage_table.c.stage_id == stage.stage_id) & (stage_table.c.state == "queued")
    if not follow_page(db, run.run_id):
        return
    with prefect_client() as client:
        if _is_cancelled(_state(client, stage.flow_run_id)):
            with db.write() as connection:
                stages.move_all(connection, still_queued, "failed", error="It was cancelled in Prefect.")
            return
        flow_run = client.create_flow_run_from_deployment(
            client.read_deployment_by_name(f"{STAGE_FLOW}/{stage.pool}").id,
            parameters={"stage_id": stage.stage_id},
            name=stage.name,
            tags=[TAG, run.study, f"run-{run.run_id}"],
            # A stage that is sent again gets its earlier flow run back, so that it has one page.
            idempotency_key=f"{run.started_at.isoformat()} {run.flow_run_id} {stage.stage_id} {stage.pool}",
            parent_task_run_id=_link(client, run, stage),
            work_queue_name=device_queue(ticket.device_id),
        )
        if flow_run.state and not flow_run.state.is_scheduled():
            _force(client, str(flow_run.id), Scheduled(message=_SENT_AGAIN))
        with db.write() as connection:
            stages.change(connection, stage.stage_id, flow_run_id=str(flow_run.id))
        _log(client, str(flow_run.id), f'Waiting for a free slot on a worker of pool "{stage.pool}".')


def _link(client: SyncPrefectClient, run: RunRow, stage: StageRow) -> UUID | None:
    """Prefect shows a flow run on its study's page only if a task run of the study stands for it."""
    if _state(client, run.flow_run_id) is None:
        return None
    stand_in: Task[[], None] = Task(lambda: None, name=stage.kind)
    key = str(stage.stage_id)
    return client.create_task_run(stand_in, UUID(run.flow_run_id), key, name=stage.name, state=Pending()).id


def _follow_up(db: Database, client: SyncPrefectClient, seen: StageRow) -> None:
    """Take a queued stage back if its pool has no worker, or if no worker managed to start it."""
    state = _state(client, seen.flow_run_id)
    with db.write() as connection:
        stage = stages.get(connection, seen.stage_id)
        if (stage.state, stage.flow_run_id) != ("queued", seen.flow_run_id):
            return
        in_line = state is not None and state.is_scheduled()
        deserted = in_line and not able_workers(connection, stage)[1]
        # A flow run that is starting has no lease yet, so its worker's death shows only as delay.
        patience = timedelta(seconds=settings.lease_seconds() * (3 if state else 0.5))
        if deserted:
            stages.move(connection, stage.stage_id, "ready", flow_run_id=None)
        elif in_line:
            stages.move(connection, stage.stage_id, "queued")
        elif state and state.is_final():
            stages.offer_again(connection, stage.stage_id, f"Its worker could not start it: {state.message}")
        elif now(connection) - stage.changed_at > patience:
            stages.offer_again(connection, stage.stage_id, "No worker started it: see the workers' logs.")
    if deserted:
        _force(client, stage.flow_run_id, Cancelled(message="Its pool has no worker. It will be sent again."))


def _state(client: SyncPrefectClient, flow_run_id: str | None) -> State[Any] | None:
    try:
        return client.read_flow_run(UUID(flow_run_id)).state if flow_run_id else None
    except ObjectNotFound:  # deleted, or it lived on a temporary server
        return None


def _is_cancelled(state: State[Any] | None) -> bool:
    return state is not None and (state.is_cancelled() or state.is_cancelling())


def _log(client: SyncPrefectClient, flow_run_id: str | None, text: str, level: int = logging.INFO) -> None:
    """Add a line to the log of a flow run that may have no process of its own."""
    moment: Any = datetime.now(timezone.utc)
    line = LogCreate(name=TAG, level=level, message=text, timestamp=moment, flow_run_id=UUID(flow_run_id))
    client.create_logs([line])


def _log_progress(run: RunRow, lines: list[tuple[int, str]]) -> None:
    if lines:
        with prefect_client() as client:
            for level, line in lines if _state(client, run.flow_run_id) else ():
                _log(client, run.flow_run_id, line, level)


def _announce(client: SyncPrefectClient, flow_run_id: str | None, state: State[Any]) -> None:
    """Set a state, and put its message in the log too, which is where people look first."""
    if _state(client, flow_run_id):
        level = logging.ERROR if state.is_failed() else logging.INFO
        _log(client, flow_run_id, f"{state.name}: {state.message}", level)
        client.set_flow_run_state(UUID(flow_run_id), state, force=True)
        if state.is_final():
            send_heartbeat(str(flow_run_id), is_last=True)


def _force(client: SyncPrefectClient, flow_run_id: str | None, state: State[Any]) -> None:
    if _state(client, flow_run_id):
        client.set_flow_run_state(UUID(flow_run_id), state, force=True)
