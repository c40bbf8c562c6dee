"""How `run`, `retry` and `demo` end: the verdict, the failures, and the exit status."""

from edgeproof.cli.output import print_json
from edgeproof.cli.status import print_failures, tally
from edgeproof.db import runs
from edgeproof.db.connect import connect
from edgeproof.queries.status import run_status
from edgeproof.queries.verdicts import load_verdict
from edgeproof.report import terminal
from edgeproof.report.console import err, out


def conclude(run_id: int, json: bool, gate: bool = False) -> int:
    db = connect()
    status, verdict = run_status(db, runs.read(db, run_id)), load_verdict(db, run_id)
    if json:
        print_json(status | {"verdict": verdict and verdict.model_dump(mode="json")})
    else:
        scored = any(stage["kind"] == "evaluate" and stage["state"] == "done" for stage in status["stages"])
        if verdict and (scored or verdict.search):
            out.print()
            terminal.show(verdict, out)
        out.print(f"\n{tally(status)}")
        print_failures(status)
    if gate and not (verdict and verdict.qualifies):
        why = verdict.targets[0].decision.headline if verdict else "The run has no verdict."
        err.print(f"The gate failed, because the first target has no new file to ship. {why}")
        return 1
    return 0 if status["state"] == "done" else 1
