"""edgeproof explain"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from edgeproof.cli.output import JsonFlag, print_json
from edgeproof.errors import InputError
from edgeproof.report.console import err, out
from edgeproof.system import settings
from edgeproof.system.writing import check_file, write_file, write_page

if TYPE_CHECKING:
    from edgeproof.db.connect import Database
    from edgeproof.explain.schema import Explanation


def explain(
    run: str,
    photographs: Path | None = None,
    /,
    *,
    html: Path | None = None,
    images: int | None = None,
    masks: Path | None = None,
    target: str | None = None,
    candidate: str | None = None,
    json: JsonFlag = False,
) -> int:
    """Show what the shipped file looks at, test those heat maps, and find what breaks it.

    Args:
        run: A study's name for its file in production, a run's id, or a bundle's folder.
        photographs: A folder, a CSV manifest or a video, as for `score`. Left out, the validation images.
        html: Where to write the page. Left out, it goes into the home.
        images: How many images to use. Left out, up to 300, and fewer where a large input makes them slow.
        masks: The folder of the defects' masks, in place of the study's `dataset.masks`.
        target: The target whose file to explain. Left out, the first.
        candidate: Another candidate of the run, as model/config/target/precision.
    """
    from edgeproof.cli.outcome import conclude
    from edgeproof.db.connect import connect
    from edgeproof.flows import api
    from edgeproof.production.explain_run import explain_protocol, file_to_explain
    from edgeproof.queries.explanations import load_explanation

    if html:
        check_file(html, "--html")
    db = connect()
    protocol = explain_protocol(db, *file_to_explain(db, run, target, candidate), photographs, images, masks)
    run_id = api.run_protocol(protocol).run_id
    if (found := load_explanation(db, run_id)) is None:
        return conclude(run_id, json)
    show_explanation(db, found, html, None, json=json)
    return 0


def show_explanation(
    db: "Database",
    found: "Explanation",
    html: Path | None,
    next_study: Path | None,
    *,
    json: bool,
    images: bool = True,
) -> None:
    """Print it, and write its page."""
    from edgeproof.queries.stored import load_thumbnails
    from edgeproof.report import explanation

    if next_study:
        if found.next_study is None:
            why = explanation.remedy(found) or "It found no weakness."
            raise InputError(f"Run {found.run_id} has no study to write. {why}")
        write_file(next_study, found.next_study, "--next-study")
        err.print(f"Wrote {next_study}. To try it: edgeproof run {shlex.quote(str(next_study))}")
        if not (html or json):
            return
    named, html = html, html or settings.home() / "explanations" / f"run-{found.run_id}.html"
    write_page(explanation.render(found, load_thumbnails(db, found.run_id) if images else {}), named, html)
    if json:
        print_json(found.model_dump(mode="json") | {"page": html})
    else:
        explanation.show(found, out)
    err.print(f"\nThe page, with the heat maps: {html}")
