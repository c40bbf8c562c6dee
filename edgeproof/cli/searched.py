"""After a search, `run` and `find` write the plain study that reproduces its winner."""

from pathlib import Path

from edgeproof.db import runs
from edgeproof.db.connect import connect
from edgeproof.errors import InputError
from edgeproof.queries.verdicts import load_verdict
from edgeproof.report.console import err
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.writer import winner_study
from edgeproof.system.writing import write_file


def write_winner(run_id: int, study: Path) -> None:
    """Beside the search's own file. Where nothing qualifies, it is the most accurate finalist's."""
    db = connect()
    protocol = ResolvedStudy.model_validate(runs.read(db, run_id).protocol)
    verdict = load_verdict(db, run_id) if protocol.search else None
    if verdict is None or not verdict.targets[0].candidates:
        return
    best = verdict.targets[0].recommended or verdict.targets[0].candidates[0]
    path = study.with_name(f"{study.stem}-winner.yaml")
    try:
        write_file(path, winner_study(protocol, best.model, best.config, best.precision))
    except InputError as error:
        err.print(f"The winner's study was not written. {error}", soft_wrap=True)
    else:
        err.print(f"Wrote {path}, a plain study that reproduces {best.label}.", soft_wrap=True)
