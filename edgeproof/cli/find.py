"""`edgeproof find`."""

from pathlib import Path

from edgeproof.cli import flags
from edgeproof.cli.output import JsonFlag
from edgeproof.report.console import err


def find(
    data: Path,
    /,
    *,
    needs: flags.RequirementFlags = flags.NONE,
    minutes: float = 60,
    good: list[str] | None = None,
    region: str | None = None,
    folds: int | None = None,
    ssh: str | None = None,
    name: str | None = None,
    to: Path | None = None,
    dry_run: bool = False,
    gate: bool = False,
    json: JsonFlag = False,
) -> int:
    """Search for the model to ship, within a budget. It writes a study with `search`, and runs it.

    Args:
        data: A folder of class folders, with or without train/ val/ test/, or any other form of dataset.
        minutes: The budget, by the clock.
        good: For an inspection, the class of the good parts. Repeat it for several. Every other class is a
            defect.
        region: The part of each frame to look at, as X,Y,WIDTH,HEIGHT in pixels.
        folds: Cross-validate in this many folds, so that every part is tested. They share the budget.
        ssh: A Jetson to ship on, as user@host. Without it, this machine's CPU is the target.
        name: The study's name. Without it, the dataset's.
        to: The study file to write. Without it, NAME.yaml. A file that you have edited is never replaced.
        dry_run: Write the study and check it, but run nothing.
        gate: Exit with 1 unless a file meets every requirement.
    """
    from edgeproof.api.runs import write_search
    from edgeproof.cli.run import run

    dataset = {"good": good, "region": region, "folds": folds}
    to, listed = write_search(data, dataset, flags.requirements(needs), minutes, ssh, name, to)
    err.print(f"Wrote {to}.")
    return run(to, dry_run=dry_run, gate=gate, json=json, listed=listed)
