"""`edgeproof run`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from edgeproof.cli.output import JsonFlag, print_json, print_table
from edgeproof.report.console import out


def run(
    study: Path,
    /,
    *,
    dry_run: bool = False,
    remeasure: bool = False,
    gate: bool = False,
    json: JsonFlag = False,
    listed: Annotated[Any, Parameter(parse=False)] = None,  # the dataset, if `find` has listed it
) -> int:
    """Run what is missing of a study, and print the verdict.

    Args:
        study: The study file.
        dry_run: List the stages that would run, with their time and disk. It reads the dataset, and stores no
            result.
        remeasure: Time the engines again.
        gate: Exit with 1 unless a candidate meets every requirement on the first target.
    """
    if dry_run:
        return _dry_run(study, remeasure, json)
    from edgeproof.api import runs
    from edgeproof.cli.outcome import conclude

    return conclude(runs.run_file(study, remeasure, True, listed).run_id, json, gate)


def _dry_run(study: Path, remeasure: bool, json: bool) -> int:
    from edgeproof.scheduler.estimate import dry_run

    stages, expected, provable = dry_run(study, remeasure)
    if json:
        print_json(
            {
                "stages": stages,
                "expected_seconds": round(expected.seconds),
                "expected_bytes": expected.n_bytes,
                "provable": provable,
            }
        )
        return 0
    for line in provable:
        out.print(line)
    if expected.n_bytes is None:
        out.print(f"The study has no mistakes. {expected.budget} It decides on its stages as it goes.")
        return 0
    missing = [stage for stage in stages if not stage["reused"]]
    print_table(["to run", "pool"], [(stage["name"], stage["pool"] or "this machine") for stage in missing])
    out.print(f"\nAt most {len(missing)} of {len(stages)} stages would run. The rest are stored. {expected}")
    return 0
