"""`edgeproof status`."""

from collections import Counter
from typing import Any

from rich.text import Text

from edgeproof.cli.output import JsonFlag, print_json, print_table
from edgeproof.report.console import out

_STYLES = {
    "done": "green",
    "reused": "dim",
    "running": "cyan",
    "failed": "red",
    "blocked": "yellow",
    "dropped": "dim",
}


def status(run: str | None = None, /, *, json: JsonFlag = False) -> None:
    """Show a run's stages and errors.

    Args:
        run: A run's id, or a study's name for its latest run. Without it, the latest run of all.
    """
    from edgeproof.db import runs
    from edgeproof.db.connect import connect
    from edgeproof.queries.status import run_status

    db = connect()
    if runs.find(db, run, any_kind=True).state == "running":
        with db.write() as connection:
            runs.sweep(connection)  # or a run that was killed would look alive
    found = run_status(db, runs.find(db, run, any_kind=True))
    if json:
        print_json(found)
        return
    print_table(["id", "stage", "state", "tries", "seconds", "where"], map(_row, found["stages"]))
    out.print(f"\n{tally(found)}")
    for pool in found["pools_without_worker"]:
        out.print(f'Pool "{pool}" has no worker. Start one with `edgeproof worker --pool {pool}`.')
    print_failures(found)


def tally(found: dict[str, Any]) -> str:
    counts = Counter(_state(stage) for stage in found["stages"])
    stages = ", ".join(
        f"{count} {'computed' if state == 'done' else state}" for state, count in counts.items()
    )
    return f"Run {found['run_id']} of {found['study']}: {found['state']}. Stages: {stages}."


def print_failures(found: dict[str, Any]) -> None:
    for stage in found["stages"]:
        if stage["state"] == "failed":
            out.print(f"\nStage {stage['stage_id']}, {stage['name']}, failed:", style="red")
            out.print(stage["error"])
            advice = "Once that is mended, run the study again. It keeps what has finished."
            if stage["retry_helps"] is None or stage["retry_helps"]:
                advice = (
                    f"Once that is mended: edgeproof retry {stage['stage_id']}"
                    "\nAfter a change to the study file, run the study again instead."
                )
            out.print(advice, style="dim")


def _state(stage: dict[str, Any]) -> str:
    return "reused" if stage["reused"] else str(stage["state"])


def _row(stage: dict[str, Any]) -> list[Any]:
    state = Text(" ".join(filter(None, [_state(stage), stage["progress"]])), _STYLES.get(_state(stage), ""))
    seconds = f"{stage['seconds']:.1f}" if stage["seconds"] else None
    return [
        stage["stage_id"],
        stage["name"],
        state,
        stage["attempts"] or None,
        seconds,
        stage["ssh"] or stage["host"] or stage["pool"],
    ]
