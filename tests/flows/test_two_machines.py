"""A workstation and a Jetson, set up as in deployments/. They share only PostgreSQL, S3 and Prefect."""

import json
import os
import re
import subprocess
from urllib.parse import urlencode

import fsspec
import httpx
import pytest

from edgeproof.db.schema import VIEWS
from tests.browser import browser  # noqa: F401
from tests.flows import deployed
from tests.flows.team import ended_run, start_up
from tests.flows.ui import prefect_ui
from tests.runtimes.support import CHECKOUT, STANDIN, device_python
from tests.servers import PASSWORD, edgeproof, free_port, minio, prefect_api
from tests.support import QUICK_TIMING, rows, tiny_study, write_study
from tests.trapping import wait_for

WATCH = """
import sys

def refuse(event, arguments):
    if event in ("open", "os.listdir", "os.scandir") and str(arguments[0]).startswith({dataset!r}):
        raise SystemExit("the device touched the dataset")

sys.addaudithook(refuse)
"""


def time_it_again_in_the_ui(chromium, url, form, study):
    with prefect_ui(chromium, url, sign_in=False) as ui:
        ui.page.goto(url.removesuffix("api") + "v2/")
        ui.page.locator("input[type=password]").fill(deployed.LOGIN)
        ui.page.keyboard.press("Enter")
        ui.page.get_by_role("link", name="Deployments").first.wait_for()
        ui.page.goto(f"{form}/run?{urlencode({'parameters': json.dumps({'study': study})})}")
        ui.field("remeasure").get_by_role("switch").click()
        started = ui.submit()
        ui.wait_until(started, "COMPLETED")
        ui.open(started, "Subflow Runs")
        ui.page.get_by_role("link", name="benchmark").first.click()
        ui.page.get_by_role("link", name="jetson").first.wait_for()
    assert ended_run("tiny") == (2, "done")
    computed = rows("SELECT kind, pool FROM stages WHERE run_id = 2 AND NOT reused")
    assert [stage["kind"] for stage in computed if stage["pool"] != "local"] == ["benchmark"]
    assert {stage["pool"] for stage in computed} == {"local", "jetson"}


@pytest.fixture
def shared(home, postgres, tmp_path, monkeypatch):
    """The variables with which both machines reach the three servers."""
    server, url, database = deployed.start_compose(postgres, tmp_path)
    with server, minio(tmp_path) as s3:
        variables = s3 | {
            "PREFECT_API_URL": url,
            "PREFECT_API_AUTH_STRING": deployed.LOGIN,
            "EDGEPROOF_DATABASE_URL": database,
            "EDGEPROOF_ARTIFACTS": "s3://models/edgeproof",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        fsspec.filesystem("s3", skip_instance_cache=True).mkdir("models")
        yield variables


def test_the_composed_server_is_the_tested_prefect():
    pinned = re.search(r"^prefect==([\d.]+)", (CHECKOUT / "constraints.txt").read_text(), re.MULTILINE)[1]
    assert f":{pinned}-" in deployed.compose()["services"]["prefect"]["image"]


@pytest.mark.slow
def test_a_study_completes_across_two_workers(shared, postgres, shared_dataset, tmp_path, browser):  # noqa: F811
    python = device_python()
    assert subprocess.run([python, "-c", "import torch"], capture_output=True).returncode == 1
    (tmp_path / "sitecustomize.py").write_text(WATCH.format(dataset=str(shared_dataset)))
    orin = {
        "name": "orin",
        "runtime": "tensorrt",
        "pool": "jetson",
        "precisions": ["int8"],
        "timing": QUICK_TIMING,
    }
    study = write_study(tmp_path, shared_dataset, targets=[orin])

    up, url, form = start_up(tmp_path / "up.log", free_port())
    on_device = {
        "HOME": tmp_path / "device",
        "TMPDIR": os.environ["TMPDIR"],
        "OMP_NUM_THREADS": 1,
        "AWS_EC2_METADATA_DISABLED": shared.pop("AWS_EC2_METADATA_DISABLED"),
        "PYTHONPATH": f"{tmp_path}:{STANDIN}",
    }
    with up, edgeproof(tmp_path / "run.log", "run", study) as run:
        assert url == shared["PREFECT_API_URL"] and httpx.post(f"{url}/flow_runs/filter").status_code == 401
        from_a_page = httpx.get(f"{url}/health", headers={"Origin": "https://example.com"})
        assert "access-control-allow-origin" not in from_a_page.headers
        run.wait_until_it_says('Pool "jetson" has no worker')
        with deployed.start_jetson_service(python, tmp_path / "worker.log", shared, **on_device):
            wait_for(lambda: run.popen.poll() is not None, seconds=900)
            assert run.popen.returncode == 0
            time_it_again_in_the_ui(browser, url, form, tiny_study(shared_dataset, targets=[orin]))
        logs = prefect_api(url, "logs/filter")
        queues = {
            found["name"].split()[0]: found["work_queue_name"]
            for found in prefect_api(url, "flow_runs/filter")
        }

    stages = {stage["kind"]: stage for stage in rows("SELECT * FROM stages WHERE run_id = 1")}
    assert {kind for kind, stage in stages.items() if stage["pool"] == "jetson"} == {
        "build",
        "validate",
        "evaluate",
        "benchmark",
    }
    assert "tensorrt" in json.dumps(stages["evaluate"]["libraries"]).lower()
    assert queues["build"] == "default" and queues["evaluate"] == queues["benchmark"] != "default"
    (result,) = rows("SELECT * FROM results WHERE run_id = 1")
    assert result["runtime"] == "tensorrt" and result["top1"] > 1 / 6 and result["p99_ms"] > 0
    assert any("top-1" in log["message"] for log in logs)

    assert rows("SELECT count(*) AS n FROM ep_chunk") == [{"n": 0}]  # Every file went through S3.
    fetched = list((tmp_path / "device" / ".edgeproof" / "cache").iterdir())
    records = deployed.prefects_records(postgres)
    assert fetched and "benchmark" in records and PASSWORD not in records
    written = [*tmp_path.glob("*.log"), *fetched]
    assert [file for file in written if PASSWORD.encode() in file.read_bytes()] == []
    assert not any(PASSWORD in str(rows(f"SELECT * FROM {view.stem}")) for view in VIEWS)
