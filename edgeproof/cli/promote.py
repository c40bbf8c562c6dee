"""edgeproof promote"""

from edgeproof.cli.output import JsonFlag, print_json
from edgeproof.report.console import err, out

FACTS = {"study", "target", "release", "run_id", "candidate", "seed", "runtime", "sha256", "top1", "classes"}


def promote(
    run: str, /, *, target: str | None = None, candidate: str | None = None, json: JsonFlag = False
) -> None:
    """Record a run's file as the one in production. Promoting an earlier run rolls back to it.

    Args:
        run: A run's id, or a study's name for its latest run.
        target: The target whose file this is. Left out, the first.
        candidate: Another candidate than the recommended one, as model/config/target/precision.
    """
    from edgeproof.db import runs
    from edgeproof.db.connect import connect
    from edgeproof.production.files import find_shipment, model_file
    from edgeproof.production.releases import promotion_warnings, release, with_miniatures

    db = connect()
    shipment = find_shipment(db, str(runs.find(db, run).run_id), candidate, target=target)
    with err.status("noting the training images") as status:
        file, lost = with_miniatures(
            db, model_file(db, shipment), lambda share, text: status.update(f"{text} ({share:.0%})")
        )
    file, before = release(db, file, shipment.decision.candidate == file.candidate)
    warnings = [*promotion_warnings(file, before, shipment.decision), *filter(None, [lost])]

    for warning in warnings:
        err.print(warning, style="yellow")
    what = f"{file.candidate}, seed {file.seed}, of run {file.run_id} (SHA-256 {file.sha256[:12]})"
    if json:
        print_json(file.model_dump(include=FACTS) | {"changed": file is not before, "warnings": warnings})
    elif file is before:
        out.print(f"{what} is in production already, as release {file.release}.")
    else:
        out.print(f"Release {file.release} of {file.study} is in production: {what}.")
        which = f" --candidate {file.candidate}" * (file.target != shipment.verdict.targets[0].name)
        out.print(f"To write its bundle: edgeproof export {file.run_id} --to DIR{which}")
        if before and (before.run_id, before.candidate) != (file.run_id, file.candidate):
            back = f"edgeproof promote {before.run_id} --candidate {before.candidate}"
            out.print(f"To roll back: {back}")
