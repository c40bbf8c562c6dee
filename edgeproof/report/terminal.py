"""The verdict in a terminal. It ends with the decision, since the end is what stays on the screen."""

import re
import textwrap
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from edgeproof.report import tables
from edgeproof.verdict.schema import TargetVerdict, Verdict

ANSWER_STYLES = {
    "ship": "bold green",
    "none_qualifies": "bold red",
    "cannot_tell": "bold yellow",
    "keep_production": "bold cyan",
}
CELL_STYLES = {
    **dict.fromkeys(("recommended", "qualifies", "met"), "green"),
    **dict.fromkeys(("misses", "missed", "at chance"), "red"),
    "not established": "yellow",
}
LEAST_NEEDED_FIRST = (
    "MB",
    "images/s",
    "macro",
    "seeds",
    "seed",
    "answers changed",
    "top-5",
    "p50 ms",
    "with leaks",
)


def show(verdict: Verdict, console: Console) -> None:
    say(f"\n{verdict.study}, run {verdict.run_id}", console, "bold")
    for target in verdict.targets:
        if target.candidates:
            say(f"\nTarget {target.name}: {tables.subtitle(target)}", console, "bold underline")
        for table in tables.for_target(verdict, target, brief=True):
            print_table(table, console)
    if ranking := verdict.ranking:
        print_table(tables.ranks(ranking), console)
        if len(ranking.configs) > 1:
            print_table(tables.wins(ranking), console)
        say(ranking.summary, console)
    weights = [f"{one.model}: {one.weights}. {tables.origin(one)}".strip() for one in verdict.weights]
    print_list("Weights", weights, console)
    print_list("Notes", map(tables.note, verdict.notes), console)
    print_list("Failures", tables.failures(verdict), console)
    for target in [*verdict.targets[1:], verdict.targets[0]]:
        _decision(verdict, target, console)


def print_table(table: tables.Table, console: Console) -> None:
    """A narrow terminal loses the least needed columns before any cell folds; a pipe gets them all."""
    say(f"\n{table.title}", console, "bold")
    shown = list(range(len(table.header)))
    widths = [max(Text(row[i]).cell_len for row in [table.header, *table.rows]) + 2 for i in shown]
    for name in LEAST_NEEDED_FIRST if console.is_terminal else ():
        if sum(widths[i] for i in shown) > console.width:
            shown = [i for i in shown if table.header[i] != name]
    grid = Grid(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="dim"
    )
    for i in shown:
        grid.add_column(_plain(table.header[i]), overflow="fold")
    for row in table.rows:
        grid.add_row(*(_plain(row[i], CELL_STYLES.get(row[i], "")) for i in shown))
    if console.is_terminal:
        console.print(grid)
    else:
        Console(file=console.file, width=sum(widths) + len(widths)).print(grid)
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


def _decision(verdict: Verdict, target: TargetVerdict, console: Console) -> None:
    decision = target.decision
    print_list(f"Other candidates on {target.name}", decision.also, console)
    say(f"\n{decision.headline}", console, ANSWER_STYLES[tables.tone(decision)])
    say(decision.reason, console)
    for alarm in decision.alarms:
        say(f"Warning: {alarm.text}", console, "yellow")
    if target.incomplete:
        say(f"This verdict is incomplete. {' '.join(target.incomplete)}", console, "yellow")
    if verdict.search and verdict.search.target == target.name:
        say(f"\n{verdict.search.account}", console)
    print_list("What to try next", tables.next_steps(verdict, target), console)


def _plain(text: str, style: str = "") -> Text:
    """Never markup, and never a control sequence: class names are the user's text."""
    return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text), style=style)
