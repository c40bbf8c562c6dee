"""The flow that scores field photographs on a schedule, and its deployment."""

from pathlib import Path
from typing import Any

from prefect import flow
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.objects import State

from edgeproof.db.connect import connect
from edgeproof.errors import EdgeproofError, InputError
from edgeproof.flows import deployments, relay, server
from edgeproof.flows.engine import prepare_flow_run
from edgeproof.flows.names import STUDY_POOL
from edgeproof.flows.study import after_retry, refuse, start_and_follow
from edgeproof.production.field_run import field_protocol
from edgeproof.production.files import find_file, is_bundle
from edgeproof.scheduler import faults
from edgeproof.system.hashing import hash_json


@flow(name="edgeproof-score", persist_result=False)
def score_photographs(
    source: str,
    photographs: str,
    target: str | None = None,
    candidate: str | None = None,
    every: int | None = None,
) -> State[Any]:
    """Run the shipped file on field photographs, and look for drift.

    Args:
        source: A study's name for its file in production, a run's id, or the absolute path of a bundle.
        photographs: The absolute path of a folder, a CSV manifest or a video, as the study's worker sees it.
        target: The target whose file to run. Left empty, the first.
        candidate: Another candidate of the run, as model/config/target/precision.
        every: Score every Nth frame of a video. Left empty, up to 1,000 frames of each.
    """
    prepare_flow_run()
    db = faults.patiently(lambda: connect(upgrade=False))
    if outcome := after_retry(db):
        return outcome
    try:
        if not Path(photographs.strip()).is_absolute():
            raise InputError(f'photographs is "{photographs}". Write an absolute path, such as /data/field.')
        file, made_by = find_file(db, source.strip(), target or None, candidate or None)
        protocol = field_protocol(file, made_by, Path(photographs.strip()), here=False, every=every)
    except EdgeproofError as error:
        return refuse(source, InputError(str(error)))
    return start_and_follow(db, protocol, remeasure=False)


def deploy_scoring(
    source: str,
    photographs: Path,
    target: str | None,
    candidate: str | None,
    cron: str,
    timezone: str,
    every: int | None = None,
) -> tuple[str, bool]:
    """Returns the deployment's page, and whether its schedule is paused. Deploying again replaces it.

    `source` is looked up at each run, so a study's name follows its promotions.
    """
    schedule, url = deployments.schedule(cron, timezone), server.required_url()
    file, made_by = find_file(connect(), source, target, candidate)
    field_protocol(
        file, made_by, photographs, here=made_by.pool is None, every=every
    )  # to show a mistake now
    parameters = {
        "source": str(Path(source).absolute()) if is_bundle(source) else source,
        "photographs": str(photographs.absolute()),
        "target": target,
        "candidate": candidate,
        "every": every,
    }
    name = f"{file.study} on {file.target} {hash_json(parameters['photographs'])[:6]}"
    with server.session(url), relay.prefect_client() as client:
        deployments.create_pool(client, STUDY_POOL)
        schedules = [DeploymentScheduleCreate(schedule=schedule)]
        deployment = deployments.deploy_flow(
            client, score_photographs, name, STUDY_POOL, parameters=parameters, schedules=schedules
        )
        return server.deployment_page(url, deployment), deployments.is_paused(client, deployment)
