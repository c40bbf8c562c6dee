"""Two habits of Prefect's engine that do not suit our flows."""

import logging

from prefect.context import FlowRunContext
from prefect.exceptions import CancelledRun, FailedRun


def prepare_flow_run() -> None:
    """Call it first in each flow that has a deployment."""
    for name in ("prefect.flow_runs", "prefect.engine"):
        logging.getLogger(name).addFilter(_is_no_echo)
    # After Pause is pressed, the engine would abandon the flow at its next step and never report its end.
    # Our work cannot pause, so `relay.reconcile` sets the flow run back to Running, and says why.
    if request := getattr(FlowRunContext.get(), "flow_run_suspension_request", None):
        request.mark_requested = lambda state: None


def _is_no_echo(record: logging.LogRecord) -> bool:
    """When a flow returns Failed, the engine raises that state as an exception, and logs its traceback."""
    return not (record.exc_info and isinstance(record.exc_info[1], (FailedRun, CancelledRun)))
