"""Creating our pools, queues, deployments and automation on a Prefect server. Each step is safe to repeat."""

import contextlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, DeploymentUpdate, WorkPoolCreate
from prefect.client.schemas.filters import FlowFilter, FlowFilterName
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.schedules import CronSchedule
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.events.schemas.events import ResourceSpecification
from prefect.exceptions import ObjectAlreadyExists
from prefect.workers.process import ProcessWorker
from pydantic import ValidationError

from edgeproof.errors import InputError
from edgeproof.flows import relay, server
from edgeproof.flows.names import FORM_DEPLOYMENT, STUDY_FLOW, STUDY_POOL, TAG
from edgeproof.flows.stage import run_stage
from edgeproof.flows.study import run_study
from edgeproof.version import __version__

HEARTBEAT_SECONDS = 30


def prepare_stage_pool(client: SyncPrefectClient, pool: str, queues: Sequence[str]) -> None:
    _create_pool(client, pool)
    for queue in queues:
        with contextlib.suppress(ObjectAlreadyExists):
            client.create_work_queue(queue, work_pool_name=pool)
    _deploy(client, run_stage, pool, pool)


def prepare_studies(client: SyncPrefectClient) -> UUID:
    """Returns the deployment whose form starts any study."""
    _create_pool(client, STUDY_POOL)
    _clear_dead_runs(client)
    _renew_forms(client)
    # Without a study, Prefect would fail an untouched form's run before we could say what it lacks.
    return _deploy(client, run_study, FORM_DEPLOYMENT, STUDY_POOL, parameters={"study": {}})


def schedule(cron: str, timezone: str) -> CronSchedule:
    try:
        return CronSchedule(cron=cron, timezone=timezone)
    except ValidationError as error:
        if error.errors()[0]["loc"][0] == "timezone":
            raise InputError(
                f'--timezone "{timezone}" is unknown. Write one such as Europe/Warsaw.'
            ) from None
        raise InputError(
            f'--cron "{cron}" is no cron line. For 02:00 every night, write "0 2 * * *".'
        ) from None


def deploy_on_schedule(
    url: str, flow: Flow[..., Any], name: str, parameters: dict[str, Any], cron: CronSchedule | None
) -> str:
    """Deploying again replaces it. Returns its page, with a warning if the schedule is paused."""
    schedules = [DeploymentScheduleCreate(schedule=cron)] if cron else []
    with server.session(url), relay.prefect_client() as client:
        _create_pool(client, STUDY_POOL)
        deployment = _deploy(client, flow, name, STUDY_POOL, parameters=parameters, schedules=schedules)
        found = client.read_deployment(deployment)
    page = server.deployment_page(url, deployment)
    # Prefect remembers a pause made in the UI, even when the same schedule is deployed again.
    if cron and (found.paused or any(not schedule.active for schedule in found.schedules)):
        return f"{page}\nThe schedule is paused, so nothing will run. Switch it on again on that page."
    return page


def _create_pool(client: SyncPrefectClient, name: str) -> None:
    # With the template given, the server has no reason to ask GitHub for one.
    template = ProcessWorker.get_default_base_job_template()
    with contextlib.suppress(ObjectAlreadyExists):
        client.create_work_pool(WorkPoolCreate(name=name, type="process", base_job_template=template))


def _deploy(client: SyncPrefectClient, flow: Flow[..., Any], name: str, pool: str, **options: Any) -> UUID:
    """A module path and no pull steps: a worker runs its own installed copy, and clones nothing."""
    return client.create_deployment(
        client.create_flow_from_name(flow.name),
        name,
        version=__version__,
        description=(flow.description or "").splitlines()[0],
        entrypoint=f"{flow.fn.__module__}.{flow.fn.__name__}",
        pull_steps=[],
        work_pool_name=pool,
        tags=[TAG],
        parameter_openapi_schema=flow.parameters.model_dump_for_openapi(),
        enforce_parameter_schema=False,
        **options,
    )


def _renew_forms(client: SyncPrefectClient) -> None:
    """A study that an earlier release deployed keeps its parameters and schedule, and gets today's form."""
    schema = run_study.parameters.model_dump_for_openapi()
    for found in client.read_deployments(flow_filter=FlowFilter(name=FlowFilterName(any_=[STUDY_FLOW]))):
        # The form's schema is narrower than a study file, so it must not be used to refuse one.
        if found.parameter_openapi_schema != schema and not found.enforce_parameter_schema:
            client.update_deployment(found.id, DeploymentUpdate(parameter_openapi_schema=schema))


def _clear_dead_runs(client: SyncPrefectClient) -> None:
    """Our leases recover a killed stage's work, but without this its flow run would show Running for ever."""
    automation = AutomationCore(
        name="edgeproof: mark silent runs as crashed",
        trigger=EventTrigger(
            posture=Posture.Proactive,
            match=ResourceSpecification({"prefect.resource.id": "prefect.flow-run.*"}),
            match_related=ResourceSpecification({"prefect.resource.id": f"prefect.tag.{TAG}"}),
            after={"prefect.flow-run.heartbeat"},
            expect={"prefect.flow-run.*"},
            for_each={"prefect.resource.id"},
            within=timedelta(seconds=3 * HEARTBEAT_SECONDS),
        ),
        actions=[
            ChangeFlowRunState(state=StateType.CRASHED, message="Its process stopped sending heartbeats.")
        ],
    )
    if not client.read_automations_by_name(automation.name):
        client.create_automation(automation)
