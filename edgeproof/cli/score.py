"""edgeproof score"""

from pathlib import Path
from typing import TYPE_CHECKING

from edgeproof.cli.output import JsonFlag, print_json
from edgeproof.errors import InputError
from edgeproof.report.console import err, out
from edgeproof.system import settings
from edgeproof.system.writing import check_file, write_file, write_page

if TYPE_CHECKING:
    from edgeproof.db.connect import Database
    from edgeproof.production.field_schema import FieldReport


def score(
    source: str,
    photographs: Path,
    /,
    *,
    html: Path | None = None,
    to_label: Path | None = None,
    target: str | None = None,
    candidate: str | None = None,
    every: int | None = None,
    cron: str | None = None,
    timezone: str = "UTC",
    json: JsonFlag = False,
) -> int:
    """Run the shipped file on field photographs: how accurate is it there, and have they drifted?

    Args:
        source: A study's name for its file in production, a run's id, or a bundle's folder.
        photographs: A folder, in which subfolders that are named as classes give labels. Or a CSV manifest,
            or a video.
        html: Where to write the page. Left out, it goes into the home.
        to_label: Where to write the list of photographs most worth labelling. Left out, beside the page.
        target: The target whose file to run. Left out, the first.
        candidate: Another candidate of the run, as model/config/target/precision.
        every: Score every Nth frame of a video. Left out, up to 1,000 frames of each, spread evenly.
        cron: Score on this schedule, such as "0 6 * * *", and not now.
        timezone: The schedule's time zone, such as Europe/Warsaw.
    """
    from edgeproof.db.connect import connect
    from edgeproof.production.field_run import field_protocol, load_field_report
    from edgeproof.production.files import find_file

    if cron is not None:
        if html or to_label or json:
            raise InputError(
                "--cron writes no files. Get a run's page with `edgeproof report RUN --html FILE`."
            )
        from edgeproof.flows.scoring import deploy_scoring

        page = deploy_scoring(source, photographs, target, candidate, cron, timezone, every)
        out.print(f'Scoring is deployed on the schedule "{cron}" ({timezone}): {page}')
        return 0
    if html:
        check_file(html, "--html")
    if to_label and to_label.exists():
        raise InputError(f"{to_label} exists, and may hold labels that someone filled in. Name a new file.")

    from edgeproof.cli.outcome import conclude
    from edgeproof.flows import api

    db = connect()
    protocol = field_protocol(*find_file(db, source, target, candidate), photographs, here=True, every=every)
    run_id = api.run_protocol(protocol).run_id
    if (report := load_field_report(db, run_id)) is None:
        return conclude(run_id, json)
    show_field_report(db, report, html, to_label, json=json)
    return 0


def show_field_report(
    db: "Database",
    report: "FieldReport",
    html: Path | None,
    to_label: Path | None,
    *,
    json: bool,
    images: bool = True,
) -> None:
    """Print it, and write its page and its list to label."""
    from edgeproof.production import field_page
    from edgeproof.queries.stored import load_thumbnails

    named, html = html, html or settings.home() / "scores" / f"run-{report.run_id}.html"
    if to_label and not report.to_label:
        err.print(f"{to_label} is not written, because every photograph has a label already.")
    to_label = (to_label or html.with_name(f"run-{report.run_id}-to-label.csv")) if report.to_label else None
    thumbnails = load_thumbnails(db, report.run_id) if images else {}
    page = field_page.render(report, thumbnails, to_label)
    try:
        write_page(page, named, html)
        if to_label and not to_label.exists():  # someone may have begun to fill it in
            write_file(to_label, field_page.list_to_label(report, to_label), "--to-label")
    except InputError as error:
        raise InputError(f"{error} The result is stored, as run {report.run_id}.") from None
    if json:
        print_json(report.model_dump(mode="json") | {"page": html, "manifest_to_label": to_label})
    else:
        field_page.show(report, out)
    err.print(f"\nThe page, with the pictures: {html}")
    if to_label:
        err.print(f"The {len(report.to_label)} photographs most worth labelling: {to_label}")
