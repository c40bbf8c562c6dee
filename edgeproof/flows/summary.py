"""What a finished run shows in the Prefect UI."""

import json
import re
from textwrap import indent
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.filters import ArtifactFilter, ArtifactFilterFlowRunId
from sqlalchemy import text

from edgeproof.db import runs, stages
from edgeproof.db.connect import Database
from edgeproof.db.rows import RunRow
from edgeproof.queries.verdicts import load_verdict, load_winner
from edgeproof.report import markdown

_RESULTS = text(
    'SELECT model, config, seed, target, "precision", top1, p99_ms, p50_ms, top1_without_leaks, top5'
    " FROM results WHERE run_id = :run_id ORDER BY stage_id"
)


def closing_words(db: Database, run_id: int) -> tuple[str, str, str]:
    """The run's state, its name in the list of runs, and the verdict's headline or the stages that failed."""
    with db.read() as connection:
        state = runs.get(connection, run_id).state
        failed = stages.in_states(connection, run_id, "failed")
    if not failed:
        verdict = load_verdict(db, run_id) if state == "done" else None
        if verdict is None:
            return state, state.capitalize(), f"Run {run_id} is {state}."
        words = f"Run {run_id} is done. {verdict.targets[0].decision.headline}"
        if verdict.qualifies:
            return state, "Ship", f"{words} To write its bundle: edgeproof export {run_id} --to DIR"
        return state, "Nothing new to ship", f"{words} For what to try next: edgeproof report {run_id}"
    names = ", ".join(f"{stage.name} (stage {stage.stage_id})" for stage in failed[:5])
    more = ", ..." if len(failed) > 5 else ""
    advice = (
        "Mend the cause, then press Retry on each one's page, and the study goes on."
        " If you had to change the study itself, start a new run instead."
    )
    if any(stage.retry_helps is False for stage in failed):
        advice = "Retry cannot help: mend the cause, and run the study again. It keeps what has finished."
    return state, "Failed", f"Run {run_id} has failed stages: {names}{more}. {advice}"


def publish_artifacts(client: SyncPrefectClient, db: Database, run: RunRow) -> None:
    """Keyed by the study's name, so that Prefect's Artifacts page lists them run by run.

    They replace the ones that the flow run had before a retry.
    """
    with db.read() as connection:
        found = connection.execute(_RESULTS, {"run_id": run.run_id}).mappings().all()
    filled = {name for row in found for name, value in row.items() if value is not None}
    results = [
        {
            name: round(cell, 4) if isinstance(cell, float) else cell
            for name, cell in row.items()
            if name in filled
        }
        for row in found
    ]
    verdict, winner = load_verdict(db, run.run_id), load_winner(db, run.run_id)
    study = re.sub("[^a-z0-9]+", "-", run.study.lower()).strip("-") or "study"
    this_flow_run = ArtifactFilterFlowRunId(any_=[UUID(run.flow_run_id)])
    earlier = client.read_artifacts(artifact_filter=ArtifactFilter(flow_run_id=this_flow_run))
    for name, kind, data in (
        ("results", "table", results and json.dumps(results)),
        ("verdict", "markdown", verdict and markdown.render(verdict)),
        ("winner", "markdown", winner and indent(winner.study, "    ")),  # no text can end such a code block
    ):
        for stale in earlier:
            if stale.key == f"{study}-{name}":
                client.delete_artifact(stale.id)
        if data:
            description = f"The {name} of run {run.run_id}"
            client.create_artifact(
                ArtifactCreate(
                    key=f"{study}-{name}",
                    type=kind,
                    data=data,
                    description=description,
                    flow_run_id=UUID(run.flow_run_id),
                )
            )
