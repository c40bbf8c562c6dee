"""The verdict in Markdown, for the Prefect UI."""

import re
from collections.abc import Iterable

from edgeproof.report import candidates, next_steps, notes, ranking, recommendation, search
from edgeproof.report.tables import Table
from edgeproof.verdict.schema import Verdict

MOST_COLUMNS = 5
"""Prefect's page leaves about 600 px beside its side panel, and a wider table runs under that panel."""


def render(verdict: Verdict) -> str:
    blocks = [f"# {_escape(verdict.study)}, run {verdict.run_id}"]
    for target in verdict.targets:
        decision = target.decision
        blocks += [f"## {_escape(decision.headline)}", _escape(decision.reason)]
        blocks += [f"**Warning.** {_escape(alarm.text)}" for alarm in decision.alarms]
        blocks.append(_list(decision.also))
        if target.incomplete:
            blocks += ["**This verdict is incomplete.**", _list(target.incomplete)]
        if target.explained:
            blocks += ["### What it looks at, and what breaks it", _list(target.explained)]
        if steps := next_steps.lines(verdict, target):
            blocks += ["### What to try next", _list(steps)]
        blocks.append(f"Target {_escape(target.name)}: {_escape(recommendation.subtitle(target))}")
        blocks += map(_table, candidates.all_tables(verdict, target))
    if verdict.search:
        blocks += ["## The search", _escape(verdict.search.account)]
        blocks.append(_table(search.table(verdict, verdict.search)))
    if verdict.failures:
        blocks += ["## Failures", _list(notes.failures(verdict))]
    if verdict.notes:
        blocks += ["## Notes", _list(map(notes.line, verdict.notes))]
    if verdict.ranking:
        blocks += ["## Ranking", _escape(verdict.ranking.summary)]
        blocks += [_table(ranking.ranks(verdict.ranking)), _table(ranking.wins(verdict.ranking))]
    blocks.append(
        f"Every figure, with charts and pictures: `edgeproof report {verdict.run_id} --html report.html`"
    )
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(table: Table) -> str:
    table = table.narrowed(lambda shown: len(shown.header) <= MOST_COLUMNS)
    rows = [table.header, ["---"] * len(table.header), *table.rows]
    blocks = [f"### {_escape(table.title)}"]
    for first in range(1, len(table.header), MOST_COLUMNS - 1):  # what is still too wide goes on below
        cut = ([row[0], *row[first : first + MOST_COLUMNS - 1]] for row in rows)
        blocks.append("\n".join(f"| {' | '.join(map(_escape, row))} |" for row in cut))
    return "\n\n".join([*blocks, _escape(table.caption)]).rstrip()


def _list(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_escape(line)}" for line in lines)


def _escape(text: str) -> str:
    """As character references, which no dialect reads as markup. A key between backticks stays code."""
    return re.sub(
        r"(`[\w .:-]+`)|[\\`*_\[\]<>&|#~!$@]|:(?=//)",
        lambda found: found[1] or f"&#{ord(found[0])};",
        " ".join(text.split()),
    )
