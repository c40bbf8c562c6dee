"""The verdict in Markdown, for the Prefect UI."""

import re
from collections.abc import Iterable

from edgeproof.report import advice, candidates, notes, ranking, reasons, search
from edgeproof.report.tables import Table
from edgeproof.verdict.schema import Verdict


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
        if steps := advice.lines(verdict, target):
            blocks += ["### What to try next", _list(steps)]
        blocks.append(f"Target {_escape(target.name)}: {_escape(reasons.subtitle(target))}")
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
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(table: Table) -> str:
    rows = [
        map(_escape, table.header),
        ["---"] * len(table.header),
        *(map(_escape, row) for row in table.rows),
    ]
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"### {_escape(table.title)}\n\n{body}\n\n{_escape(table.caption)}".rstrip()


def _list(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_escape(line)}" for line in lines)


def _escape(text: str) -> str:
    """As character references, which no dialect reads as markup, in a table or out of one."""
    return re.sub(
        r"[\\`*_\[\]<>&|#~!$@]|:(?=//)", lambda found: f"&#{ord(found[0])};", " ".join(text.split())
    )
