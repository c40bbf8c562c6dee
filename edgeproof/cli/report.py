"""edgeproof report"""

import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from edgeproof.cli.output import JsonFlag, print_json
from edgeproof.errors import InputError
from edgeproof.report.console import err, out
from edgeproof.system.writing import write_file


def report(
    run: str | None = None,
    /,
    *,
    full: bool = False,
    html: Path | None = None,
    images: Annotated[bool, Parameter(negative="--no-images", show_default=False)] = True,
    next_study: Path | None = None,
    json: JsonFlag = False,
) -> None:
    """Print a run's verdict: what to ship, and how sure that is.

    Args:
        run: A run's id, or a study's name for its latest run. Left out, the latest run of all.
        full: Also print every table and note.
        html: Also write the report to this file, as one self-contained page.
        images: --no-images leaves the thumbnails of your images out of the page.
        next_study: Write, to this file, the study that tries what the verdict suggests.
    """
    from edgeproof.cli.explain import show_explanation
    from edgeproof.cli.score import show_field_report
    from edgeproof.db import runs
    from edgeproof.db.connect import connect
    from edgeproof.production.field_run import load_field_report
    from edgeproof.queries.explanations import load_explanation
    from edgeproof.queries.stored import load_thumbnails
    from edgeproof.queries.verdicts import require_verdict
    from edgeproof.report.terminal import show

    db = connect()
    run_id = runs.find(db, run).run_id
    if field_report := load_field_report(db, run_id):
        if next_study:
            raise InputError(
                f"Run {run_id} scored photographs, and suggests no study. Leave out --next-study."
            )
        show_field_report(db, field_report, html, None, json=json, images=images)
        return
    if explanation := load_explanation(db, run_id):
        show_explanation(db, explanation, html, next_study, json=json, images=images)
        return
    verdict = require_verdict(db, run_id)
    if next_study:
        if verdict.next_study is None:
            raise InputError(
                f"The verdict of run {run_id} suggests no change to its study, so there is nothing to "
                f"write. `edgeproof report {run_id}` shows what it says."
            )
        write_file(next_study, verdict.next_study, "--next-study")
    if html:
        from edgeproof.report.html import render

        write_file(html, render(verdict, load_thumbnails(db, verdict.run_id) if images else {}), "--html")
    if json:
        print_json(verdict.model_dump(mode="json"))
    else:
        show(verdict, out, full)
    if html:
        err.print(f"\nWrote {html}")
    if next_study:
        err.print(f"\nWrote {next_study}. To try it: edgeproof run {shlex.quote(str(next_study))}")
