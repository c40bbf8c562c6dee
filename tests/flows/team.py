"""Starting `edgeproof up`, and what the tests ask of its Prefect server."""

import re
from contextlib import contextmanager

import httpx

from tests.servers import edgeproof, login, prefect_api
from tests.support import rows
from tests.trapping import wait_for


def start_up(log, port, **variables):
    """The process, the API's address and that of the form."""
    process = edgeproof(log, "up", "--port", port, **variables)
    try:
        process.wait_until_it_says("Ctrl-C stops it")
    except BaseException:
        process.kill()
        raise
    return (
        process,
        re.search(r"is up: (\S+)", process.output())[1] + "/api",
        re.search(r"study: (\S+)", process.output())[1],
    )


def start_study(url, study, **parameters):
    """As the form's Submit button does. Returns the flow run's id."""
    form = deployment(url, "new study")
    return prefect_api(
        url, f"deployments/{form['id']}/create_flow_run", {"parameters": {"study": study, **parameters}}
    )["id"]


def flow_runs(url, **filters):
    return prefect_api(url, "flow_runs/filter", {"flow_runs": filters})


def flow_run(url, flow_run_id):
    return flow_runs(url, id={"any_": [flow_run_id]})[0]


def log_of(url, flow_run_id):
    body = {"logs": {"flow_run_id": {"any_": [flow_run_id]}}, "sort": "TIMESTAMP_ASC"}
    return prefect_api(url, "logs/filter", body)


def logged(url, flow_run_id, words):
    """Wait until the flow run's log has those words, and return all of its text."""
    wait_for(lambda: any(words in line["message"] for line in log_of(url, flow_run_id)))
    return "\n".join(line["message"] for line in log_of(url, flow_run_id))


def deployment(url, name):
    (found,) = prefect_api(url, "deployments/filter", {"deployments": {"name": {"any_": [name]}}})
    return found


def patch_api(url, path, body):
    httpx.patch(f"{url}/{path}", json=body, auth=login(), timeout=60).raise_for_status()


def delete_flow_run(url, flow_run_id):
    httpx.delete(f"{url}/flow_runs/{flow_run_id}", auth=login(), timeout=60).raise_for_status()


@contextmanager
def studies_held_back(url):
    """Studies that are submitted meanwhile never start, and are deleted afterwards."""
    patch_api(url, "work_pools/studies", {"is_paused": True})
    yield
    for waiting in flow_runs(url, deployment_id={"any_": [deployment(url, "new study")["id"]]}):
        if waiting["state_type"] == "SCHEDULED":
            delete_flow_run(url, waiting["id"])
    patch_api(url, "work_pools/studies", {"is_paused": False})


def ended_run(study):
    """Wait for the study's latest run to end, and return its id and state."""
    latest = f"SELECT run_id, state FROM runs WHERE study = '{study}' ORDER BY run_id DESC LIMIT 1"
    run = wait_for(lambda: [run for run in rows(latest) if run["state"] != "running"], seconds=1200)[0]
    print(*rows(f"SELECT name, state, attempts, error FROM stages WHERE run_id = {run['run_id']}"), sep="\n")
    return run["run_id"], run["state"]
