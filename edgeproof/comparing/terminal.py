"""What `compare` and `diff` print."""

from collections.abc import Iterator

from rich.console import Console

from edgeproof.comparing.diff import RunDiff
from edgeproof.comparing.differences import AREAS
from edgeproof.comparing.duel import Duel
from edgeproof.report import words
from edgeproof.report.tables import Table, mean_and_sd
from edgeproof.report.terminal import print_list, print_table, say
from edgeproof.verdict.schema import Figure


def show_duel(duel: Duel, console: Console) -> None:
    rows = [
        [letter, side.name, str(side.n_seeds), mean_and_sd(side.top1), words.interval(side.top1)]
        for letter, side in (("A", duel.a), ("B", duel.b))
    ]
    title = f"On the same {words.count(duel.n_images, 'test image')}"
    print_table(Table(title, ["", "result", "seeds", "top-1 ± SD", "95% interval"], rows), console)
    if duel.differences is not None:
        lines = [f"{one.area}, {one}" for one in duel.differences]
        print_list("Differences of protocol, from A to B", lines or ["none"], console)
    print_list("Notes", duel.notes, console)
    gap = words.change(Figure(value=duel.difference, low=duel.low, high=duel.high))
    p_value = "p < 0.0001" if duel.p_value < 1e-4 else f"p = {duel.p_value:.2g}"
    say(f"\nA minus B, in points, with its 95% interval: {gap}, {p_value}", console)
    say(duel.conclusion, console, "bold")


def show_diff(diff: RunDiff, console: Console) -> None:
    first, second = (f"run {run_id}" for run_id in diff.runs)
    say(f"From {first} to {second}", console, "bold underline")
    for area in AREAS:
        lines = [str(one) for one in diff.differences if one.area == area]
        print_list(area.capitalize(), lines or ["no difference"], console)
    for run, names in ((first, diff.only_in_first), (second, diff.only_in_second)):
        print_list(f"Only in {run}", [words.listed(names, 12)] * bool(names), console)
    for table in _score_tables(diff):
        print_table(table, console)
    flips = [
        f"{one.candidates[0]} led {one.candidates[1]} by {words.points(one.leads[0])}, "
        f"and now trails by {words.points(one.leads[1])}: {_noise(one.beyond_noise)}."
        for one in diff.flips
    ]
    print_list("Ranking", flips, console)
    say(f"\n{diff.conclusion}", console, "bold")


def _score_tables(diff: RunDiff) -> Iterator[Table]:
    """The figures of one row always come from the same images."""
    runs = [f"run {run_id}" for run_id in diff.runs]
    rows = [
        [
            one.candidate,
            *(words.percent(score or 0) for score in (one.before_shared, one.after_shared)),
            words.change(one.change),
            _noise(one.beyond_noise),
        ]
        for one in diff.changes
        if one.change
    ]
    if rows:
        title = f"Top-1 on the {words.count(diff.n_shared, 'test image')} that both runs have"
        yield Table(title, ["candidate", *runs, "change, points", ""], rows)
    rows = [
        [one.candidate, run, f"{n_images:,}", words.percent(score)]
        for one in diff.changes
        for run, n_images, score in zip(runs, diff.n_images, (one.before, one.after), strict=True)
        if n_images != diff.n_shared
    ]
    if rows:
        title = "Top-1 on all of a run's own test images, which the other run cannot be compared with"
        yield Table(title, ["candidate", "in", "images", "top-1"], rows)


def _noise(beyond: bool) -> str:
    return "beyond noise" if beyond else "within noise"
