"""The verdict in a terminal: the answer, its figures and the next command. They come last."""

import re
import textwrap
from collections.abc import Iterable
from dataclasses import replace

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from edgeproof.report import (
    candidates,
    next_steps,
    notes,
    ranking,
    recommendation,
    requirements,
    weights,
    words,
)
from edgeproof.report.tables import Table
from edgeproof.verdict.schema import TargetVerdict, Verdict

ANSWER_STYLES = {
    "ship": "bold green",
    "none_qualifies": "bold red",
    "cannot_tell": "bold yellow",
    "keep_production": "bold cyan",
}
CELL_STYLES = {
    **dict.fromkeys(("recommended", "qualifies", "met"), "green"),
    **dict.fromkeys(("misses", "missed", "at chance", "collapsed"), "red"),
    "not established": "yellow",
}
MOST_STEPS = 2


def show(verdict: Verdict, console: Console, full: bool = False) -> None:
    """`full` puts every table and note before the decision."""
    say(f"\n{verdict.study}, run {verdict.run_id}", console, "bold")
    if full:
        _details(verdict, console)
    print_list("Failures", notes.failures(verdict), console)
    first, *others = verdict.targets
    for target in others:
        say(f"{target.decision.headline} {target.decision.reason * full}".strip(), console)
    _decision(verdict, first, console, full)


def _details(verdict: Verdict, console: Console) -> None:
    for target in verdict.targets:
        if target.candidates:
            say(f"\nTarget {target.name}: {recommendation.subtitle(target)}", console, "bold underline")
        for table in candidates.all_tables(verdict, target):
            print_table(table, console)
        print_list(f"Other candidates on {target.name}", target.decision.also, console)
    if verdict.ranking:
        print_table(ranking.ranks(verdict.ranking), console)
        if len(verdict.ranking.configs) > 1:
            print_table(ranking.wins(verdict.ranking), console)
        say(verdict.ranking.summary, console)
    if verdict.search:
        say(f"\n{verdict.search.account}", console)
    used = [f"{model.model}: {model.weights}. {weights.origin(model)}".strip() for model in verdict.weights]
    print_list("Weights", used, console)
    print_list("Notes", map(notes.line, verdict.notes), console)


def print_table(table: Table, console: Console) -> None:
    """A narrow terminal loses the least needed columns before any cell folds; a pipe gets them all."""
    say(f"\n{table.title}" if table.title else "", console, "bold")
    if console.is_terminal:
        table = table.narrowed(lambda shown: _width(shown) <= console.width)
    grid = Grid(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="dim"
    )
    for heading in table.header:
        grid.add_column(_plain(heading), overflow="fold")
    for row in table.rows:
        grid.add_row(*(_plain(cell, CELL_STYLES.get(cell, "")) for cell in row))
    if console.is_terminal:
        console.print(grid, soft_wrap=False)
    else:
        width = _width(table) + len(table.header)
        Console(file=console.file, width=width, force_terminal=False, force_jupyter=False).print(grid)
    if table.caption:
        say(table.caption, console, "dim")


def print_list(title: str, lines: Iterable[str], console: Console) -> None:
    for number, line in enumerate(lines):
        if title and not number:
            say(f"\n{title}", console, "bold")
        say(f"- {line}", console, indent="  ")


def say(text: str, console: Console, style: str = "", indent: str = "") -> None:
    """Wrapped in a terminal, and on one line in a pipe, where it may be searched for."""
    lines = _plain(text).plain.split("\n")
    if console.is_terminal:
        wrap = textwrap.TextWrapper(min(console.width, 110), subsequent_indent=indent, break_on_hyphens=False)
        lines = [wrap.fill(line) for line in lines]
    console.print(Text("\n".join(lines), style), soft_wrap=True)


def _decision(verdict: Verdict, target: TargetVerdict, console: Console, full: bool) -> None:
    decision, subject, run = target.decision, target.subject, verdict.run_id
    say(f"\n{decision.headline}", console, ANSWER_STYLES[recommendation.tone(decision)])
    if text := decision.reason if full else decision.brief:
        say(text, console)
    if verdict.search and verdict.search.ruled_everything_out and not full:
        say(verdict.search.account, console)
    if subject and subject.checks and not full:
        print_table(replace(requirements.table([subject]), title=""), console)
        if subject.n_folds > 1:
            say(verdict.what_was_judged, console, "dim")
    warnings = [alarm.text for alarm in decision.alarms]
    if target.leaks_change_it and target.decision_with_leaks:
        warnings.append(f"With the leaked test images it would be: {target.decision_with_leaks.headline}")
    if verdict.test and verdict.test.n_relabelled and not full:
        warnings.append(notes.relabelled(verdict.test))
    if target.incomplete:
        warnings.append(f"This verdict is incomplete. {' '.join(target.incomplete)}")
    for warning in warnings:
        say(f"Warning: {warning}", console, "yellow")
    print_list("What it looks at, and what breaks it", target.explained, console)
    print_list("What to try next", next_steps.lines(verdict, target, None if full else MOST_STEPS), console)
    say(f"\nNext: edgeproof export {run} --to bundle" if target.recommended else "", console, "bold")
    if not full:
        counts = [words.count(len(target.candidates), "candidate"), words.count(len(verdict.notes), "note")]
        say(
            f"The rest, with {words.listed(counts)}: edgeproof report {run} --html report.html, or --full",
            console,
            "dim",
        )


def _width(table: Table) -> int:
    columns = zip(table.header, *table.rows, strict=True)
    return sum(max(Text(cell).cell_len for cell in column) + 2 for column in columns)


def _plain(text: str, style: str = "") -> Text:
    """Never markup, and never a control sequence: class names are the user's text."""
    return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text), style=style)
