"""The services of deployments/, with the settings in its files, but without Docker or systemd."""

import re
import shlex
import subprocess
import sys

import psycopg
from dotenv import dotenv_values
from ruamel.yaml import YAML

from tests.runtimes.support import CHECKOUT
from tests.servers import PASSWORD, Process, answers, free_port
from tests.trapping import wait_for

FOLDER = CHECKOUT / "deployments"
LOGIN = f"team:{PASSWORD}"
WORKERS_PASSWORD = f"{PASSWORD}-too"


def compose():
    given = {"POSTGRES_PASSWORD": PASSWORD, "EDGEPROOF_PASSWORD": WORKERS_PASSWORD}
    given |= {"PREFECT_API_AUTH_STRING": LOGIN, "LISTEN": "127.0.0.1"}
    text = (FOLDER / "compose.yaml").read_text()
    return YAML(typ="safe").load(re.sub(r"\$\{(\w+)[^}]*\}", lambda found: given[found[1]], text))


def start_compose(postgres, folder):
    """Returns the Prefect server's process, its API's address, and the URL of edgeproof's database."""
    superuser = f"team:{PASSWORD}@127.0.0.1:{postgres.port}"
    with psycopg.connect(f"postgresql://{superuser}/postgres", autocommit=True) as connection:
        for statement in compose()["configs"]["databases"]["content"].splitlines():
            connection.execute(statement)
    service, port = compose()["services"]["prefect"], free_port()
    variables = {
        name: value.replace(f"postgres:{PASSWORD}@postgres", superuser)
        for name, value in service["environment"].items()
    }
    # What the container would keep to itself.
    variables |= {"PREFECT_HOME": folder / "server", "PREFECT_SERVER_UI_STATIC_DIRECTORY": folder / "ui"}
    command = shlex.split(service["command"].replace("0.0.0.0", "127.0.0.1"))
    server = Process(
        [sys.executable, "-m", *command, "--port", str(port)], folder / "prefect.log", **variables
    )
    url = f"http://127.0.0.1:{port}/api"
    wait_for(lambda: answers(f"{url}/health") or server.popen.poll() is not None)
    assert server.popen.poll() is None, server.output()
    return server, url, f"postgresql://edgeproof:{WORKERS_PASSWORD}@127.0.0.1:{postgres.port}/edgeproof"


def prefects_records(postgres):
    url = f"postgresql://team:{PASSWORD}@127.0.0.1:{postgres.port}/prefect"
    return subprocess.check_output([postgres.programs / "pg_dump", "--data-only", url], text=True)


def start_jetson_service(python, log, filled_in, **variables):
    """The unit's command, with the unit's variables and no others. `filled_in` goes into worker.env."""
    unit = (FOLDER / "jetson" / "edgeproof-worker@.service").read_text()
    template = re.sub(r"^#(\w+=)", r"\1", (FOLDER / "jetson" / "worker.env").read_text(), flags=re.MULTILINE)
    assert filled_in.keys() <= set(re.findall(r"^\w+", template, re.MULTILINE)), "worker.env lacks a setting"
    settings = dotenv_values(FOLDER / "jetson" / "worker.env") | filled_in | variables
    fixed = " ".join(re.findall(r"^Environment=(.*)", unit, re.MULTILINE)).split()
    _, *arguments = shlex.split(re.search(r"^ExecStart=(.*)", unit, re.MULTILINE)[1])
    environment = [*fixed, *(f"{name}={value}" for name, value in settings.items())]
    return Process(["env", "-i", *environment, python, "-m", "edgeproof", *arguments], log)
