"""What `edgeproof score` found, in words, as tables, as a page, and as a list of photographs to label."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rich.console import Console

from edgeproof.data.photographs import SUGGESTED
from edgeproof.report import not_sure, pages, words
from edgeproof.report.spreadsheet import as_text
from edgeproof.report.tables import Table
from edgeproof.report.terminal import print_list, print_table, say
from edgeproof.verdict.field_schema import FieldFindings, FieldReport, Part, Profile, Shift

FEW_PHOTOGRAPHS = 50
ROWS_IN_TERMINAL = 12
DIRECTIONS = {
    "brightness": ("darker", "brighter"),
    "contrast": ("lower in contrast", "higher in contrast"),
    "sharpness": ("more blurred", "sharper"),
    "fine detail": ("softer", "grainier"),
    "saturation": ("paler", "more colourful"),
    "warmth": ("bluer", "redder"),
    "tint": ("more purple", "greener"),
    "confidence": ("answered with less confidence", "answered with more confidence"),
}


def headline(found: FieldFindings) -> str:
    drift = "The photographs have drifted." if found.drifted else "No drift is seen."
    if found.top1 is None:
        return "The photographs have drifted from the test split." if found.drifted else drift
    how = "clearly below" if found.clearly_worse else "against"
    now, then = words.percent(found.top1), words.percent(found.test_top1)
    return f"Top-1 is {now} in the field, {how} {then} in the test. {drift}"


def reason(found: FieldFindings) -> str:
    sentences = []
    if found.change:
        labelled = words.count(found.n_labelled, "labelled photograph")
        sentences.append(f"On {labelled}, the change is {words.change(found.change)} points.")
    worse = [_name(part) for part in (*found.classes, *found.slices) if part.clearly_worse]
    if worse:
        sentences.append(f"Clearly worse than in the test: {words.listed(worse)}.")
    if found.not_sure and found.test_not_sure:
        now, then = map(not_sure.outcome, (found.not_sure, found.test_not_sure))
        sentences.append(f'With its threshold for "not sure", the file {now}. On the test split it {then}.')
    moved = sorted((shift for shift in found.shifts if shift.drifted), key=lambda shift: -abs(shift.distance))
    photographs = words.count(found.n_images, "photograph")
    if moved:
        sentences.append(
            f"Beside the test images, the {photographs} are {words.listed(list(map(way, moved)), 5)}."
        )
    else:
        sentences.append(
            f"The {photographs} cannot be told from the test images by their look or their answers."
        )
    if found.top1 is None:
        sentences.append("Only labels can say how many answers are right.")
    return " ".join(sentences)


def way(shift: Shift) -> str:
    """Such as "darker"."""
    if shift.name is not None:
        return f"{'more' if shift.distance > 0 else 'less'} often taken for {shift.name}"
    return DIRECTIONS[shift.measure][shift.distance > 0]


def notes(
    found: FieldFindings, test: Profile, unreadable: Mapping[str, str], n_learned: int
) -> Iterator[str]:
    if found.unknown_classes:
        classes = words.listed([f"{name} ({n:,})" for name, n in found.unknown_classes.items()])
        yield f"The file has no output for {classes}. Any answer to those is wrong. Top-1 leaves them out."
    if n_learned:
        yield (
            f"The file was trained or validated on {n_learned:,} of these very photographs, "
            "so they flatter it. Score photographs that it has not seen."
        )
    if unreadable:
        examples = words.listed([f"{path} ({why})" for path, why in sorted(unreadable.items())], 3)
        yield f"Left out, since they cannot be read: {examples}."
    if found.n_images < FEW_PHOTOGRAPHS and not found.drifted:
        yield f"With fewer than {FEW_PHOTOGRAPHS} photographs, only a very large drift can be seen."
    if not test.appearance:
        yield "This bundle does not say how its test images looked, so drift is judged on the answers alone."


def origin(report: FieldReport) -> str:
    release = f"release {report.release}, from " if report.release else ""
    return f"{report.candidate} ({release}run {report.file_run_id}), with {report.runtime} on {report.device}"


def tables(report: FieldReport) -> list[Table]:
    """Those that have something to show."""
    shifts = [
        [
            shift.measure if shift.name is None else f"share taken for {shift.name}",
            *(
                words.percent(x) if shift.measure in ("share", "confidence") else f"{x:.3f}"
                for x in (shift.test, shift.field)
            ),
            words.signed(shift.distance),
            way(shift) if shift.drifted else "not shown to differ",
        ]
        for shift in report.shifts
    ]
    found = [
        _parts("By class, the worst first", "class", report.classes),
        _parts("By slice, against the whole test split", "slice", report.slices),
        Table("Drift", ["measure", "in the test", "in the field", "images moved, %", "finding"], shifts),
    ]
    return [table.trimmed() for table in found if table.rows]


def show(report: FieldReport, console: Console) -> None:
    say(f"\nRun {report.run_id}: {report.photographs}", console, "bold")
    say(f"Scored by {report.study}'s {origin(report)}", console)
    for table in tables(report):
        print_table(Table(table.title, table.header, table.rows[:ROWS_IN_TERMINAL]), console)
        if len(table.rows) > ROWS_IN_TERMINAL:
            say(f"and {len(table.rows) - ROWS_IN_TERMINAL:,} more, which the page shows", console, "dim")
    print_list("Notes", report.notes, console)
    say(f"\n{report.headline}", console, "bold red" if report.is_alarming else "bold green")
    say(report.reason, console)


def render(report: FieldReport, thumbnails: Mapping[str, str]) -> str:
    return pages.fill(
        "field.html",
        report=report,
        thumbnails=thumbnails,
        tables=tables(report),
        origin=origin(report),
        way=way,
        words=words,
    )


def list_to_label(report: FieldReport, file: Path) -> str:
    """A manifest to be saved as `file`. Its paths are relative where it lies above the photographs."""
    text, home = io.StringIO(), file.absolute().parent
    writer = csv.writer(text)
    writer.writerow(["path", "label", SUGGESTED])
    for one in report.to_label:
        path = Path(report.folder, one.path)
        # "./" keeps a name such as "=1.jpg" from being run as a formula, and it is still the same path.
        written = f"./{path.relative_to(home).as_posix()}" if path.is_relative_to(home) else str(path)
        writer.writerow([written, "", as_text(one.predicted)])
    return text.getvalue()


def _name(part: Part) -> str:
    return part.name if part.column == "class" else f"{part.column} {part.name}"


def _parts(title: str, noun: str, parts: Sequence[Part]) -> Table:
    rows = [
        [
            _name(part),
            f"{part.n_images:,}",
            "" if part.test_top1 is None else words.percent(part.test_top1),
            words.percent(part.top1.value),
            words.change(part.change) if part.change else "",
            "clearly worse" * part.clearly_worse,
        ]
        for part in parts
    ]
    return Table(
        title, [noun, "photographs", "test", "field", "change, points (95% interval)", "finding"], rows
    )
