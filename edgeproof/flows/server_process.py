"""A Prefect server in a process of its own, which ends when its parent does, even after `kill -9`."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

from edgeproof.errors import InputError
from edgeproof.flows import access
from edgeproof.scheduler.child import python_command
from edgeproof.system.memory import collector_paused
from edgeproof.system.scratch import scratch_folder

TESTED_PREFECT = ("3.8", "3.9")
_DATABASE = "prefect.db"
_PASSWORD = "PREFECT_SERVER_API_AUTH_STRING"
# Relative to the server's folder, because a URL cannot hold every path.
OWN_DATABASE = {"PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{_DATABASE}"}


def untested_prefect() -> str | None:
    """A message, where the installed Prefect is a release that our tests have not run on."""
    version = metadata.version("prefect")
    if ".".join(version.split(".")[:2]) in TESTED_PREFECT:
        return None
    return (
        f"Prefect {version} is installed, and edgeproof is tested with {' and '.join(TESTED_PREFECT)}."
        f" Run: pip install 'prefect=={TESTED_PREFECT[-1]}.*'"
    )


@contextmanager
def server_process(
    host: str, port: int, folder: Path, variables: Mapping[str, str], is_temporary: bool = False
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
    environment[_PASSWORD] = access.own_password()
    arguments = [str(listener.fileno()), "temporary" if is_temporary else "lasting", *access.host_names(host)]
    with listener, (folder / "server.log").open("wb") as log:
        process = subprocess.Popen(
            [*python_command(__name__), *arguments],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # Ctrl-C must not reach it: the runs still have to report how they ended
        )
    with process:
        try:
            yield process, port
        finally:
            process.kill()  # its state is in a database, which survives that


@contextmanager
def temporary_server() -> Iterator[tuple[str, Path]]:
    """The address and log of a server for one run. Its database is thrown away: ours is the record."""
    if refusal := untested_prefect():
        raise InputError(f"{refusal}\nOr start a lasting server with `edgeproof up`, and run this again.")
    with scratch_folder() as folder, server_process("127.0.0.1", 0, folder, OWN_DATABASE, True) as (_, port):
        yield f"http://127.0.0.1:{port}/api", folder / "server.log"


def main() -> None:
    # systemd and Slurm signal every process at once, and a run that has lost its server retries for minutes.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    threading.Thread(target=_die_with_parent, daemon=True).start()
    listener, is_temporary = socket.socket(fileno=int(sys.argv[1])), sys.argv[2] == "temporary"
    with collector_paused():
        import uvicorn
        from prefect.server.api.server import create_app

        from edgeproof.flows.api_retries import RetryWhileLocked

        app = RetryWhileLocked(create_app(ephemeral=is_temporary, final=True))
    guarded = access.Guard(app, os.environ[_PASSWORD], sys.argv[3:], os.environ.get("PREFECT_UI_URL", ""))
    os.chdir(os.environ["PREFECT_HOME"])
    if is_temporary:
        _create_tables()
    # The lifespan migrates the database and runs the background services: schedules, automations, history.
    # A temporary server needs none, and their idle loops can double the p99 of a model that uses every core.
    config = uvicorn.Config(guarded, log_level="warning", lifespan="off" if is_temporary else "on")
    uvicorn.Server(config).run([listener])


def _create_tables() -> None:
    """Straight from Prefect's models, because its migrations take as long as all the rest of the start.

    Prefect does not promise that this works, which is why a temporary server needs a tested release.
    """
    from prefect.server.database.orm_models import Base
    from sqlalchemy import create_engine
    from sqlalchemy.schema import CreateIndex, CreateTable

    with create_engine(f"sqlite:///{_DATABASE}").begin() as connection:
        connection.exec_driver_sql("PRAGMA synchronous = OFF")
        for table in Base.metadata.tables.values():
            connection.execute(CreateTable(table))
            for index in table.indexes:
                connection.execute(CreateIndex(index, if_not_exists=True))  # some are declared twice


def _die_with_parent() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)
