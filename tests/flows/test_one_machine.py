"""`edgeproof up` with SQLite and one slot, as on a lone Jetson: schedules, the UI, cancelling and Ctrl-C."""

import os
import re
import select
import shutil
import signal
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import psutil
import pytest

from edgeproof.cli.app import main
from edgeproof.flows import server
from edgeproof.flows.engine import send_heartbeat
from edgeproof.flows.form import from_form
from edgeproof.study.load import validate_study
from tests.browser import browser  # noqa: F401
from tests.flows.team import (
    delete_flow_run,
    deployment,
    ended_run,
    flow_run,
    flow_runs,
    log_of,
    logged,
    patch_api,
    start_study,
    start_up,
    studies_held_back,
)
from tests.flows.ui import prefect_ui
from tests.servers import free_port, has_ended, login, prefect_api, use_proxy
from tests.support import computed, rows, tiny_study, write_study
from tests.trapping import Traps, wait_for

CONFIGS = [{"name": "default", "epochs": 2, "image_size": 32}]


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGEPROOF_HOME", str(folder / "home?%20"))
        traps = Traps(folder, patch)
        with pytest.MonkeyPatch.context() as its_own, use_proxy(its_own) as proxy:
            process, url, form = start_up(folder / "up.log", free_port())
            its_own.undo()
            with process:
                yield process, url, form, traps
            assert select.select([proxy], [], [], 0)[0] == []


@pytest.fixture(scope="module")
def ui(hub, browser):  # noqa: F811
    with prefect_ui(browser, hub[1]) as ui:
        yield ui


def test_an_address_beyond_loopback_needs_a_password(home, capsys):
    assert main(["up", "--host", "0.0.0.0"]) == 2
    assert "PREFECT_API_AUTH_STRING" in capsys.readouterr().err


def test_up_listens_on_loopback_and_is_safe_to_repeat(hub, capsys):
    process, url, *_ = hub
    listening = [
        c.laddr.ip for p in process.family() for c in p.net_connections() if c.status == psutil.CONN_LISTEN
    ]
    assert set(listening) == {"127.0.0.1"}
    assert main(["up"]) == 0
    said = capsys.readouterr().out
    assert "already up" in said and "/sign-in?ticket=" in said
    assert login()[1] not in said + process.output()
    assert {pool["name"] for pool in prefect_api(url, "work_pools/filter")} == {"local", "studies"}
    assert len(prefect_api(url, "automations/filter")) == 1


def test_a_page_from_another_port_cannot_start_a_flow(hub, ui):
    """The browser is signed in, and the page is even given the password."""
    url = hub[1]
    address = f"{url}/deployments/{deployment(url, 'new study')['id']}/create_flow_run"
    script = """async ([address, token]) => {
        const post = more => fetch(address, {method: "POST", body: "{}", ...more}).then(r => r.type, String);
        return [await post({mode: "no-cors"}), await post({headers: {Authorization: "Basic " + token}})];
    }"""
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as other:  # it answers with an error page
        threading.Thread(target=other.serve_forever, args=(0.05,), daemon=True).start()
        ui.page.route(f"http://127.0.0.1:{other.server_port}/", lambda route: route.continue_())
        ui.page.goto(f"http://127.0.0.1:{other.server_port}/")
        answers = ui.page.evaluate(script, [address, b64encode(":".join(login()).encode()).decode()])
        ui.leave()
        other.shutdown()
    assert answers == ["opaque", "TypeError: Failed to fetch"] and flow_runs(url) == []
    assert httpx.post(address, json={}).status_code == 401


@pytest.mark.slow
def test_a_schedule_runs_every_stage_on_one_slot_and_skips_while_it_is_running(
    hub, shared_dataset, tmp_path, capsys
):
    _, url, _, traps = hub
    targets = [{"name": "cpu", "precisions": ["int8"]}]
    study = write_study(
        tmp_path, shared_dataset, name="nightly", configs=CONFIGS, targets=targets, calibration={}
    )
    hold = traps.set("verdict")
    assert main(["deploy", str(study), "--cron", "61 * * * *"]) == 2
    assert main(["deploy", str(study), "--cron", "* * * * *"]) == 0
    snapshot = study.rename(tmp_path / "moved.yaml")

    wait_for(lambda: flow_runs(url, state={"name": {"any_": ["Skipped"]}}))
    nightly = deployment(url, "nightly")
    patch_api(
        url, f"deployments/{nightly['id']}/schedules/{nightly['schedules'][0]['id']}", {"active": False}
    )
    capsys.readouterr()
    assert main(["deploy", str(snapshot), "--cron", "* * * * *"]) == 0
    is_active = deployment(url, "nightly")["schedules"][0]["active"]  # Prefect 3.8 may not keep the pause
    assert ("is paused" in capsys.readouterr().out) != is_active
    assert main(["deploy", str(snapshot)]) == 0
    assert deployment(url, "nightly")["schedules"] == []
    hold.release()

    run_id, state = ended_run("nightly")
    assert (run_id, state) == (1, "done")
    stages = rows("SELECT name, pool, attempts FROM stages WHERE run_id = 1")
    assert {(stage["pool"], stage["attempts"]) for stage in stages} == {("local", 1)}
    assert {stage["name"] for stage in stages} == {
        run["name"] for run in flow_runs(url, tags={"all_": ["run-1"]})
    }
    wait_for(
        lambda: flow_runs(url, name={"any_": ["nightly run 1"]}, state={"type": {"any_": ["COMPLETED"]}})
    )
    assert {"nightly-verdict", "nightly-results"} <= {
        found["key"] for found in prefect_api(url, "artifacts/filter")
    }


def test_the_untouched_form_is_short_and_its_refusal_names_what_is_missing(hub, ui, tmp_path):
    _, url, form, _ = hub
    ui.page.goto(f"{form}/run")
    ui.shows("Requirements (Optional)")
    assert ui.page.locator("form").bounding_box()["height"] < 4500
    started = ui.submit()
    ui.wait_until(started, "FAILED")
    log = logged(url, started, "Nothing was started")
    ui.open(started)
    for words in (
        "study refused",
        *(f"{key}: this key is required" for key in ("name", "dataset", "models")),
    ):
        ui.shows(words)
    ui.page.screenshot(path=tmp_path / "refused.png")
    ui.leave()
    assert "Traceback" not in log and "Traceback" not in hub[0].output()


def test_the_form_sends_what_it_shows_and_a_mistyped_folder_is_refused(hub, ui, shared_dataset, tmp_path):
    _, url, form, _ = hub
    ui.page.goto(f"{form}/run")
    ui.fill("Name", value="typo ")
    ui.fill("Dataset", "Path", value=f"{shared_dataset}x\n")
    ui.tab("Search", name="Set")
    for section in ("Models", "Configs", "Targets"):
        ui.add(section)
    assert ui.page.locator("form").bounding_box()["height"] < 6500
    for section in ("Models", "Configs", "Targets"):
        ui.tab(section, name="All keys")
        ui.fill(section, "Name", value=section[:-1])
    ui.fill("Models", "Weights", value="timm:test_resnet")
    ui.choose("Configs", "Flip", value="no")
    ui.choose("Configs", "Mixed Precision", value="no")
    ui.choose("Targets", "Runtime", value="tensorrt")
    ui.shows("Preprocessing (Optional)")
    assert "Field" not in ui.page.locator("form").inner_text()
    started = ui.submit()
    ui.wait_until(started, "FAILED")

    in_a_file = {
        "name": "typo",
        "dataset": f"{shared_dataset}x",
        "search": {"minutes": 60},
        "models": [{"name": "Model", "weights": "timm:test_resnet"}],
        "configs": [{"name": "Config", "flip": False, "mixed_precision": False}],
        "targets": [{"name": "Target", "runtime": "tensorrt"}],
    }
    refused = flow_run(url, started)
    sent = validate_study(from_form(refused["parameters"]["study"]), "form", None)
    assert sent == validate_study(in_a_file, "file", None) and "fp16" in sent.targets[0].precisions
    assert refused["name"] == "typo refused" and not rows("SELECT * FROM runs WHERE study = 'typo'")
    assert f"Did you mean {shared_dataset}?" in refused["state"]["message"]


def test_a_study_from_the_form_fails_and_one_retry_completes_it(hub, ui, shared_dataset, tmp_path):
    _, url, form, traps = hub
    name = "evaluate net/default/seed0 cpu fp32 test"
    bug = traps.set(name, "bug")
    ui.page.goto(f"{form}/run")
    ui.fill("Name", value="from-form")
    ui.fill("Dataset", "Path", value=f"{shared_dataset}\n")
    for section, value in {"Models": "net", "Configs": "default"}.items():
        ui.add(section)
        ui.tab(section, name="All keys")
        ui.fill(section, "Name", value=value)
    ui.fill("Models", "Weights", value="timm:test_resnet")
    ui.choose("Models", "Pretrained", value="no")
    ui.fill("Configs", "Epochs", value=2)
    ui.fill("Configs", "Image Size", value=32)
    ui.add("Targets")
    ui.fill("Targets", "Name", value="cpu")
    ui.choose("Targets", "Precisions", value="fp32")
    ui.add("Seeds")
    ui.fill("Seeds", value=0)
    study = ui.submit()
    ui.leave()

    wait_for(lambda: rows("SELECT * FROM runs WHERE study = 'from-form'"))
    with studies_held_back(url):  # as the browser sends them: once, whatever the answer
        address = f"{url}/deployments/{deployment(url, 'new study')['id']}/create_flow_run"
        assert [httpx.post(address, json={}, auth=login(), timeout=60).status_code for _ in range(50)] == [
            201
        ] * 50

    run_id, state = ended_run("from-form")
    assert state == "failed" and len(rows(f"SELECT * FROM stages WHERE run_id = {run_id} AND seed > 0")) == 0
    ui.wait_until(study, "FAILED")
    ui.open(study, "Subflow Runs")
    ui.page.get_by_role("link", name=name).click()
    ui.shows("a planted bug")
    ui.shows("Waiting for a free slot")
    stage = ui.page.url.partition("?")[0].rpartition("/")[2]

    logged(url, stage, "a planted bug")
    said = [line["message"] for line in log_of(url, stage) if line["level"] >= 40]
    assert len(said) == 1 and "a planted bug" in said[0] and "NoneType" not in said[0]

    bug.release()
    hold = traps.set(name)
    ui.press(stage, "Retry")
    hold.caught()
    ui.press(study, "Cancel")  # the study's own process ended with the failure
    ui.wait_until(study, "CANCELLED")
    assert flow_run(url, study)["state"]["message"] == f"Run {run_id} is cancelled."
    ui.wait_until(stage, "CANCELLED")
    hold.release()

    ui.press(stage, "Retry")
    ui.wait_until(study, "COMPLETED")
    (verdict,) = rows(f"SELECT headline FROM verdicts WHERE run_id = {run_id}")
    assert f"] {name}  " in logged(url, study, "is done")  # its progress goes on, without its own process
    last = log_of(url, study)[-1]
    assert last["level"] == 20 and f"Run {run_id} is done. {verdict['headline']}" in last["message"]
    assert (flow_run(url, study)["state_name"] == "Ship") == ("edgeproof export" in last["message"])
    ui.open(study, "Artifacts")
    ui.shows("from-form-verdict")
    assert ui.page.get_by_text("from-form-verdict").count() == 1
    ui.page.screenshot(path=tmp_path / "done.png")
    ui.leave()

    assert ended_run("from-form") == (run_id, "done")
    twice = rows(f"SELECT kind FROM stages WHERE run_id = {run_id} AND attempts > 1 ORDER BY stage_id")
    assert twice == [{"kind": "evaluate"}, {"kind": "verdict"}]  # the first verdict said "incomplete"
    assert name in computed(run_id)


@pytest.mark.slow
def test_retry_on_a_studys_page_starts_a_run_beside_it_which_says_that_it_cannot_pause(hub, ui):
    _, url, _, traps = hub
    (first,) = flow_runs(url, name={"any_": ["nightly run 1"]})
    hold = traps.set("audit")
    ui.press(first["id"], "Retry")
    hold.caught()
    (new,) = rows("SELECT run_id, flow_run_id FROM ep_run WHERE study = 'nightly' AND run_id > 1")
    (audit,) = rows(f"SELECT flow_run_id FROM ep_stage WHERE run_id = {new['run_id']} AND kind = 'audit'")
    paused = [new["flow_run_id"], audit["flow_run_id"]]
    for flow_run_id in paused:
        ui.press(flow_run_id, "Pause")
    for flow_run_id in paused:
        logged(url, flow_run_id, "cannot be paused")
    hold.release()
    for flow_run_id in (*paused, first["id"]):
        ui.wait_until(flow_run_id, "COMPLETED")
    ui.page.goto(f"{url.removesuffix('/api')}/v2/deployments/deployment/{first['deployment_id']}")
    for run_id in (1, new["run_id"]):
        ui.shows(f"nightly run {run_id}")
    ui.leave()


@pytest.mark.parametrize("how", ["delete", "command", pytest.param("button", marks=pytest.mark.slow)])
def test_cancelling_a_study_stops_its_stage(hub, shared_dataset, how):
    _, url, _, traps = hub
    hold = traps.set("audit")
    started = start_study(url, tiny_study(shared_dataset, name=how))
    child = psutil.Process(hold.caught())
    if how == "delete":
        delete_flow_run(url, started)
    elif how == "command":
        assert [main(["cancel", how]) for _ in range(2)] == [0, 2]
        wait_for(lambda: flow_run(url, started)["state_type"] == "CANCELLED")
    else:
        prefect_api(url, f"flow_runs/{started}/set_state", {"state": {"type": "CANCELLING"}})
    run_id, state = ended_run(how)
    wait_for(lambda: has_ended(child))
    hold.release()
    assert state == "cancelled"
    assert rows(f"SELECT DISTINCT state FROM stages WHERE run_id = {run_id}") == [{"state": "cancelled"}]


def test_a_killed_stage_resumes_on_the_same_page(hub, shared_dataset):
    _, url, _, traps = hub
    hold = traps.set("audit")
    start_study(url, tiny_study(shared_dataset, name="killed"))
    child = psutil.Process(hold.caught())
    child.parent().kill()
    wait_for(lambda: has_ended(child))
    hold.release()
    (run,) = rows("SELECT run_id FROM runs WHERE study = 'killed'")
    audits = {"name": {"any_": ["audit"]}, "tags": {"all_": [f"run-{run['run_id']}"]}}
    wait_for(lambda: any(page["state_type"] == "COMPLETED" for page in flow_runs(url, **audits)))
    assert main(["cancel", "killed"]) == 0
    assert len(flow_runs(url, **audits)) == 1
    audit = f"SELECT state, attempts FROM stages WHERE run_id = {run['run_id']} AND kind = 'audit'"
    assert rows(audit) == [{"state": "done", "attempts": 2}]


@pytest.mark.slow
def test_a_study_whose_process_died_shows_as_running_and_can_be_cancelled(hub, ui, shared_dataset):
    _, url, _, traps = hub
    hold = traps.set("audit")
    started = start_study(url, tiny_study(shared_dataset, name="orphan"))
    hold.caught()
    (run,) = rows("SELECT driver FROM ep_run WHERE study = 'orphan'")
    os.kill(int(run["driver"].split("_")[-2]), signal.SIGKILL)
    logged(url, started, "The workers carry this study on")
    ui.wait_until(started, "RUNNING")
    ui.press(started, "Cancel")
    ui.wait_until(started, "CANCELLED")
    hold.release()
    assert ended_run("orphan")[1] == "cancelled"


@pytest.mark.slow
def test_the_command_in_the_header_of_prefect_yaml_deploys_it(hub, tmp_path, monkeypatch):
    url = hub[1]
    header = (shutil.copytree(Path("deployments"), tmp_path / "deployments") / "prefect.yaml").read_text()
    monkeypatch.chdir(tmp_path)
    assert main(re.search(r"running: +edgeproof (.*)", header)[1].split()) == 0
    shelf = deployment(url, "shelf")
    assert (shelf["work_pool_name"], shelf["pull_steps"]) == ("studies", [])
    form = deployment(url, "new study")["parameter_openapi_schema"]["properties"]["study"]
    assert shelf["parameter_openapi_schema"]["properties"]["study"]["properties"] == form["properties"]
    started = prefect_api(url, f"deployments/{shelf['id']}/create_flow_run")["id"]
    assert "The dataset /data/shelf does not exist" in logged(url, started, "Nothing was started")


@pytest.mark.slow
def test_the_automation_marks_a_silent_flow_run_and_leaves_ended_ones_alone(hub):
    url = hub[1]

    def marked():
        fired = {"filter": {"event": {"name": ["prefect.automation.triggered"]}}}
        events = prefect_api(url, "events/filter", fired)["events"]
        return {
            event["payload"]["triggering_labels"]["prefect.resource.id"].split(".")[-1] for event in events
        }

    ended = {run["id"] for run in flow_runs(url, state={"type": {"any_": ["COMPLETED"]}})}
    silent = prefect_api(url, "flow_runs/", {"flow_id": deployment(url, "local")["flow_id"]})["id"]
    with server.session(url):
        send_heartbeat(silent)
    wait_for(lambda: flow_run(url, silent)["state_type"] == "CRASHED" and silent in marked())
    assert ended and not ended & marked()


def test_ctrl_c_stops_every_process(hub, shared_dataset):
    process, url, _, traps = hub
    hold = traps.set("audit")
    start_study(url, tiny_study(shared_dataset, name="cut-short"))
    hold.caught()
    family = process.family()
    assert process.press_ctrl_c() == 0
    wait_for(lambda: all(map(has_ended, family)), seconds=30)
    hold.release()
