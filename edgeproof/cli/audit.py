"""The `audit` command."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from edgeproof.cli.output import JsonFlag, print_json, print_table
from edgeproof.errors import InputError
from edgeproof.report.console import err, out

if TYPE_CHECKING:
    from edgeproof.data.audit.records import Audit, Leak

SHOWN_PAIRS = 10


def audit(
    data: Path,
    /,
    *,
    html: Path | None = None,
    subfolders: Literal["merge", "classes"] | None = None,
    skip_unreadable: Annotated[bool, Parameter(negative=())] = False,
    split_by: Literal["group", "time", "name"] | None = None,
    labels: Annotated[bool, Parameter(negative=())] = False,
    json: JsonFlag = False,
) -> int:
    """Check a dataset for leaks and other faults. Exits 1 if identical images are in two splits.

    Parameters
    ----------
    data
        A folder of images, a CSV manifest, or a study file, whose dataset settings then apply.
    html
        Write a page that shows each image beside its copies, and lists the files to remove.
    subfolders
        Whether folders inside a class folder are parts of that class, or classes of their own.
    skip_unreadable
        List the images that cannot be read, and go on without them.
    split_by
        For frames of a fixed camera: keep each group in one split, or blocks of frames by time or name.
    labels
        Also rank the images whose label is probably wrong. It downloads a small pretrained network.
    """
    from edgeproof.data.audit import leaks, run
    from edgeproof.report import pairs
    from edgeproof.study.dataset import Dataset
    from edgeproof.study.load import load_study

    dataset = load_study(data).dataset if data.suffix.lower() in (".yaml", ".yml") else Dataset(path=data)
    if subfolders:
        dataset = dataset.model_copy(update={"subfolders": subfolders})
    if skip_unreadable:
        dataset = dataset.model_copy(update={"on_unreadable": "skip"})
    if split_by:
        dataset = dataset.model_copy(update={"split_by": split_by})
    if html:
        _check_writable(html)
    with err.status("listing the images") as status:

        def progress(fraction: float, text: str) -> None:
            status.update(f"{text} ({fraction:.0%})")

        result = run.audit(dataset, progress)
        if labels:
            from edgeproof.cli.suspects import find_suspects, print_suspects
            from edgeproof.report.suspects import section

            suspects = find_suspects(result, progress)
        page = pairs.render(result, dataset.path, section(result, suspects) if labels else "") if html else ""

    if json:
        found = _as_json(result, leaks.files_to_remove(result.leaks))
        print_json(found | ({"suspects": [one._asdict() for one in suspects]} if labels else {}))
    else:
        _print_summary(result, pairs.summary(result))
        if labels:
            print_suspects(result, suspects)
    if html:
        with _writing(html):
            html.write_text(page, encoding="utf-8", errors="backslashreplace")
        err.print(f"Wrote {html}")
    return int(any(leak.identical_across_splits for leak in result.leaks))


@contextmanager
def _writing(page: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {page}: {error.strerror}.") from None


def _check_writable(page: Path) -> None:
    """Before the audit, which may take minutes. An existing page stays until the new one is ready."""
    with _writing(page):
        page.parent.mkdir(parents=True, exist_ok=True)
        existed = page.exists()
        page.open("a").close()
        if not existed:
            page.unlink()


def _as_json(result: "Audit", remove: list[str]) -> dict[str, Any]:
    return {
        "classes": result.classes,
        "counts": result.counts,
        "made": result.made,
        "n_leaked": result.n_leaked,
        "leaks": [leak._asdict() for leak in result.leaks],
        "findings": [finding._asdict() for finding in result.findings],
        "warnings": result.warnings,
        "remove": remove,
    } | ({"unknown": result.unknown_counts} if result.unknown else {})


def _worst_first(leak: "Leak") -> tuple[bool, bool, float]:
    return not leak.identical_across_splits, not leak.leaked, -(leak.similarity or 0)


def _print_summary(result: "Audit", sentences: list[str]) -> None:
    print_table(
        ("split", "images", "classes", "origin"),
        [
            (
                split,
                f"{n:,}",
                len({sample.label for sample in result.samples if sample.split == split}),
                "held out of the training images" if split in result.made else "as given",
            )
            for split, n in result.counts.items()
            if n
        ],
    )
    if result.unknown:
        choose, judge = result.unknown_counts.values()
        sentences.append(f"Unknown objects: {choose:,} help to choose a threshold, and {judge:,} judge it.")
    out.print("", *sentences, sep="\n", soft_wrap=True)
    worst = sorted(result.leaks, key=_worst_first)
    if worst:
        out.print()
        print_table(("image", "copy", "kind"), [leak[:3] for leak in worst[:SHOWN_PAIRS]])
    if len(worst) > SHOWN_PAIRS:
        out.print(f"and {len(worst) - SHOWN_PAIRS:,} more pairs: --html FILE shows them, --json lists them")
    if unreadable := [finding for finding in result.findings if finding.kind == "unreadable"]:
        out.print()
        print_table(("unreadable", "why"), [(finding.path, finding.detail) for finding in unreadable])
    if result.warnings:
        out.print("", *(f"Note: {warning}" for warning in result.warnings), sep="\n", soft_wrap=True)
