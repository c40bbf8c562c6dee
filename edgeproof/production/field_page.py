"""What `edgeproof score` found, in words, as tables, as a page, and as a list of photographs to label."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rich.console import Console

from edgeproof.data.photographs import SUGGESTED
from edgeproof.production.field_schema import FieldFindings, FieldReport, Part, Shift
from edgeproof.report import not_sure, pages, words
from edgeproof.report.spreadsheet import csv_line
from edgeproof.report.tables import Table
from edgeproof.report.terminal import print_list, print_table, say
from edgeproof.study.explained import Range
from edgeproof.study.model_file import Profile

ROWS_IN_TERMINAL = 12
TONES = {"bad": "bold red", "open": "bold yellow", "good": "bold green"}
DRIFT_CAPTION = (
    'The figures are medians, or shares of the images. "Images moved" is the largest gap between the '
    "field's distribution and the test split's. It is drift when it is shown to exceed 5%."
)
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
    """An inspection leads with its two rates, and any other file with top-1."""
    figures = [(r.label, r.field.value, r.test, r.clearly_worse) for r in found.rates if _inspects(found)][:2]
    if found.top1 is not None and not figures:
        figures = [("top-1", found.top1, None if found.picked else found.test_top1, found.clearly_worse)]
    sentences = []
    for label, now, then, is_worse in figures:
        how = "against" if not is_worse else "clearly below" if label == "top-1" else "clearly above"
        test = "" if then is None else f" in the field, {how} {words.percent(then)} in the test"
        sentences.append(f"{'Top-1' if label == 'top-1' else f'The {label}'} is {words.percent(now)}{test}.")
    if found.n_unknown_accepted:
        n_labelled = found.n_labelled + sum(found.unknown_classes.values())
        sentences.insert(
            0,
            f"{found.n_unknown_accepted:,} of the {n_labelled:,} labelled photographs are of a class that "
            f"the file lacks, and it {'passes them' if _inspects(found) else 'names them wrongly'}.",
        )
    if found.picked:
        drift = "These photographs were picked for being hard, so they say nothing of the field as a whole."
    elif found.out_of_range:
        drift = f"The photographs have left the file's range: they are {words.listed(found.out_of_range)}."
    elif found.drifted:
        drift = f"The photographs have drifted{'' if sentences else ' from the test split'}."
    else:
        drift = "No drift is seen." if found.drift_ruled_out else "Cannot tell whether they have drifted."
    return " ".join([*sentences, drift if sentences else drift.replace("they", "the photographs")])


def reason(found: FieldFindings, left: Sequence[Range] = ()) -> str:
    sentences = [f"On {own.name} pictures, the file {own.text}." for own in left]
    if _inspects(found):
        shares = [f"{name} for {words.percent(share)}" for name, share in found.decisions.items()]
        sentences.append(f"The decision is {words.listed(shares)} of the photographs.")
    elif found.change:
        labelled = words.count(found.n_labelled, "labelled photograph")
        sentences.append(f"On {labelled}, the change is {words.change(found.change)} points.")
    worse = [rate.label for rate in found.rates if rate.clearly_worse]
    worse += [_name(part) for part in (*found.classes, *found.slices) if part.clearly_worse]
    if worse:
        sentences.append(f"Clearly worse than in the test: {words.listed(worse)}.")
    if found.not_sure and found.test_not_sure and not _inspects(found):
        now, then = map(not_sure.outcome, (found.not_sure, found.test_not_sure))
        sentences.append(f'With its threshold for "not sure", the file {now}. On the test split it {then}.')
    moved = sorted((shift for shift in found.shifts if shift.drifted), key=lambda shift: -abs(shift.distance))
    photographs = words.count(found.n_images, "photograph")
    if moved:
        sentences.append(
            f"Beside the test images, the {photographs} are {words.listed(list(map(way, moved)), 5)}."
        )
    elif found.drift_ruled_out:
        sentences.append(f"The {photographs} are like the test images in their look and their answers.")
    elif found.shifts:
        most = max(found.shifts, key=lambda shift: shift.at_most or 0)
        sentences.append(
            f"The {photographs} or the test images are too few: a shift in {most.measure} that moves "
            f"{words.percent(most.at_most or 0, 0)} of the images is not ruled out. "
            "Telling takes about 200 of each."
        )
    if found.top1 is None:
        sentences.append("Only labels can say how many answers are right.")
    return " ".join(sentences)


def _inspects(found: FieldFindings) -> bool:
    return not found.decisions.keys().isdisjoint(("pass", "reject", "review"))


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
        yield f"The file has no output for {classes}. Top-1 leaves them out."
    if n_learned:
        yield (
            f"The file was trained or validated on {n_learned:,} of these very photographs, "
            "so they flatter it. Score photographs that it has not seen."
        )
    if unreadable:
        examples = words.listed([f"{path} ({why})" for path, why in sorted(unreadable.items())], 3)
        yield f"Left out, since they cannot be read: {examples}."
    if not test.appearance:
        yield "This bundle does not say how its test images looked, so drift is judged on the answers alone."


def origin(report: FieldReport) -> str:
    release = f"release {report.release}, from " if report.release else ""
    return f"{report.candidate} ({release}run {report.file_run_id}), with {report.runtime} on {report.device}"


def tables(report: FieldReport) -> list[Table]:
    """Those that have something to show."""

    def level(shift: Shift, value: float) -> str:
        return words.percent(value) if shift.measure in ("share", "confidence") else f"{value:.3f}"

    shifts = [
        {
            "measure": shift.measure if shift.name is None else f"share taken for {shift.name}",
            "test": level(shift, shift.test),
            "field": level(shift, shift.field),
            "images moved": words.percent(abs(shift.distance)),
            "finding": way(shift) if shift.drifted else "",
        }
        for shift in report.shifts
    ]
    rates = [
        {
            "rate": rate.label,
            "test": words.percent(rate.test),
            "field (95% interval)": f"{words.percent(rate.field.value)} ({words.interval(rate.field)})",
            "change, points": words.change(rate.change),
            "finding": "clearly worse" * rate.clearly_worse,
        }
        for rate in report.rates
    ]
    found = [
        Table.of("Decisions", rates),
        _parts("Top-1 by class, the worst first", "class", report.classes),
        _parts("Top-1 by slice, against the whole test split", "slice", report.slices),
        Table.of("Drift", shifts, DRIFT_CAPTION),
    ]
    return [table for table in found if table.rows]


def show(report: FieldReport, console: Console) -> None:
    say(f"\nRun {report.run_id}: {report.photographs}", console, "bold")
    say(f"Scored by {report.study}'s {origin(report)}", console)
    for table in tables(report):
        print_table(Table(table.title, table.header, table.rows[:ROWS_IN_TERMINAL]), console)
        if len(table.rows) > ROWS_IN_TERMINAL:
            say(f"and {len(table.rows) - ROWS_IN_TERMINAL:,} more, which the page shows", console, "dim")
    print_list("Notes", report.notes, console)
    say(f"\n{report.headline}", console, TONES[report.tone])
    say(report.reason, console)


def render(report: FieldReport, thumbnails: Mapping[str, str], to_label: Path | None) -> str:
    return pages.fill(
        "field.html",
        report=report,
        thumbnails=thumbnails,
        tables=tables(report),
        origin=origin(report),
        to_label=to_label and to_label.name,
        way=way,
        words=words,
    )


def list_to_label(report: FieldReport, file: Path) -> str:
    """A manifest to be saved as `file`. Its paths are relative where it lies above the photographs."""
    rows, home = [["path", "label", SUGGESTED]], file.absolute().parent
    for answer in report.to_label:
        path = Path(report.folder, answer.path)
        # "./" keeps a name such as "=1.jpg" from being run as a formula, and it is still the same path.
        written = f"./{path.relative_to(home).as_posix()}" if path.is_relative_to(home) else str(path)
        rows.append([written, "", answer.predicted])
    return "".join(f"{csv_line(row)}\r\n" for row in rows)


def _name(part: Part) -> str:
    return part.name if part.column == "class" else f"{part.column} {part.name}"


def _parts(title: str, noun: str, parts: Sequence[Part]) -> Table:
    rows = [
        {
            noun: _name(part),
            "photographs": f"{part.n_images:,}",
            "test": words.percent(part.test_top1),
            "field": words.percent(part.top1.value),
            "change, points": words.change(part.change),
            "finding": "clearly worse" * part.clearly_worse,
        }
        for part in parts
    ]
    return Table.of(title, rows)
