"""Each disturbance ends in a complete study whose results equal an undisturbed one's, with no row twice."""

import contextlib
import os
import signal
import subprocess
import time

import psutil
import pytest

from edgeproof.cli.app import main
from tests.browser import browser  # noqa: F401
from tests.flows.team import (
    deployment,
    ended_run,
    flow_run,
    flow_runs,
    patch_api,
    start_study,
    start_up,
    studies_held_back,
)
from tests.flows.ui import prefect_ui
from tests.servers import edgeproof, free_port, has_ended, prefect_server
from tests.support import QUICK_TIMING, rows, run_study, tiny_study, write_study
from tests.trapping import wait_for

pytestmark = pytest.mark.slow
TARGET = {"name": "cpu", "precisions": ["fp32"], "timing": QUICK_TIMING}


def outcome():
    return [
        rows("SELECT model, seed, precision, n_images, top1, p50_ms > 0 AS timed FROM results"),
        rows("SELECT path, label, predicted, confidence FROM predictions ORDER BY evaluation_id, path"),
        rows("SELECT epoch, train_loss FROM curves ORDER BY epoch"),
        rows("SELECT count(*) AS n FROM latency"),
        rows("SELECT count(*) AS n FROM ep_result"),
    ]


@pytest.fixture(scope="module")
def undisturbed(shared_dataset, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGEPROOF_HOME", str(tmp_path_factory.mktemp("home")))
        run_study(write_study(tmp_path_factory.mktemp("study"), shared_dataset, targets=[TARGET]))
        return outcome()


@pytest.fixture
def on_postgres(undisturbed, home, postgres, monkeypatch):
    monkeypatch.setenv("EDGEPROOF_DATABASE_URL", postgres.new_database())
    monkeypatch.setenv("EDGEPROOF_LEASE_SECONDS", "30")


def test_kills_and_restarts_in_one_deployed_study(
    on_postgres, undisturbed, postgres, traps, shared_dataset, tmp_path
):
    port = free_port()
    url = f"http://127.0.0.1:{port}/api"
    holds = {
        kind: traps.set(kind) for kind in ("audit", "fine_tune", "export", "build", "evaluate", "benchmark")
    }
    on_device = {"PREFECT_API_URL": url, "EDGEPROOF_HOME": tmp_path / "device"}
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(prefect_server(tmp_path, port))
        stack.enter_context(start_up(tmp_path / "up.log", free_port(), PREFECT_API_URL=url)[0])
        worker = stack.enter_context(
            edgeproof(tmp_path / "first.log", "worker", "--pool", "device", **on_device)
        )
        started = start_study(url, tiny_study(shared_dataset, targets=[TARGET | {"pool": "device"}]))

        holds["audit"].caught()  # the Prefect server restarts
        server.kill()
        holds["audit"].release()
        time.sleep(20)
        stack.enter_context(prefect_server(tmp_path, port))

        child = psutil.Process(holds["fine_tune"].caught())  # kill -9 of a stage
        child.parent().kill()
        wait_for(lambda: has_ended(child))  # If released sooner, it could still publish its result.
        holds["fine_tune"].release()

        holds["export"].caught()  # PostgreSQL restarts
        postgres.stop()
        holds["export"].release()
        time.sleep(10)
        postgres.start()

        holds["build"].caught()  # kill -9 of a worker with its stage
        worker.kill()
        holds["build"].release()
        stack.enter_context(edgeproof(tmp_path / "second.log", "worker", "--pool", "device", **on_device))

        holds["evaluate"].caught()  # kill -9 of the study's own process
        (run,) = rows("SELECT driver FROM ep_run")
        os.kill(int(run["driver"].split("_")[-2]), signal.SIGKILL)
        for cached in (tmp_path / "device" / "cache").iterdir():  # and every cached artifact turns corrupt
            cached.write_bytes(b"corrupt")
        holds["evaluate"].release()
        holds["benchmark"].release()

        assert ended_run("tiny") == (1, "done")
        assert outcome() == undisturbed
        wait_for(lambda: flow_run(url, started)["state_type"] == "COMPLETED")
        # The automation clears the flow run that died with its worker.
        wait_for(lambda: not flow_runs(url, state={"type": {"any_": ["RUNNING"]}}))
    attempts = {row["kind"]: row["attempts"] for row in rows("SELECT kind, attempts FROM stages")}
    assert attempts["fine_tune"] == attempts["build"] == 2 and attempts["audit"] == attempts["evaluate"] == 1


def test_a_frozen_worker_wakes_too_late_to_publish(on_postgres, undisturbed, traps, shared_dataset, tmp_path):
    hold = traps.set("evaluate")
    (tmp_path / "other").mkdir()  # for the machine's lock, which a frozen process would keep
    up, url, _ = start_up(tmp_path / "up.log", free_port())
    with (
        up,
        edgeproof(
            tmp_path / "worker.log",
            "worker",
            "--pool",
            "local",
            PREFECT_API_URL=url,
            TMPDIR=tmp_path / "other",
        ),
    ):
        start_study(url, tiny_study(shared_dataset, targets=[TARGET]))
        child = psutil.Process(hold.caught())
        frozen = [child, child.parent()]
        for process in frozen:
            process.suspend()
        hold.release()
        wait_for(lambda: rows("SELECT 1 FROM stages WHERE kind = 'evaluate' AND state = 'done'"))
        for process in frozen:
            process.resume()
        assert ended_run("tiny") == (1, "done")
    assert rows("SELECT attempts FROM stages WHERE kind = 'evaluate'") == [{"attempts": 2}]
    assert outcome() == undisturbed


def test_a_study_goes_on_through_fifty_submits_and_a_restart(home, traps, browser, shared_dataset, tmp_path):  # noqa: F811
    port, hold = free_port(), traps.set("fine_tune")
    up, url, form = start_up(tmp_path / "first.log", port)
    with up, prefect_ui(browser, url) as ui:
        started = start_study(url, tiny_study(shared_dataset))
        wait_for(lambda: rows("SELECT * FROM runs"))
        with studies_held_back(url):
            ui.page.goto(f"{form}/run")
            for _ in range(50):
                ui.submit()
                ui.page.wait_for_url(lambda address: "/run" not in address)
                ui.page.go_back()
        ui.leave()
        hold.caught()
        assert main(["deploy", str(write_study(tmp_path, shared_dataset)), "--cron", "0 0 29 2 *"]) == 0
        before = deployment(url, "tiny")
        patch_api(
            url, f"deployments/{before['id']}", {"parameter_openapi_schema": {"title": "An older form"}}
        )
        assert up.press_ctrl_c() == 0

    with start_up(tmp_path / "second.log", port)[0], prefect_ui(browser, url) as ui:
        after = deployment(url, "tiny")
        for key in ("parameters", "parameter_openapi_schema", "schedules"):
            assert after[key] == before[key]
        ui.wait_until(started, "RUNNING")
        since = flow_run(url, started)["state"]["id"]
        time.sleep(120)  # the automation waits for 90 s
        assert flow_run(url, started)["state"]["id"] == since
        ui.press(started, "Cancel")
        ui.wait_until(started, "CANCELLED")
    assert ended_run("tiny") == (1, "cancelled")


def test_a_full_disk_that_is_then_freed(undisturbed, home, traps, shared_dataset, tmp_path):
    home.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "test", home]).returncode:
        pytest.skip("It needs the right to mount a small file system.")
    hold = traps.set("export")
    try:
        with edgeproof(
            tmp_path / "run.log", "run", write_study(tmp_path, shared_dataset, targets=[TARGET])
        ) as run:
            hold.caught()
            with pytest.raises(OSError, match="No space"):
                (home / "ballast").write_bytes(bytes(101 << 20))
            hold.release()
            time.sleep(30)
            assert not rows("SELECT * FROM results")
            (home / "ballast").unlink()
            assert run.popen.wait(600) == 0
        assert outcome() == undisturbed
    finally:
        subprocess.run(["umount", "--lazy", home], check=True)
