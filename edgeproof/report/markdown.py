"""The verdict in Markdown, for the Prefect UI."""

import re
from collections.abc import Iterable

from edgeproof.report import search, tables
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
        if steps := tables.next_steps(verdict, target):
            blocks += ["### What to try next", _list(steps)]
        blocks.append(f"Target {_escape(target.name)}: {_escape(tables.subtitle(target))}")
        blocks += map(_table, tables.for_target(verdict, target))
    if verdict.search:
        blocks += ["## The search", _escape(verdict.search.account)]
        blocks.append(_table(search.table(verdict, verdict.search)))
    if verdict.failures:
        blocks += ["## Failures", _list(tables.failures(verdict))]
    if verdict.notes:
        blocks += ["## Notes", _list(map(tables.note, verdict.notes))]
    if ranking := verdict.ranking:
        blocks += [
            "## Ranking",
            _escape(ranking.summary),
            _table(tables.ranks(ranking)),
            _table(tables.wins(ranking)),
        ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(table: tables.Table) -> str:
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
