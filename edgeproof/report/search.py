"""A search as a table, the same in the Prefect UI and on the page."""

from edgeproof.report import requirements, words
from edgeproof.report.tables import Table
from edgeproof.verdict.schema import SearchRecord, Tried, Verdict


def table(verdict: Verdict, search: SearchRecord) -> Table:
    def outcome(tried: Tried) -> str:
        is_chosen = tried.name == verdict.targets[0].decision.candidate
        return tried.reason or ("A finalist, and recommended." if is_chosen else "A finalist.")

    rows = [
        {
            "no.": str(number),
            "candidate": f"{tried.model}/{tried.config} {tried.precision.upper()}",
            "validation top-1": words.percent(tried.val_top1),
            "p99 ms": "" if tried.p99_ms is None else words.number(tried.p99_ms),
            "what became of it": outcome(tried),
        }
        for number, tried in enumerate(search.tried, 1)
    ]
    counted = "includes" if requirements.counts_preprocessing(verdict) else "excludes"
    caption = (
        "Only finalists were scored on the test split. A p99 is an estimate from a brief timing, unless the "
        f"file was timed in full, as every finalist was. It {counted} preprocessing."
    )
    return Table.of("Everything that the search tried", rows, caption)
