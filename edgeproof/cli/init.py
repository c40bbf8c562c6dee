"""`edgeproof init`."""

from pathlib import Path

from edgeproof.cli import flags
from edgeproof.report.console import out
from edgeproof.system.writing import write_file


def init(data: Path, /, *, to: Path = Path("study.yaml"), needs: flags.RequirementFlags = flags.NONE) -> None:
    """Write a commented study file that fits a dataset.

    Args:
        data: A folder of class folders, with or without train/ val/ test/, or a CSV manifest.
        to: The file to write. A file that you have edited is never replaced.
    """
    from edgeproof.data.readers import outline
    from edgeproof.study.dataset import Dataset
    from edgeproof.study.writer import starter_study

    limits = flags.requirements(needs)
    found = outline(Dataset(path=data))
    write_file(to, starter_study(data, to, len(found.classes), found.counts, limits, found.aspect), "--to")
    out.print(f"Wrote {to}. Edit it, then: edgeproof run {to}")
