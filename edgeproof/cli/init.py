"""`edgeproof init`."""

from pathlib import Path

from edgeproof.cli import flags
from edgeproof.errors import InputError
from edgeproof.report.console import out


def init(
    data: Path, /, *, to: Path = Path("study.yaml"), top1: float | None = None, p99_ms: float | None = None
) -> int:
    """Write a commented study file that fits a dataset.

    Parameters
    ----------
    data
        A folder of class folders, with or without train/ val/ test/, or a CSV manifest.
    to
        The file to write. It must not exist yet.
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
    try:
        with to.open("x", encoding="utf-8") as file:
            file.write(starter_study(data, to, len(found.classes), found.counts, needs))
    except OSError as error:
        raise InputError(f"Cannot write {to}: {error.strerror}. Name another file with --to.") from None
    out.print(f"Wrote {to}. Edit it, then: edgeproof run {to}", soft_wrap=True)
    return 0
