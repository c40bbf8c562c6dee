"""The table of every candidate, and the tables that follow it in the terminal and the Prefect UI."""

from edgeproof.report import errors, inspection, not_sure, production, requirements, words
from edgeproof.report.tables import Table
from edgeproof.verdict.schema import Candidate, TargetVerdict, Verdict


def all_tables(verdict: Verdict, target: TargetVerdict) -> list[Table]:
    """Those that have something to show."""
    tables = [
        table(verdict, target),
        requirements.table(target.candidates),
        inspection.classes_table(target.subject),
        production.table(target),
        not_sure.table(target),
        errors.steps(target),
        errors.confusions(target),
        errors.slices(target),
    ]
    return [found for found in tables if found.rows]


def table(verdict: Verdict, target: TargetVerdict) -> Table:
    leaky, of_files = bool(verdict.test and verdict.test.n_leaked), verdict.judge == "file"
    top1_heading, rows = "top-1" if of_files else "top-1 ± SD", []
    for candidate in target.candidates:
        judged, timing, rates = candidate.judged, candidate.judged.timing, candidate.inspection
        several = of_files and len(candidate.seeds) > 1
        cells = {
            "candidate": candidate.label,
            "missed": words.percent(rates.missed.value) if rates else "",
            "false rejects": words.percent(rates.false_rejects.value) if rates else "",
            "seed": str(candidate.seed_to_ship) * several,
            "seeds": str(len(candidate.seeds)) * (not of_files),
            top1_heading: f"{words.mean_and_sd(judged.top1)} {candidate.scope}".strip(),
            "95% bounds": words.interval(judged.top1) * (not rates),
            "all seeds ± SD": words.mean_and_sd(candidate.top1) * several,
            "with leaks": words.percent(judged.top1_with_leaks.value) * leaky,
            "top-5": words.percent(judged.top5.value) if judged.top5 and not rates else "",
            "macro": words.percent(judged.macro_top1.value),
            "p50 ms": words.number(timing.p50_ms) if timing else "",
            "p99 ms": words.number(timing.p99_ms) if timing else "",
            "prep. ms": words.number(timing.preprocess_ms) if timing and timing.preprocess_ms else "",
            "images/s": words.number(timing.images_per_s.value) if timing else "",
            "MB": words.number(judged.size_mb) if judged.size_mb else "",
            "verdict": standing(target, candidate),
        }
        rows.append(cells)
    caption = [verdict.what_was_judged]
    if any(row["p99 ms"] for row in rows):
        added = ", which a requirement adds to p99" * requirements.counts_preprocessing(verdict)
        caption.append(f"Times exclude preprocessing (prep.){added}.")
    return Table.of("Results", rows, " ".join(caption))


def standing(target: TargetVerdict, candidate: Candidate) -> str:
    if candidate.name == target.decision.candidate:
        return "recommended"
    if candidate.status == "missed" and (candidate.at_chance or candidate.collapsed):
        return "at chance" if candidate.at_chance else "collapsed"  # even where it misses no requirement
    return {"met": "qualifies", "missed": "misses", "not_established": "not established"}[candidate.status]
