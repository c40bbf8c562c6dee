"""A Prefect server in a process of its own, which ends when its parent does, even after `kill -9`."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from edgeproof.errors import InputError
from edgeproof.memory import collector_paused
from edgeproof.scheduler.child import python_command
from edgeproof.scratch import scratch_folder

_THROWAWAY = "EDGEPROOF_THROWAWAY_DATABASE"


@contextmanager
def server_process(
    host: str, port: int, folder: Path, variables: Mapping[str, str]
) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
    """The process and its port. The socket is bound here, so an early request waits for the start."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port."
        ) from None
    port = listener.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    environment |= {"PREFECT_HOME": str(folder), "PREFECT_SERVER_LOGGING_LEVEL": "WARNING", **variables}
    with listener, (folder / "server.log").open("wb") as log:
        process = subprocess.Popen(
            [*python_command(__name__), str(listener.fileno())],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # it must outlive Ctrl-C for a moment, to hear how the runs ended
        )
    with process:
        try:
            yield process, port
        finally:
            process.kill()  # its state is in SQLite, which needs no farewell


@contextmanager
def temporary_server() -> Iterator[tuple[str, Path]]:
    """The address and log of Prefect's ephemeral server. Its database is thrown away: ours is the record."""
    with scratch_folder() as folder:
        variables = {
            "PREFECT__SERVER_EPHEMERAL": "1",
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{folder / 'prefect.db'}",
            "PREFECT_SERVER_UI_ENABLED": "false",
            _THROWAWAY: str(folder / "prefect.db"),
        }
        with server_process("127.0.0.1", 0, folder, variables) as (_, port):
            yield f"http://127.0.0.1:{port}/api", folder / "server.log"


def main() -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with collector_paused():
        import uvicorn
        from prefect.server.api.server import create_app

        app = create_app(final=True)
    if throwaway := os.environ.get(_THROWAWAY):
        _create_tables(throwaway)
    # The lifespan migrates the database and runs the background services: schedules, automations, history.
    # A temporary server needs none, and their idle loops can double the p99 of a model that uses every core.
    config = uvicorn.Config(app, log_level="warning", lifespan="off" if throwaway else "on")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])


def _create_tables(database: str) -> None:
    """Straight from Prefect's models. Its migrations would take as long as all the rest of the start."""
    from prefect.server.database.orm_models import Base
    from sqlalchemy import URL, create_engine
    from sqlalchemy.schema import CreateIndex, CreateTable

    with create_engine(URL.create("sqlite", database=database)).begin() as connection:
        connection.exec_driver_sql("PRAGMA synchronous = OFF")
        for table in Base.metadata.tables.values():
            connection.execute(CreateTable(table))
            for index in table.indexes:
                connection.execute(CreateIndex(index, if_not_exists=True))  # some are declared twice


def _die_with_parent() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)
