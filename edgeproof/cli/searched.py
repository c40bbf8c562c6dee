"""After a search, `run` and `find` write the plain study that reproduces its winner."""

from pathlib import Path

from edgeproof.db.connect import connect
from edgeproof.errors import InputError
from edgeproof.queries.winner import load_winner
from edgeproof.report.console import err
from edgeproof.system.writing import write_file


def write_winner(run_id: int, study: Path) -> None:
    """Beside the search's own file."""
    if (winner := load_winner(connect(), run_id)) is None:
        return
    path = study.with_name(f"{study.stem}-winner.yaml")
    try:
        write_file(path, winner.study)
    except InputError as error:
        err.print(f"The winner's study was not written. {error}", soft_wrap=True)
    else:
        err.print(f"Wrote {path}, a plain study that reproduces {winner.label}.", soft_wrap=True)
