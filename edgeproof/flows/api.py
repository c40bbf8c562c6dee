"""Running or resuming a study from this process."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from edgeproof.db import runs, stages
from edgeproof.db.connect import Database, connect
from edgeproof.errors import EdgeproofError, InputError
from edgeproof.flows import server
from edgeproof.flows.server_process import temporary_server
from edgeproof.planning.rounds import record
from edgeproof.production.field_run import field_protocol
from edgeproof.production.files import find_file
from edgeproof.report.console import PlainConsole
from edgeproof.scheduler.advance import Step
from edgeproof.scheduler.display import Display
from edgeproof.scheduler.freeze import check_dataset, freeze, git_commit
from edgeproof.scheduler.machine import Machine
from edgeproof.study.load import load_study, validate_study
from edgeproof.study.resolved import ResolvedStudy


@dataclass(frozen=True)
class Run:
    run_id: int
    state: str  # "done", "failed" or "cancelled"


def run(
    study: str | os.PathLike[str] | Mapping[str, Any], *, remeasure: bool = False, progress: bool = True
) -> Run:
    """Run what is missing of a study: the path of its file, or a mapping with the same keys.

    A mistake in the study raises InputError before any work starts. A failed stage does not raise: the other
    branches finish, and the state is "failed". Progress goes to standard error.
    """
    if isinstance(study, Mapping):
        origin, folder = "study", Path.cwd()
        parsed = validate_study(study, origin, folder)
    else:
        origin, folder = str(study), Path(study).absolute().parent
        parsed = load_study(Path(study))
    pool = next(filter(None, [parsed.pool, *(target.pool for target in parsed.targets)]), None)
    with Machine() as machine:
        if parsed.pool is None:
            machine.warm_up()
        check_dataset(parsed, origin)
        db = connect()
        with prefect_session(pool) as see_through:
            protocol = freeze(parsed, origin, machine)
            columns: dict[str, Any] = {"remeasure": remeasure, "git_commit": git_commit(folder)}
            return see_through(
                db, lambda connection: record(connection, protocol, **columns), machine, progress
            )


def score(
    source: str,
    photographs: Path,
    target: str | None = None,
    candidate: str | None = None,
    every: int | None = None,
) -> Run:
    """Run a shipped file on field photographs. `source` is a study's name, a run's id or a bundle."""
    db = connect()
    protocol = field_protocol(*find_file(db, source, target, candidate), photographs, here=True, every=every)
    with Machine() as machine, prefect_session(protocol.targets[0].pool) as see_through:
        return see_through(
            db, lambda connection: record(connection, protocol, remeasure=False), machine, True
        )


def run_protocol(protocol: ResolvedStudy) -> Run:
    """Run a protocol that was derived from an earlier run's."""
    pool = next(filter(None, [protocol.pool, *(target.pool for target in protocol.targets)]), None)
    with Machine() as machine, prefect_session(pool) as see_through:
        return see_through(
            connect(), lambda connection: record(connection, protocol, remeasure=False), machine, True
        )


def retry(stage_id: int, *, progress: bool = True) -> Run:
    """Run a failed stage again, then what waited for it."""
    db = connect()
    with db.write() as connection:
        runs.sweep(connection)
        stage = runs.retryable(connection, stage_id)
        unfinished = [stage, *stages.in_states(connection, stage.run_id, "blocked", "cancelled")]
        found = runs.get(connection, stage.run_id)
        if is_live := found.state == "running" and runs.is_driven(connection, found):
            runs.reopen(connection, stage_id)
    if is_live:
        return _watch(db, stage.run_id, progress)

    def reopen(connection: Connection) -> int:
        runs.retryable(connection, stage_id)
        runs.reopen(connection, stage_id)
        runs.drive(connection, stage.run_id)
        return int(stage.run_id)

    with (
        Machine() as machine,
        prefect_session(next(filter(None, (row.pool for row in unfinished)), None)) as see_through,
    ):
        return see_through(db, reopen, machine, progress)


def cancel(name: str) -> list[int]:
    """Stop the run with that id, or the running runs of the study with that name. Returns their ids."""
    db = connect()
    with db.write() as connection:
        runs.sweep(connection)
        running = runs.running(connection)
    found = runs.find(db, name, any_kind=True)
    is_id = name == str(found.run_id)
    ids = [run.run_id for run in running if (run.run_id == found.run_id if is_id else run.study == name)]
    if not ids:
        raise InputError(f"Run {found.run_id} of {found.study} has already ended, as {found.state}.")
    with suppress(EdgeproofError):  # the database decides, so a server that is down is no obstacle
        if url := server.configured_url():
            from edgeproof.flows import relay

            with server.session(url):
                for run_id in ids:
                    relay.cancel(db, run_id)
    with db.write() as connection:
        for run_id in ids:
            runs.stop(connection, run_id, "cancelled")
    return ids


def _watch(db: Database, run_id: int, progress: bool) -> Run:
    """The run's own process is still at work, and takes the stage up. Ctrl-C here leaves it alone."""
    with Display(db, run_id, PlainConsole(stderr=True) if progress else None) as display:
        while (state := runs.read(db, run_id).state) == "running":
            display.news(Step())
            time.sleep(1)
            with db.write() as connection:
                runs.sweep(connection)
    return Run(run_id, state)


@contextmanager
def prefect_session(
    pool: str | None,
) -> Iterator[Callable[[Database, Callable[[Connection], int], Machine, bool], Run]]:
    """Start a temporary server if none is configured. The caller goes on while it boots."""
    with ExitStack() as stack:
        url, log = server.configured_url(), None
        if url is None and pool:
            raise InputError(f'This study sends stages to the pool "{pool}". {server.NO_SERVER}')
        if url is None:
            url, log = stack.enter_context(temporary_server())

        def see_through(
            db: Database, begin: Callable[[Connection], int], machine: Machine, progress: bool
        ) -> Run:
            from edgeproof.flows.study import run_here

            with server.session(url, log, history=log is None):
                with db.write() as connection:
                    run_id = begin(connection)
                try:
                    with Display(db, run_id, PlainConsole(stderr=True) if progress else None) as display:
                        run_here(db, run_id, machine, display)
                finally:
                    machine.end_child()
                    with db.write() as connection:
                        if runs.release(connection, run_id):
                            runs.stop(connection, run_id, "interrupted")  # unless it has ended
                    db.flush()
            return Run(run_id, runs.read(db, run_id).state)

        yield see_through
