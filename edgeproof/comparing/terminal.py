"""What `compare` and `diff` print."""

from collections.abc import Iterator

from rich.console import Console

from edgeproof.comparing.diff import RunDiff
from edgeproof.comparing.differences import AREAS
from edgeproof.comparing.paired import PairedComparison
from edgeproof.report import words
from edgeproof.report.tables import Table
from edgeproof.report.terminal import print_list, print_table, say
from edgeproof.verdict.schema import Figure


def show_comparison(result: PairedComparison, console: Console) -> None:
    rows = [
        [letter, side.name, str(side.n_seeds), words.mean_and_sd(side.top1), words.interval(side.top1)]
        for letter, side in (("A", result.a), ("B", result.b))
    ]
    title = f"On the same {words.count(result.n_images, 'test image')}"
    print_table(Table(title, ["", "result", "seeds", "top-1 ± SD", "95% interval"], rows), console)
    if result.differences is not None:
        lines = [f"{found.area}, {found}" for found in result.differences]
        print_list("Differences of protocol, from A to B", lines or ["none"], console)
    print_list("Notes", result.notes, console)
    gap = words.change(Figure(value=result.difference, low=result.low, high=result.high))
    p_value = "p < 0.0001" if result.p_value < 1e-4 else f"p = {result.p_value:.2g}"
    say(f"\nA minus B, in points, with its 95% interval: {gap}, {p_value}", console)
    say(result.conclusion, console, "bold")


def show_diff(diff: RunDiff, console: Console) -> None:
    first, second = (f"run {run_id}" for run_id in diff.runs)
    say(f"From {first} to {second}", console, "bold underline")
    for area in AREAS:
        lines = [str(found) for found in diff.differences if found.area == area]
        print_list(area.capitalize(), lines or ["no difference"], console)
    for run, names in ((first, diff.only_in_first), (second, diff.only_in_second)):
        print_list(f"Only in {run}", [words.listed(names, 12)] * bool(names), console)
    for table in _score_tables(diff):
        print_table(table, console)
    flips = [
        f"{flip.candidates[0]} led {flip.candidates[1]} by {words.points(flip.leads[0])}, "
        f"and now trails by {words.points(flip.leads[1])}: {_noise(flip.beyond_noise)}."
        for flip in diff.flips
    ]
    print_list("Ranking", flips, console)
    say(f"\n{diff.conclusion}", console, "bold")


def _score_tables(diff: RunDiff) -> Iterator[Table]:
    """The figures of one row always come from the same images."""
    runs = [f"run {run_id}" for run_id in diff.runs]
    rows = [
        [
            row.candidate,
            *(words.percent(score or 0) for score in (row.before_shared, row.after_shared)),
            words.change(row.change),
            _noise(row.beyond_noise),
        ]
        for row in diff.changes
        if row.change
    ]
    if rows:
        title = f"Top-1 on the {words.count(diff.n_shared, 'test image')} that both runs have"
        yield Table(title, ["candidate", *runs, "change, points", ""], rows)
    rows = [
        [row.candidate, run, f"{n_images:,}", words.percent(score)]
        for row in diff.changes
        for run, n_images, score in zip(runs, diff.n_images, (row.before, row.after), strict=True)
        if n_images != diff.n_shared
    ]
    if rows:
        title = "Top-1 on all of a run's own test images, which the other run cannot be compared with"
        yield Table(title, ["candidate", "in", "images", "top-1"], rows)


def _noise(beyond: bool) -> str:
    return "beyond noise" if beyond else "within noise"
