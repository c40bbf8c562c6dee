"""A worker: Prefect's process worker, which also registers its machine and advances orphaned runs."""

import asyncio
import contextlib
import logging
import os
import shlex
import signal
import socket
from collections import deque
from collections.abc import Callable
from typing import Any
from uuid import UUID

import psutil
from prefect.client.schemas.objects import FlowRun
from prefect.settings import PREFECT_WORKER_QUERY_SECONDS, temporary_settings
from prefect.workers.process import ProcessJobConfiguration, ProcessWorker

from edgeproof.db import runs, workers
from edgeproof.db.connect import Database
from edgeproof.db.rows import RunRow
from edgeproof.flows import deployments, relay
from edgeproof.flows.engine import send_heartbeat
from edgeproof.flows.names import STUDY_POOL, device_queue
from edgeproof.planning.facts import Registered
from edgeproof.scheduler import faults
from edgeproof.scheduler.advance import device_ids
from edgeproof.scheduler.child import python_command
from edgeproof.scheduler.machine import Machine
from edgeproof.system import settings

logger = logging.getLogger("prefect.edgeproof")
_taken: deque[UUID] = deque(maxlen=64)  # the flow runs that this process took last


class _InstalledCode(ProcessJobConfiguration):
    """Given no command, Prefect starts each flow run through an extra process that fetches code."""

    def prepare_for_flow_run(self, flow_run: FlowRun, *arguments: Any, **options: Any) -> None:
        self.command = self.command or shlex.join(python_command("edgeproof.flows.flow_run_main"))
        _taken.append(flow_run.id)
        super().prepare_for_flow_run(flow_run, *arguments, **options)


def serve(
    db: Database,
    pool: str,
    slots: int,
    ready: Callable[[dict[str, Any]], None],
    with_studies: bool = False,
    alive: Callable[[], bool] = lambda: True,
) -> None:
    """Work until Ctrl-C, SIGTERM or `alive()` turns false. `ready` hears this machine's facts."""
    # Flow runs start in another folder and inherit these, so the database's URL never passes through Prefect.
    os.environ["EDGEPROOF_HOME"] = str(settings.home())
    if settings.database_url():  # it may hold a relative path
        os.environ["EDGEPROOF_DATABASE_URL"] = db.url.render_as_string(hide_password=False)
    os.environ.setdefault("PREFECT_FLOWS_HEARTBEAT_FREQUENCY", str(deployments.HEARTBEAT_SECONDS))

    def follow_pages() -> None:
        _for_undriven_runs(db, lambda run: relay.follow_page(db, run.run_id))

    def beat() -> None:
        with db.write() as connection:
            workers.register(connection, pool, facts)
            runs.sweep(connection)
        # Without it, our automation would call the study crashed.
        _for_undriven_runs(db, lambda run: send_heartbeat(str(run.flow_run_id)))

    def advance(run: RunRow) -> None:
        relay.reconcile(db, run.run_id)
        relay.push(db, run.run_id)

    # Each duty has a thread of its own. On a busy machine, dispatching takes long, and Cancel must not wait.
    follow_pages()
    with faults.every(settings.lease_seconds() / 30, follow_pages):
        with Machine() as machine:
            facts = machine.to_register()
        queues = [device_queue(device) for device in (None, *device_ids(Registered(facts)))]
        with relay.prefect_client() as client:
            deployments.prepare_stage_pool(client, pool, queues)
        pools: dict[str, dict[str, Any]] = {pool: {"work_queues": queues, "limit": slots}}
        if with_studies:
            pools[STUDY_POOL] = {}
        others, seconds = psutil.Process().children(recursive=True), settings.lease_seconds() / 9
        beat()
        try:
            with (
                temporary_settings(set_defaults={PREFECT_WORKER_QUERY_SECONDS: 2}),
                faults.every(seconds, beat),
                faults.every(seconds, lambda: _for_undriven_runs(db, advance)),
            ):
                ready(facts)
                asyncio.run(_poll_all(pools, alive))
        finally:
            _end_children(but=others)
            with contextlib.suppress(Exception):  # the server may be gone
                relay.put_back(_taken)
            with contextlib.suppress(Exception), db.write() as connection:
                workers.leave(connection, pool)


def _for_undriven_runs(db: Database, action: Callable[[RunRow], object]) -> None:
    with db.read() as connection:
        undriven = [run for run in runs.running(connection) if not runs.is_driven(connection, run)]
    if undriven:
        with db.write() as connection:
            runs.sweep(connection)  # ends a local run that was killed, which no worker can carry on
    for run in undriven:
        try:
            if runs.read(db, run.run_id).state == "running":
                action(run)
        except Exception as error:  # one run's trouble must not stop the worker
            logger.warning("Run %s could not be advanced: %s", run.run_id, faults.cause(error))


async def _poll_all(pools: dict[str, dict[str, Any]], alive: Callable[[], bool]) -> None:
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    pollers = [asyncio.create_task(_poll(pool, options)) for pool, options in pools.items()]
    while alive() and not stopped.is_set():
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(stopped.wait(), 1)
    for poller in pollers:
        poller.cancel()
    await asyncio.wait(pollers, timeout=15)


async def _poll(pool: str, options: dict[str, Any]) -> None:
    """Prefect's worker gives up after a few minutes without its server. Ours starts over."""
    name = f"{socket.gethostname()} {os.getpid()}"
    while True:
        try:
            poller = ProcessWorker(pool, name=name, prefetch_seconds=0, **options)
            poller.job_configuration = _InstalledCode
            await poller.start(printer=lambda *_: None)
        except Exception as error:
            logger.warning("The worker of pool %s starts over: %s", pool, faults.cause(error))
        await asyncio.sleep(5)


def _end_children(but: list[psutil.Process]) -> None:
    """Their stages are offered again, and a training resumes from its last epoch."""
    for child in psutil.Process().children(recursive=True):
        if child not in but:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
