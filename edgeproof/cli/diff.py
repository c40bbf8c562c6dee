"""edgeproof diff"""

from pathlib import Path

from edgeproof.cli.output import JsonFlag, print_json
from edgeproof.report.console import err, out
from edgeproof.system.writing import write_file


def diff(first: str, second: str, /, *, write_study: Path | None = None, json: JsonFlag = False) -> None:
    """Why do two runs disagree, and is it by more than noise?

    Args:
        first: A run's id, or a study's name for its latest run.
        second: The same.
        write_study: Write, to this file, the study that varies the differing settings one at a time.
    """
    from edgeproof.comparing.ablation import one_at_a_time
    from edgeproof.comparing.diff import diff_runs
    from edgeproof.comparing.terminal import show_diff
    from edgeproof.db import runs
    from edgeproof.db.connect import connect
    from edgeproof.queries.evidence import load_stored_run

    db = connect()
    a, b = (load_stored_run(db, runs.find(db, name).run_id) for name in (first, second))
    result = diff_runs(a, b)
    if write_study:
        write_file(write_study, one_at_a_time(a.evidence.as_grid(), b.evidence.as_grid()), "--write-study")
    if json:
        print_json(result.model_dump(mode="json"))
    else:
        show_diff(result, out)
    if write_study:
        err.print(f"Wrote {write_study}. Its run's ranking names the setting that matters.")
