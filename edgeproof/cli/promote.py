"""edgeproof promote"""

from edgeproof.cli.output import JsonFlag, print_json
from edgeproof.report.console import err, out


def promote(
    run: str, /, *, target: str | None = None, candidate: str | None = None, json: JsonFlag = False
) -> int:
    """Record a run's file as the one in production. Promoting an earlier run rolls back to it.

    Args:
        run: A run's id, or a study's name for its latest run.
        target: The target whose file this is. Left out, the first.
        candidate: Another candidate than the recommended one, as model/config/target/precision.
    """
    from edgeproof.db import releases, runs
    from edgeproof.db.connect import connect
    from edgeproof.queries.shipped import exported_from, shipped_file, with_miniatures
    from edgeproof.queries.verdicts import require_verdict
    from edgeproof.report.production import promotion_warnings

    db = connect()
    found = runs.find(db, run)
    file, verdict = shipped_file(db, found, target, candidate), require_verdict(db, found.run_id)
    with err.status("noting the training images") as status:
        file, lost = with_miniatures(db, file, lambda share, text: status.update(f"{text} ({share:.0%})"))
    decision = next(one for one in verdict.targets if one.name == file.target).decision
    also_keep = exported_from(db, file)
    with db.write() as connection:
        before = releases.in_production(connection, file.study).get(file.target)
        is_new = before is None or before.identity != file.identity
        if is_new:
            file = releases.add(connection, file, decision.candidate == file.candidate, also_keep)
    warnings = [*promotion_warnings(file, before, decision), *filter(None, [lost])]

    for warning in warnings:
        err.print(warning, style="yellow")
    if json:
        facts = {
            "study",
            "target",
            "release",
            "run_id",
            "candidate",
            "seed",
            "runtime",
            "sha256",
            "top1",
            "classes",
        }
        print_json(file.model_dump(include=facts) | {"changed": is_new, "warnings": warnings})
        return 0
    what = f"{file.candidate}, seed {file.seed}, of run {file.run_id} (SHA-256 {file.sha256[:12]})"
    if not is_new:
        out.print(f"{what} is in production already, as release {file.release}.", soft_wrap=True)
        return 0
    out.print(f"Release {file.release} of {file.study} is in production: {what}.", soft_wrap=True)
    which = f" --candidate {file.candidate}" * (file.target != found.protocol["targets"][0]["name"])
    out.print(f"To write its bundle: edgeproof export {file.run_id} --to DIR{which}", soft_wrap=True)
    if before and (before.run_id, before.candidate) != (file.run_id, file.candidate):
        first = runs.read(db, before.run_id).protocol["targets"][0]["name"]
        which = f" --target {before.target}" * (before.target != first)
        if before.run_id == file.run_id:
            which = f" --candidate {before.candidate}"
        out.print(f"To roll back: edgeproof promote {before.run_id}{which}", soft_wrap=True)
    return 0
