"""The flow that scores field photographs on a schedule, and its deployment."""

from pathlib import Path
from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from edgeproof.db.connect import Database, connect
from edgeproof.errors import InputError
from edgeproof.flows import deployments, server
from edgeproof.flows.study import run_deployed
from edgeproof.production.field_run import field_protocol
from edgeproof.production.files import find_file, is_bundle
from edgeproof.study.resolved import ResolvedStudy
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

    def resolve(db: Database) -> ResolvedStudy:
        if not (path := Path(photographs.strip())).is_absolute():
            raise InputError(f'photographs is "{photographs}". Write an absolute path, such as /data/field.')
        file, made_by = find_file(db, source.strip(), target or None, candidate or None)
        return field_protocol(file, made_by, path, here=False, every=every)

    return run_deployed(source, resolve, remeasure=False)


def deploy_scoring(
    source: str,
    photographs: Path,
    target: str | None,
    candidate: str | None,
    cron: str,
    timezone: str,
    every: int | None = None,
) -> str:
    """Returns the deployment's page. `source` is looked up at each run, and so follows promotions."""
    schedule, url = deployments.schedule(cron, timezone), server.required_url()
    file, made_by = find_file(connect(), source, target, candidate)
    # Only to show a mistake now, and not when the schedule first runs.
    field_protocol(file, made_by, photographs, here=made_by.pool is None, every=every)
    parameters = {
        "source": str(Path(source).absolute()) if is_bundle(source) else source,
        "photographs": str(photographs.absolute()),
        "target": target,
        "candidate": candidate,
        "every": every,
    }
    name = f"{file.study} on {file.target} {hash_json(parameters['photographs'])[:6]}"
    return deployments.deploy_on_schedule(url, score_photographs, name, parameters, schedule)
