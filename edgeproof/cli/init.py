"""`edgeproof init`."""

from pathlib import Path

from edgeproof.cli import flags
from edgeproof.report.console import out
from edgeproof.system.writing import write_file


def init(
    data: Path, /, *, to: Path = Path("study.yaml"), top1: float | None = None, p99_ms: float | None = None
) -> int:
    """Write a commented study file that fits a dataset.

    Parameters
    ----------
    data
        A folder of class folders, with or without train/ val/ test/, or a CSV manifest.
    to
        The file to write. A file that you have edited is never replaced.
    top1
        The least top-1 accuracy, as a fraction.
    p99_ms
        The most milliseconds for one image, at the 99th percentile.
    """
    from edgeproof.data.readers import outline
    from edgeproof.study.dataset import Dataset
    from edgeproof.study.template import starter_study

    needs = flags.requirements(top1, p99_ms)
    found = outline(Dataset(path=data))
    write_file(to, starter_study(data, to, len(found.classes), found.counts, needs), "--to")
    out.print(f"Wrote {to}. Edit it, then: edgeproof run {to}", soft_wrap=True)
    return 0
