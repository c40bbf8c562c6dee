"""`edgeproof demo`."""

from edgeproof.cli.output import JsonFlag
from edgeproof.report.console import err


def demo(*, json: JsonFlag = False) -> int:
    """Run a small, complete study on handwritten digits, and write its report. It downloads nothing."""
    from edgeproof.cli.run import run
    from edgeproof.db import runs
    from edgeproof.db.connect import connect
    from edgeproof.queries.stored import load_thumbnails
    from edgeproof.queries.verdicts import load_verdict
    from edgeproof.report.html import render
    from edgeproof.study.demo import write_demo
    from edgeproof.system import settings
    from edgeproof.system.writing import replace_file

    study = write_demo(settings.home() / "demo")
    err.print(f"Two small networks, three seeds, FP32 and INT8. The study is {study}")
    status, db = run(study, json=json), connect()
    if verdict := load_verdict(db, runs.find(db, "demo").run_id):
        page = study.with_name("report.html")
        replace_file(page, render(verdict, load_thumbnails(db, verdict.run_id)).encode())
        err.print(f"\nThe report: {page.as_uri()}")
    err.print("Next, on your own images: edgeproof find FOLDER --top1 0.9 --p99-ms 30")
    return status
