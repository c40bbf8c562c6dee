"""A search as a table, the same in the Prefect UI and on the page."""

from edgeproof.report import requirements, words
from edgeproof.report.tables import Table
from edgeproof.verdict.schema import Verdict
from edgeproof.verdict.search import SearchRecord, Tried


def table(verdict: Verdict, search: SearchRecord) -> Table:
    rows = [
        [
            str(number),
            label(one),
            "" if one.val_top1 is None else words.percent(one.val_top1),
            "" if one.p99_ms is None else words.number(one.p99_ms),
            one.reason or _finalist(verdict, one),
        ]
        for number, one in enumerate(search.tried, 1)
    ]
    counted = "includes" if requirements.counts_preprocessing(verdict) else "excludes"
    caption = (
        "Only finalists were scored on the test split. A p99 is an estimate from a brief timing, unless the "
        f"file was timed in full, as every finalist was. It {counted} preprocessing."
    )
    header = ["no.", "candidate", "validation top-1", "p99 ms", "what became of it"]
    return Table("Everything that the search tried", header, rows, caption).trimmed()


def label(one: Tried) -> str:
    return f"{one.model}/{one.config} {one.precision.upper()}"


def _finalist(verdict: Verdict, one: Tried) -> str:
    return (
        "A finalist, and recommended." if one.name == verdict.targets[0].decision.candidate else "A finalist."
    )
