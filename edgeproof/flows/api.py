"""Running or resuming a study from this process."""

import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from edgeproof.data.readers import Outline
from edgeproof.db import runs, stages
from edgeproof.db.connect import Database, connect
from edgeproof.db.rows import RunRow
from edgeproof.errors import EdgeproofError, InputError
from edgeproof.flows import server
from edgeproof.flows.server_process import temporary_server
from edgeproof.planning.rounds import record
from edgeproof.report.console import PlainConsole
from edgeproof.scheduler.advance import Step
from edgeproof.scheduler.display import Display
from edgeproof.scheduler.freeze import check_dataset, freeze, git_commit
from edgeproof.scheduler.machine import Machine
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.schema import Study

Prefect = tuple[str, Path | None]  # a server's address, and its log if it is a temporary one


def run(
    study: Study, origin: str, folder: Path, remeasure: bool, progress: bool, dataset: Outline | None = None
) -> RunRow:
    """`origin` names the study in messages, and `folder` holds it. `dataset` saves a second listing."""
    with Machine() as machine:
        if study.pool is None:
            machine.warm_up(trains=bool(study.search))
        dataset = dataset or check_dataset(study, origin)
        connect()
        with _prefect(_pools(study)) as prefect:
            protocol = freeze(study, origin, machine, dataset)
            begin = partial(record, protocol=protocol, remeasure=remeasure, git_commit=git_commit(folder))
            return _see_through(prefect, machine, begin, progress)


def run_protocol(protocol: ResolvedStudy) -> RunRow:
    """Run a protocol that was derived from an earlier run's."""
    with Machine() as machine, _prefect(_pools(protocol)) as prefect:
        return _see_through(prefect, machine, partial(record, protocol=protocol, remeasure=False), True)


def retry(stage_id: int, *, progress: bool = True) -> RunRow:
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
        return stage.run_id

    with Machine() as machine, _prefect(row.pool for row in unfinished) as prefect:
        return _see_through(prefect, machine, reopen, progress)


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


def _watch(db: Database, run_id: int, progress: bool) -> RunRow:
    """The run's own process is still at work, and takes the stage up. Ctrl-C here leaves it alone."""
    with Display(db, run_id, PlainConsole(stderr=True) if progress else None) as display:
        while (found := runs.read(db, run_id)).state == "running":
            display.news(Step())
            time.sleep(1)
            with db.write() as connection:
                runs.sweep(connection)
    return found


def _pools(study: Study) -> list[str | None]:
    return [study.pool, *(target.pool for target in study.targets)]


def _prefect(pools: Iterable[str | None]) -> AbstractContextManager[Prefect]:
    """The configured server, or else a temporary one. The caller goes on while that boots."""
    if url := server.configured_url():
        return nullcontext((url, None))
    if pool := next(filter(None, pools), None):
        raise InputError(f'This study sends stages to the pool "{pool}". {server.NO_SERVER}')
    return temporary_server()


def _see_through(
    prefect: Prefect, machine: Machine, begin: Callable[[Connection], int], progress: bool
) -> RunRow:
    """`begin` records the run, or opens it again, and returns its id."""
    from edgeproof.flows.study import run_here

    (url, log), db = prefect, connect()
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
    return runs.read(db, run_id)
