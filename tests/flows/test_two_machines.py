"""A workstation and a device, which share only PostgreSQL and a Prefect server behind a password."""

import json
import subprocess
from urllib.parse import urlencode

import httpx

from edgeproof.db.schema import VIEWS
from tests.browser import browser  # noqa: F401
from tests.flows.team import ended_run, start_up
from tests.flows.ui import prefect_ui
from tests.runtimes.support import STANDIN, device_python
from tests.servers import PASSWORD, edgeproof, free_port, prefect_api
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
        ui.page.locator("input[type=password]").fill(f"team:{PASSWORD}")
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
    on_device = rows("SELECT kind FROM stages WHERE run_id = 2 AND pool = 'jetson' AND NOT reused")
    assert on_device == [{"kind": "benchmark"}]


def test_a_study_completes_across_two_workers(home, postgres, shared_dataset, tmp_path, monkeypatch, browser):  # noqa: F811
    python = device_python()
    assert subprocess.run([python, "-c", "import torch"], capture_output=True).returncode == 1
    (tmp_path / "sitecustomize.py").write_text(WATCH.format(dataset=str(shared_dataset)))
    monkeypatch.setenv("EDGEPROOF_DATABASE_URL", postgres.new_database())
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", f"team:{PASSWORD}")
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
        "EDGEPROOF_HOME": tmp_path / "device",
        "PREFECT_API_URL": url,
        "PYTHONPATH": f"{tmp_path}:{STANDIN}",
    }
    with up, edgeproof(tmp_path / "run.log", "run", study) as run:
        assert httpx.post(f"{url}/flow_runs/filter").status_code == 401
        run.wait_until_it_says('Pool "jetson" has no worker')
        with edgeproof(tmp_path / "worker.log", "worker", "--pool", "jetson", python=python, **on_device):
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

    written = [
        *tmp_path.glob("*.log"),
        *(home / "prefect").glob("*.*"),
        *(tmp_path / "device" / "cache").iterdir(),
    ]
    assert any(file.name == "prefect.db" for file in written)
    assert [file for file in written if PASSWORD.encode() in file.read_bytes()] == []
    assert not any(PASSWORD in str(rows(f"SELECT * FROM {view.stem}")) for view in VIEWS)
