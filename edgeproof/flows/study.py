"""The flows of a whole study: one for the UI and schedules, one for the command line."""

from typing import Any

from prefect import flow, get_run_logger
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from edgeproof import settings
from edgeproof.db import runs
from edgeproof.db.connect import Database, connect
from edgeproof.db.rows import StageRow
from edgeproof.errors import InputError
from edgeproof.flows import relay
from edgeproof.flows.names import LOCAL_POOL, STUDY_FLOW
from edgeproof.flows.stage import Driver, driver, run_stage
from edgeproof.flows.summary import publish_artifacts
from edgeproof.planning.rounds import record
from edgeproof.scheduler import faults
from edgeproof.scheduler.advance import Step
from edgeproof.scheduler.display import Display
from edgeproof.scheduler.drive import drive
from edgeproof.scheduler.freeze import freeze
from edgeproof.scheduler.machine import Machine
from edgeproof.scheduler.shares import Share
from edgeproof.study.load import validate_study
from edgeproof.study.schema import Study


# Prefect draws the form from the annotations, but our own validation has the messages that name the fix.
@flow(name=STUDY_FLOW, validate_parameters=False, persist_result=False)
def run_study(study: Study, remeasure: bool = False, git_commit: str | None = None) -> State[Any]:
    """Look at the dataset afresh, compute what is missing, and give a verdict.

    Args:
        study: The keys of a study file. Paths are absolute, as the study's worker sees them.
        remeasure: Time the engines again, even where nothing has changed.
        git_commit: The commit that this study comes from, for the record.
    """
    db = faults.patiently(lambda: connect(upgrade=False))
    try:
        with Machine() as machine:
            protocol = freeze(validate_study(study, "study", folder=None), "study", machine)
    except InputError as error:
        get_run_logger().error("%s", error)
        return Failed(message=str(error))
    with relay.prefect_client() as client:
        scheduled = client.read_flow_run(flow_run.id).auto_scheduled

    def start() -> int | None:
        with db.write() as connection:
            runs.sweep(connection)
            if scheduled and any(run.study == protocol.name for run in runs.running(connection)):
                return None
            columns = {"remeasure": remeasure, "git_commit": git_commit, "flow_run_id": flow_run.id}
            return record(connection, protocol, LOCAL_POOL, **columns)

    run_id = faults.patiently(start)
    if run_id is None:
        return Completed(name="Skipped", message=f"The last run of {protocol.name} is still running.")
    try:
        return _see_through(db, run_id, Machine(), Display(db, run_id))
    finally:
        with db.write() as connection:
            runs.release(connection, run_id)  # should it be unfinished, or retried, the workers carry it on


def run_here(db: Database, run_id: int, machine: Machine, display: Display) -> None:
    """Drive a recorded run from this process, which also runs its stages that have no pool."""

    @flow(name=STUDY_FLOW, persist_result=False)
    def study() -> State[Any]:
        with db.write() as connection:
            runs.change(connection, run_id, flow_run_id=flow_run.id)
        return _see_through(db, run_id, machine, display)

    earlier = runs.read(db, run_id)
    outcome = study(return_state=True)
    if runs.read(db, run_id).state == "running":
        outcome.result()  # the flow itself broke: raise its exception
    relay.finish_flow_run(db, earlier)  # after a retry, the flow run that had failed


def _see_through(db: Database, run_id: int, machine: Machine, display: Display) -> State[Any]:
    logger = get_run_logger()
    run = runs.read(db, run_id)
    with relay.prefect_client() as client:
        client.set_flow_run_name(flow_run.id, f"{run.study} run {run_id}")

    def step() -> Step:
        found = relay.push(db, run_id)
        for level, line in display.news(found):
            logger.log(level, "%s", line)
        return found

    def run_locally(stage: StageRow, share: Share) -> None:
        with display.following(stage.name) as listener:
            driver.set(Driver(machine, listener, share))  # in this thread's own copy of the context
            outcome = run_stage.with_options(flow_run_name=stage.name)(stage.stage_id, return_state=True)
        if isinstance(outcome.data, BaseException) and not outcome.is_cancelled():
            raise outcome.data

    def publish() -> None:
        with relay.prefect_client() as client:
            publish_artifacts(client, db, runs.read(db, run_id))

    with faults.every(settings.lease_seconds() / 9, lambda: relay.reconcile(db, run_id)):
        state = drive(db, run_id, machine, step, run_locally)
    if state in ("done", "failed"):
        faults.patiently(publish)
    return relay.final_state(db, run_id)
