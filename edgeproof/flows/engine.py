"""Adjusting Prefect's engine to our flows, and the signs of life that our crash automation listens for."""

import logging
from typing import Any

from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.events import emit_event
from prefect.exceptions import CancelledRun, FailedRun

from edgeproof.flows.names import TAG


def prepare_flow_run() -> None:
    """Call it first in each flow that has a deployment."""
    drop_echoes()
    context = FlowRunContext.get()
    assert context and context.flow and context.flow_run
    if context.flow_run.auto_scheduled:
        context.flow.on_completion(_send_last_heartbeat)
        context.flow.on_failure(_send_last_heartbeat)
    # After Pause is pressed, the engine would abandon the flow at its next step and never report its end.
    # Our work cannot pause, so `relay.reconcile` sets the flow run back to Running, and says why.
    if request := getattr(context, "flow_run_suspension_request", None):
        request.mark_requested = lambda state: None


def drop_echoes() -> None:
    """Our flows log their own errors and endings. Prefect would log each of them three more times."""
    for name in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine"):
        logging.getLogger(name).addFilter(_is_no_echo)


def send_heartbeat(flow_run_id: str, is_last: bool = False) -> None:
    """After a heartbeat the automation expects another event. After the last one it expects none."""
    emit_event(
        "prefect.flow-run.last-heartbeat" if is_last else "prefect.flow-run.heartbeat",
        resource={"prefect.resource.id": f"prefect.flow-run.{flow_run_id}"},
        related=[{"prefect.resource.id": f"prefect.tag.{TAG}", "prefect.resource.role": "tag"}],
    )


def _send_last_heartbeat(flow: Any, flow_run: FlowRun, state: Any) -> None:
    """The automation can miss the end of a scheduled run, whose changes of state Prefect holds back.

    They wait for a "Scheduled" event, which its scheduler never sends.
    """
    send_heartbeat(str(flow_run.id), is_last=True)


def _is_no_echo(record: logging.LogRecord) -> bool:
    # When a flow returns Failed, the engine raises that state as an exception, and logs its traceback.
    if record.exc_info and isinstance(record.exc_info[1], (FailedRun, CancelledRun)):
        return False
    return not str(record.msg).startswith(("Finished in state", "Task run failed with state"))
