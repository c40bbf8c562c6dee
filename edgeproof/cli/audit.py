"""The `audit` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from edgeproof.cli.output import JsonFlag, print_json, print_table
from edgeproof.errors import InputError
from edgeproof.report.console import err, out

if TYPE_CHECKING:
    from edgeproof.data.audit.records import Audit, Leak
    from edgeproof.study.dataset import Dataset

SHOWN_PAIRS = 10


def audit(
    data: Path,
    /,
    *,
    html: Path | None = None,
    subfolders: Literal["merge", "classes"] | None = None,
    skip_unreadable: Annotated[bool, Parameter(negative=())] = False,
    split_by: Literal["group", "time", "name"] | None = None,
    labels_from: Literal["folders", "names"] | None = None,
    region: str | None = None,
    pages: str | None = None,
    every: int | None = None,
    labels: Annotated[bool, Parameter(negative=())] = False,
    json: JsonFlag = False,
) -> int:
    """Check a dataset for leaks and other faults. Exits 1 if identical images are in two splits.

    Args:
        data: A folder of images, a CSV manifest, or a study file, whose dataset settings then apply.
        html: Write a page that shows each image beside its copies, and lists the files to remove.
        subfolders: Whether folders inside a class folder are parts of that class, or classes of their own.
        skip_unreadable: List the images that cannot be read, and go on without them.
        split_by: For frames of a fixed camera: keep each group in one split, or blocks of frames by time or
            name.
        labels_from: Where the classes are, if that is in doubt: in the folders, or in the files' names.
        region: Look only at this part of each frame: X,Y,WIDTH,HEIGHT in pixels.
        pages: Which page of a TIFF to read, such as 1. Or 1,2,3 for red, green and blue.
        every: Take every Nth frame of a video.
        labels: Also rank the images whose label is probably wrong. It downloads a small pretrained network.
    """
    from edgeproof.data.audit import run
    from edgeproof.report.audit import render, summary
    from edgeproof.system.writing import check_file, write_file

    keys = {"subfolders": subfolders, "split_by": split_by, "region": region, "pages": pages, "every": every}
    dataset = _dataset(
        data, keys | {"labels_from": labels_from, "on_unreadable": "skip" if skip_unreadable else None}
    )
    if html:
        check_file(html, "--html")
    with err.status("listing the images") as status:

        def progress(fraction: float, text: str) -> None:
            status.update(f"{text} ({fraction:.0%})")

        result = run.audit(dataset, progress)
        if labels:
            from edgeproof.cli.suspects import find_suspects, print_suspects

            suspects = find_suspects(result, progress)
        page = render(result, dataset.path, suspects if labels else None) if html else ""

    if json:
        found = _as_json(result)
        print_json(found | ({"suspects": [suspect._asdict() for suspect in suspects]} if labels else {}))
    else:
        _print_summary(result, summary(result))
        if labels:
            print_suspects(result, suspects)
    if html:
        write_file(html, page, "--html")
        err.print(f"Wrote {html}")
    return int(any(leak.identical_across_splits for leak in result.leaks))


def _dataset(data: Path, flags: dict[str, Any]) -> "Dataset":
    from pydantic import ValidationError

    from edgeproof.study.dataset import Dataset
    from edgeproof.study.load import load_study

    keys = dict(load_study(data).dataset) if data.suffix.lower() in (".yaml", ".yml") else {"path": data}
    try:
        return Dataset(**keys | {key: value for key, value in flags.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        flag = "".join(f"--{key}: " for key in first["loc"][:1])
        raise InputError(flag + first["msg"].removeprefix("Value error, ")) from None


def _as_json(result: "Audit") -> dict[str, Any]:
    from edgeproof.data.audit.remedies import remedies

    remedy = remedies(result)
    return {
        "classes": result.classes,
        "counts": result.counts,
        "made": result.made,
        "n_leaked": result.n_leaked,
        "leaks": [leak._asdict() for leak in result.leaks],
        "findings": [finding._asdict() for finding in result.findings],
        "warnings": result.warnings,
        "shortcuts": [shortcut._asdict() for shortcut in result.shortcuts],
        "camera": result.camera.model_dump(),
        "remove": remedy.files,
        "remove_rows": [{"path": path, "split": split} for path, split in remedy.rows],
        "conflicts": [conflict._asdict() for conflict in remedy.conflicts],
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
                result.origins[split],
            )
            for split, n in result.counts.items()
            if n
        ],
    )
    if result.unknown:
        choose, judge = result.unknown_counts.values()
        sentences.append(f"Unknown objects: {choose:,} help to choose a threshold, and {judge:,} judge it.")
    out.print("", *sentences, sep="\n")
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
        out.print("", *(f"Note: {warning}" for warning in result.warnings), sep="\n")
