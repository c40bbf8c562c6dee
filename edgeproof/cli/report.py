"""edgeproof report"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from edgeproof.cli.output import JsonFlag, err, out, print_json
from edgeproof.errors import InputError


def report(
    run: str | None = None,
    /,
    *,
    html: Path | None = None,
    images: Annotated[bool, Parameter(negative="--no-images", show_default=False)] = True,
    json: JsonFlag = False,
) -> int:
    """Print a run's verdict: what to ship, and how sure that is.

    Args:
        run: A run's id, or a study's name for its latest run. Left out, the latest run of all.
        html: Also write the report to this file, as one self-contained page.
        images: --no-images leaves the thumbnails of your images out of the page.
    """
    from edgeproof.db import runs
    from edgeproof.db.connect import connect
    from edgeproof.queries.verdicts import load_thumbnails, require_verdict
    from edgeproof.report.terminal import show

    db = connect()
    verdict = require_verdict(db, runs.find(db, run).run_id)
    if html:
        from edgeproof.report.html import render

        page = render(verdict, load_thumbnails(db, verdict.run_id) if images else {})
        try:
            html.parent.mkdir(parents=True, exist_ok=True)
            html.write_text(page, encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write {html}: {error.strerror}. Give --html another file.") from None
    if json:
        print_json(verdict.model_dump(mode="json"))
    else:
        show(verdict, out)
    if html:
        err.print(f"\nWrote {html}")
    return 0
