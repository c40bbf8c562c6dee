"""What becomes of a stage that fails, crashes, hangs or is killed. Each test's timing is new work."""

import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from edgeproof.db import runs
from edgeproof.db.connect import connect
from edgeproof.flows import api, server
from edgeproof.scheduler import faults
from edgeproof.scheduler.advance import advance
from edgeproof.system.machine_lock import machine_lock
from tests.servers import has_ended
from tests.support import QUICK_TIMING, finish_run, rows, run_study, start_run, write_study
from tests.trapping import wait_for

_counts = itertools.count(21)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(faults, "PAUSES", (0.1, 0.1))


@pytest.fixture
def study(tmp_path, shared_dataset):
    def write(target=None, **keys):
        timing = QUICK_TIMING | {"timings": next(_counts)}
        targets = [{"name": "cpu", "precisions": ["fp32"], "timing": timing} | (target or {})]
        return write_study(tmp_path, shared_dataset, targets=targets, **keys)

    return write


def stage(run_id, kind="benchmark"):
    return rows(f"SELECT * FROM stages WHERE run_id = {run_id} AND kind = '{kind}'")[0]


@pytest.mark.parametrize(
    ("action", "cause"), [("bug", "RuntimeError: a planted bug"), ("segfault", "crashed (Segmentation fault")]
)
def test_a_lasting_fault_fails_one_stage_at_the_first_attempt(machine, traps, study, action, cause):
    traps.set("benchmark", action)
    run_id = run_study(study(), machine, expect="failed")
    assert cause in stage(run_id)["error"] and stage(run_id)["attempts"] == 1
    assert stage(run_id, "verdict")["state"] == "done"
    assert rows(f"SELECT p50_ms FROM results WHERE run_id = {run_id}") == [{"p50_ms": None}]


def test_a_passing_fault_is_retried(machine, traps, study):
    traps.set("benchmark", "dropped connection")
    assert stage(run_study(study(), machine))["attempts"] == 2


def test_a_killed_stage_is_run_again(machine, traps, study):
    trap = traps.set("benchmark")
    with ThreadPoolExecutor() as threads:
        running = threads.submit(run_study, study(), machine)
        os.kill(trap.caught(), signal.SIGKILL)
        trap.release()
    assert stage(running.result())["attempts"] == 2
    assert len(rows(f"SELECT * FROM latency WHERE run_id = {running.result()}")) == 1


def test_a_stage_that_hangs_fails_at_its_time_limit(machine, traps, study):
    traps.set("audit")
    run_id = start_run(study(limits={"stage_minutes": 0.02}), machine)
    assert finish_run(run_id, machine) == "failed"
    assert "limits.stage_minutes" in stage(run_id, "audit")["error"]
    assert stage(run_id, "fine_tune")["state"] == "blocked"


def test_cancelling_a_run_ends_its_stages_process(machine, traps, study, monkeypatch):
    monkeypatch.setenv("EDGEPROOF_LEASE_SECONDS", "9")
    trap, run_id = traps.set("benchmark"), start_run(study(), machine)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(finish_run, run_id, machine)
        child = psutil.Process(trap.caught())
        with connect().write() as connection:
            runs.stop(connection, run_id, "cancelled")
    assert running.result() == "cancelled" and has_ended(child)
    assert rows(f"SELECT * FROM latency WHERE run_id = {run_id}") == []


def test_bad_data_fails_the_audit_once_with_its_cause(machine, dataset, tmp_path):
    (dataset / "test" / "apple" / "copy.png").write_bytes(
        (dataset / "train" / "apple" / "0.png").read_bytes()
    )
    run_id = run_study(write_study(tmp_path, dataset), machine, expect="failed")
    assert (
        "test/apple/copy.png" in stage(run_id, "audit")["error"] and stage(run_id, "audit")["attempts"] == 1
    )


def test_a_missing_runtime_fails_its_stage_and_nothing_falls_back(machine, study):
    run_id = run_study(study({"runtime": "tensorrt"}), machine, expect="failed")
    assert "TensorRT" in stage(run_id, "build")["error"]
    assert rows(f"SELECT * FROM results WHERE run_id = {run_id}") == []


def test_a_pool_with_no_worker_is_reported_at_once_and_waited_for_up_to_the_limit(machine, study):
    waiting = start_run(study(pool="nobody"), machine)
    assert advance(connect(), waiting).unserved == {"nobody"}
    assert stage(waiting, "audit")["state"] == "ready"

    impatient = run_study(
        study({"pool": "nobody"}, limits={"pool_wait_minutes": 0.01}), machine, expect="failed"
    )
    assert "edgeproof worker --pool nobody" in stage(impatient, "build")["error"]


def test_a_timing_waits_for_other_stages_and_keeps_new_ones_out():
    events, waiting = [], set()

    def enter(name, exclusive):
        with machine_lock(exclusive, lambda _: waiting.add(name)):
            events.append(name)

    with machine_lock(False, print):
        enter("beside", False)
        threads = [threading.Thread(target=enter, args=pair) for pair in (("timing", True), ("later", False))]
        for count, thread in enumerate(threads, 1):
            thread.start()
            wait_for(lambda count=count: len(waiting) == count)
        assert events == ["beside"]
    for thread in threads:
        thread.join()
    assert events == ["beside", "timing", "later"]


def test_a_timing_is_keyed_by_the_power_mode_that_it_was_taken_in(machine, study, monkeypatch):
    path, describe, mode = study(), machine.device, {"power_mode": "MAXN"}
    monkeypatch.setattr(machine, "device", lambda *which: describe(*which).model_copy(update={"state": mode}))
    with ThreadPoolExecutor() as threads, machine_lock(False, print):
        run_id = start_run(path, machine)
        running = threads.submit(finish_run, run_id, machine)
        wait_for(lambda: stage(run_id)["state"] == "running")
        mode["power_mode"] = "15W"
    assert running.result() == "done"
    assert stage(run_study(path, machine))["reused"]
    mode["power_mode"] = "MAXN"
    assert not stage(run_study(path, machine))["reused"]


def test_a_retry_beside_a_live_run_leaves_the_run_to_its_own_process(machine, traps, study):
    bug, hold = traps.set("benchmark net/quick/seed0 cpu fp32", "bug"), traps.set("verdict")
    run_id = start_run(study(), machine)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(finish_run, run_id, machine)
        hold.caught()
        bug.release()
        retrying = threads.submit(api.retry, stage(run_id)["stage_id"], progress=False)
        wait_for(lambda: stage(run_id)["state"] != "failed")
        hold.release()
    assert running.result() == retrying.result().state == "done"
    assert runs.read(connect(), run_id).flow_run_id is None


def test_the_verdict_is_made_again_after_a_retry(machine, traps, study):
    bug = traps.set("benchmark", "bug")
    run_id = run_study(study(), machine, expect="failed")
    incomplete = f"SELECT incomplete FROM verdicts WHERE run_id = {run_id}"
    assert rows(incomplete)[0]["incomplete"]
    bug.release()
    with connect().write() as connection:
        runs.reopen(connection, stage(run_id)["stage_id"])
    assert finish_run(run_id, machine) == "done"
    assert not rows(incomplete)[0]["incomplete"]


def test_the_notice_of_a_server_from_an_earlier_boot_is_ignored(home):
    with server.advertised("http://127.0.0.1:4200/api", is_ours=True):
        assert server.own_url() == "http://127.0.0.1:4200/api"
        notice = home / "server.json"
        notice.write_text(notice.read_text().replace('"process": "', '"process": "earlier-'))
        assert server.own_url() is None
