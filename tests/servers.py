"""Real servers for the tests, each on a loopback port of its own."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import httpx
import psutil
import psycopg

from edgeproof.flows.access import own_password
from tests.runtimes.support import CHECKOUT, unavailable
from tests.trapping import wait_for

PASSWORD = "sw0rdfish-of-the-tests"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(url):
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(url).is_success


@contextlib.contextmanager
def use_proxy(patch):
    """Name a proxy that never answers, with no exceptions. Yields its socket."""
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("http_proxy", "HTTP_PROXY"):
            patch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            patch.setenv(name, "")
        yield proxy


class Process:
    """A program with its output in a file. Leaving the block ends it, and all that it started."""

    def __init__(self, command, log, **variables):
        self.log = log
        with log.open("wb") as file:
            environment = os.environ | {name: str(value) for name, value in variables.items()}
            self.popen = subprocess.Popen(
                command,
                stdout=file,
                stderr=file,
                env=environment | {"PYTHONUNBUFFERED": "1"},
                start_new_session=True,
                # A shell starts background jobs with Ctrl-C ignored, and their children inherit that.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        print(f"--- {self.log.name}\n{self.output()[-3000:]}")

    def output(self):
        return self.log.read_text(errors="replace")

    def wait_until_it_says(self, words):
        wait_for(lambda: words in self.output() or self.popen.poll() is not None)
        assert words in self.output(), self.output()
        return self

    def family(self):
        if self.popen.poll() is not None:
            return []
        process = psutil.Process(self.popen.pid)
        return [process, *process.children(recursive=True)]

    def kill(self):
        for member in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        self.popen.wait()

    def press_ctrl_c(self):
        os.killpg(self.popen.pid, signal.SIGINT)
        return self.popen.wait(120)


def edgeproof(log, *arguments, python=sys.executable, **variables):
    return Process([str(python), "-m", "edgeproof", *map(str, arguments)], log, **variables)


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Postgres:
    def __init__(self):
        found = [
            shutil.which("initdb"),
            *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True),
        ]
        if not any(found):
            unavailable("PostgreSQL is not installed. On Debian: apt-get install postgresql")
        self.programs = Path(next(filter(None, found))).resolve().parent
        self.user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self.folder = Path(tempfile.mkdtemp(dir="/tmp"))  # pytest's own folders are closed to other users
        self.port = free_port()
        (self.folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(self.folder, self.user)
            shutil.chown(self.folder / "password", self.user)
        self._run(
            "initdb", "-U", "team", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-sync"
        )
        self.start()

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off"
        self._run("pg_ctl", "-w", "-l", "log", "-o", options, "start")

    def stop(self):
        self._run("pg_ctl", "-w", "-m", "immediate", "stop")

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

    def new_database(self):
        server, name = f"postgresql://team:{PASSWORD}@127.0.0.1:{self.port}", f"db{uuid.uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        command = [self.programs / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)


@contextlib.contextmanager
def minio(folder):
    """Yields the variables with which a client reaches it."""
    program = shutil.which("minio", path=f"{CHECKOUT / '.venv-s3' / 'bin'}{os.pathsep}{os.environ['PATH']}")
    if program is None:
        unavailable(
            "No minio on PATH or in .venv-s3. With conda-forge: micromamba create -p .venv-s3 minio-server"
        )
    address = f"127.0.0.1:{free_port()}"
    command = [
        program,
        "server",
        "--quiet",
        "--address",
        address,
        "--certs-dir",
        folder / "certs",
        folder / "data",
    ]
    offline = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    with Process(
        command, folder / "minio.log", MINIO_ROOT_USER="team", MINIO_ROOT_PASSWORD=PASSWORD, **offline
    ):
        wait_for(lambda: answers(f"http://{address}/minio/health/cluster"))
        yield {
            "AWS_ENDPOINT_URL": f"http://{address}",
            "AWS_ACCESS_KEY_ID": "team",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


def prefect_server(folder, port):
    """As a team would run it by itself, without `edgeproof up`."""
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    server = Process(
        command, folder / "prefect.log", PREFECT_HOME=folder / "prefect", PREFECT_SERVER_UI_ENABLED="false"
    )
    wait_for(lambda: answers(f"http://127.0.0.1:{port}/api/health") or server.popen.poll() is not None)
    assert server.popen.poll() is None, server.output()
    return server


def login():
    """The user and the password of the servers of the present home."""
    return tuple(own_password().split(":"))


def prefect_api(url, path, body=None):
    for _ in range(20):
        answer = httpx.post(f"{url}/{path}", json=body or {}, auth=login(), timeout=60)
        if answer.status_code != 503:  # the server's own SQLite was locked: Prefect's clients try again too
            break
        time.sleep(0.5)
    return answer.raise_for_status().json()
