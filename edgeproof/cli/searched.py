"""After a search, `run` and `find` write the plain study that reproduces its winner."""

from pathlib import Path

from edgeproof.db import runs
from edgeproof.db.connect import connect
from edgeproof.queries.verdicts import load_verdict
from edgeproof.report.console import err
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.winner import is_winner_study, winner_study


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
        if path.exists() and not is_winner_study(path.read_bytes()):
            raise FileExistsError(0, "it is a file of yours")
        path.write_text(winner_study(protocol, best.model, best.config, best.precision), "utf-8")
    except OSError as error:
        err.print(f"{path} was not written: {error.strerror}.", soft_wrap=True)
    else:
        err.print(f"Wrote {path}, a plain study that reproduces {best.label}.", soft_wrap=True)
