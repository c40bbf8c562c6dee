"""The flows of a whole study: one for the UI and schedules, one for the command line."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

from prefect import flow, get_run_logger
from prefect.client.schemas.objects import State
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Completed, Failed
from pydantic import WithJsonSchema
from sqlalchemy import func, select

from edgeproof.db import runs
from edgeproof.db.connect import Database, connect
from edgeproof.db.rows import StageRow
from edgeproof.db.tables.core import run as run_table
from edgeproof.errors import EdgeproofError, InputError
from edgeproof.flows import relay
from edgeproof.flows.alerts import send_alerts, send_refusal
from edgeproof.flows.engine import prepare_flow_run
from edgeproof.flows.form import from_form, sound_part, study_schema
from edgeproof.flows.names import LOCAL_POOL, STUDY_FLOW
from edgeproof.flows.stage import Driver, driver, run_stage
from edgeproof.flows.summary import publish_artifacts
from edgeproof.planning.rounds import record
from edgeproof.scheduler import faults
from edgeproof.scheduler.advance import Step
from edgeproof.scheduler.display import Display
from edgeproof.scheduler.drive import drive
from edgeproof.scheduler.freeze import check_dataset, freeze
from edgeproof.scheduler.machine import Machine
from edgeproof.scheduler.shares import Allocation
from edgeproof.study.load import validate_study
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.system import settings

StudyForm = Annotated[Any, WithJsonSchema(study_schema())]


# Prefect draws the form from the annotations, but our own validation has the messages that name the fix.
@flow(name=STUDY_FLOW, validate_parameters=False, persist_result=False)
def run_study(study: StudyForm, remeasure: bool = False, git_commit: str | None = None) -> State[Any]:
    """Look at the dataset afresh, compute what is missing, and give a verdict.

    Args:
        study: The keys of a study file. An empty field takes its default. Paths are absolute, as the study's
            worker sees them.
        remeasure: Time the engines again, even where nothing has changed.
        git_commit: The commit that this study comes from, for the record.
    """
    name = study.get("name") if isinstance(study, dict) else None
    return run_deployed(
        name, lambda _: resolve_form(from_form(study)), remeasure=remeasure, git_commit=git_commit
    )


def run_deployed(name: object, resolve: Callable[[Database], ResolvedStudy], **columns: Any) -> State[Any]:
    """The body of a deployed flow: record a run with these `columns`, and see it through on the workers."""
    prepare_flow_run()
    db = faults.patiently(lambda: connect(upgrade=False))
    if outcome := _after_retry(db):
        return outcome
    with relay.prefect_client() as client:
        scheduled = client.read_flow_run(flow_run.id).auto_scheduled
    try:
        protocol = resolve(db)
    except EdgeproofError as error:
        return _refuse(name, error, bool(scheduled))

    def start() -> int | None:
        with db.write() as connection:
            runs.sweep(connection)
            busy = [run for run in runs.running(connection) if run.study == protocol.name]
            if protocol.scores_the_field:  # one file may have a schedule for each camera's folder
                busy = [run for run in busy if run.protocol_hash == protocol.hash]
            if scheduled and busy:
                return None
            return record(connection, protocol, LOCAL_POOL, flow_run_id=flow_run.id, **columns)

    run_id = faults.patiently(start)
    if run_id is None:
        return Completed(name="Skipped", message=f"The last run of {protocol.name} is still running.")
    return _watch(db, run_id)


def resolve_form(keys: Any) -> ResolvedStudy:
    """Each try from the form takes a while, so one refusal names every mistake that can be found."""
    mistakes, protocol = [], None

    @contextmanager
    def noted() -> Iterator[None]:
        try:
            yield
        except InputError as error:
            mistakes.append(str(error))

    with noted():
        validate_study(keys, "study", folder=None)
    if study := sound_part(keys):
        # The pool "local" has a worker on this machine, so the dataset must be visible from here.
        seen_here = study.model_copy(update={"pool": None}) if study.pool == LOCAL_POOL else study
        with noted():
            check_dataset(seen_here, "study")
        with noted(), Machine() as machine:
            protocol = freeze(study, "study", machine)
    if mistakes or protocol is None:
        raise InputError("\n".join(mistakes))
    return protocol


def _refuse(name: object, error: EdgeproofError, scheduled: bool) -> State[Any]:
    """End a flow whose parameters hold a mistake."""
    label = "-".join(re.findall(r"[\w.+-]+", str(name or "")))[:64]
    with relay.prefect_client() as client:
        client.set_flow_run_name(flow_run.id, f"{label or 'study'} refused")
    if scheduled:  # Whoever submits the form sees the refusal. Nobody watches a schedule.
        send_refusal(label, str(error), flow_run.id)
    advice = 'Nothing was started. To correct it, choose "Copy to new run" in the menu of this page.'
    get_run_logger().error("%s\n%s", error, advice)
    return Failed(message=str(error))


def _after_retry(db: Database) -> State[Any] | None:
    """Handle Retry on the page of a flow run that already stands for a run. For any other, None.

    An ended run keeps its page and its place in the history, and the new run gets a flow run of its own.
    """
    with db.write() as connection:
        run_id = connection.scalar(
            select(func.max(run_table.c.run_id)).where(run_table.c.flow_run_id == flow_run.id)
        )
        if run_id is None:
            return None
        if is_running := runs.get(connection, run_id).state == "running":
            runs.drive(connection, run_id)
    if is_running:
        return _watch(db, run_id)
    with relay.prefect_client() as client:
        this = client.read_flow_run(flow_run.id)
        assert this.deployment_id  # only such a flow run offers Retry
        again = client.create_flow_run_from_deployment(this.deployment_id, parameters=this.parameters)
    get_run_logger().info(
        "Retry has started the study again, as the flow run %s. This page keeps run %s.", again.id, run_id
    )
    return relay.final_state(db, run_id)


def _watch(db: Database, run_id: int) -> State[Any]:
    """`see_through`, for a run whose stages all have a pool."""
    try:
        return see_through(db, run_id, Machine(), Display(db, run_id))
    finally:
        with db.write() as connection:
            runs.release(connection, run_id)  # should it be unfinished, or retried, the workers carry it on


def run_here(db: Database, run_id: int, machine: Machine, display: Display) -> None:
    """Drive a recorded run from this process, which also runs its stages that have no pool."""

    @flow(name=STUDY_FLOW, persist_result=False)
    def study() -> State[Any]:
        with db.write() as connection:
            runs.change(connection, run_id, flow_run_id=flow_run.id)
        return see_through(db, run_id, machine, display)

    earlier = runs.read(db, run_id)
    with suppress(ObjectNotFound):  # its page was deleted, which has cancelled the run
        outcome = study(return_state=True)
        if runs.read(db, run_id).state == "running":
            outcome.result()  # the flow itself broke: raise its exception
    relay.finish_flow_run(db, earlier)  # after a retry, the flow run that had failed


def see_through(db: Database, run_id: int, machine: Machine, display: Display) -> State[Any]:
    """Inside a flow: drive a recorded run to its end, and return the state that the flow should end in."""
    logger = get_run_logger()
    run = runs.read(db, run_id)
    with relay.prefect_client() as client:
        client.set_flow_run_name(flow_run.id, f"{run.study} run {run_id}")

    def step() -> Step:
        found = relay.push(db, run_id)
        for level, line in display.news(found):
            logger.log(level, "%s", line)
        return found

    def run_locally(stage: StageRow, share: Allocation) -> None:
        with display.following(stage.name) as listener:
            driver.set(Driver(machine, listener, share))  # in this thread's own copy of the context
            outcome = run_stage.with_options(flow_run_name=stage.name)(stage.stage_id, return_state=True)
        if isinstance(outcome.data, BaseException) and not outcome.is_cancelled():
            raise outcome.data

    def publish() -> None:
        with relay.prefect_client() as client:
            publish_artifacts(client, db, runs.read(db, run_id))

    with faults.every(settings.lease_seconds() / 9, lambda: relay.reconcile(db, run_id)):
        state = drive(db, run_id, machine, step, run_locally, say=display.say)
    if state in ("done", "failed"):
        send_alerts(db, run_id)
        faults.patiently(publish)
    ending = relay.final_state(db, run_id)
    logger.log(logging.ERROR if ending.is_failed() else logging.INFO, "%s", ending.message)
    return ending
