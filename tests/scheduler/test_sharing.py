"""Stages side by side, waiting for the machine, and what a run leaves on the disk."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime

import pytest

from edgeproof.db import runs, stages
from edgeproof.db.connect import connect
from edgeproof.planning import keys
from edgeproof.planning.facts import Trainer
from edgeproof.scheduler import estimate, shares
from edgeproof.scheduler.estimate import dry_run
from edgeproof.scheduler.shares import Allocation
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.system import machine_lock as locks
from edgeproof.system import processes, settings
from edgeproof.system.hashing import hash_json
from tests.support import QUICK_TIMING, finish_run, rows, run_study, start_run, write_study
from tests.trapping import wait_for

FP32 = [{"name": "cpu", "precisions": ["fp32"], "timing": QUICK_TIMING, "threads": 1}]


def trainer(device="cpu", gpus=0, auto="float32"):
    return Trainer(
        device=device, gpus=gpus, arithmetic={"False": "float32", "True": "bfloat16", "auto": auto}
    )


def planned(machine, study):
    run_id = start_run(study, machine)
    with connect().write() as connection:
        found = {stage.kind: stage for stage in stages.in_states(connection, run_id, "waiting")}
        runs.stop(connection, run_id, "cancelled")
    return found, ResolvedStudy.model_validate(runs.read(connect(), run_id).protocol)


@pytest.mark.slow
def test_trainings_side_by_side_give_the_weights_of_one_alone(
    machine, traps, shared_dataset, tmp_path, monkeypatch
):
    def weights(run_id):
        query = f"SELECT sha256 FROM stage_inputs WHERE run_id = {run_id} AND role = 'weights'"
        return {row["sha256"] for row in rows(query)}

    study = write_study(tmp_path, shared_dataset, seeds=[5, 6], targets=FP32)
    monkeypatch.setattr(shares, "cores", lambda: 2)
    holds = [traps.set(f"fine_tune net/quick/seed{seed}") for seed in (5, 6)]
    with ThreadPoolExecutor() as threads:
        running = threads.submit(run_study, study, machine)
        assert len({hold.caught() for hold in holds}) == 2
        traps.clear()
    together = weights(running.result())

    with connect().write() as connection:  # so that they are trained again
        connection.exec_driver_sql(
            "UPDATE ep_result SET key = 'forgotten' WHERE result_id IN (SELECT result_id FROM ep_training)"
        )
    monkeypatch.setattr(shares, "STAGE_BYTES", 1e15)
    assert weights(run_study(study, machine)) == together and len(together) == 2


def test_what_fits_beside_what(machine, shared_dataset, tmp_path, monkeypatch):
    stage, protocol = planned(machine, write_study(tmp_path, shared_dataset))
    monkeypatch.setattr(shares, "cores", lambda: 8)
    monkeypatch.setattr(shares, "STAGE_BYTES", 1)

    def fit(kind, *running, **changes):
        return shares.fitting(shares.options(replace(stage[kind], **changes), protocol, machine), running)

    monkeypatch.setattr(machine, "trainer", trainer)
    assert fit("fine_tune") == fit("fine_tune", Allocation(4)) == Allocation(4)
    assert (
        fit("fine_tune", Allocation(4), Allocation(1))
        is fit("benchmark", Allocation(1))
        is fit("pack", Allocation())
        is None
    )
    on_board = fit("benchmark", Allocation(4), ssh="me@orin")
    assert on_board and fit("build", on_board, ssh="me@orin") is None

    monkeypatch.setattr(machine, "trainer", lambda: trainer("cuda", 2))
    first = fit("fine_tune")
    second = fit("fine_tune", first)
    assert (first.gpu, second.gpu, fit("fine_tune", first, second)) == (0, 1, None)
    assert fit("build", first, runtime="tensorrt") is None


def test_keys_follow_the_device_and_its_arithmetic_but_not_the_spelling_of_a_number(
    machine, shared_dataset, tmp_path, monkeypatch
):
    stage, found = planned(machine, write_study(tmp_path, shared_dataset))[0], set()
    for one in (trainer(), trainer(auto="bfloat16"), trainer("cuda", 1), trainer("cuda", 2)):
        monkeypatch.setattr(machine, "trainer", lambda one=one: one)
        found.add(keys.resolve(stage["fine_tune"], {}, machine).key)
    assert len(found) == 3
    assert {"numpy", "pillow"} <= keys.resolve(stage["benchmark"], {}, machine).libraries.keys()
    assert hash_json({"a": [1, 2.5]}) == hash_json({"a": [1.0, 2.5]}) != hash_json({"a": [True, 2.5]})


@pytest.fixture
def suspended():
    """Another run's stage, stopped with Ctrl-Z while it holds the machine."""
    code = "from edgeproof.system.machine_lock import *\n"
    code += "with machine_lock(False, print): print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        os.kill(process.pid, signal.SIGSTOP)
        yield process
        process.kill()


def test_a_run_stays_with_its_suspended_process_however_long_it_is_silent(
    machine, shared_dataset, tmp_path, suspended
):
    run_id = start_run(write_study(tmp_path, shared_dataset), machine)

    def state_after_a_sweep():
        with connect().write() as connection:
            runs.sweep(connection)
            return runs.get(connection, run_id).state

    with connect().write() as connection:
        runs.change(
            connection, run_id, driver=processes._name_of(suspended.pid), driver_seen_at=datetime(2000, 1, 1)
        )
    assert state_after_a_sweep() == "running"
    suspended.kill()
    suspended.wait()
    assert state_after_a_sweep() == "interrupted"


def test_a_timing_behind_a_suspended_run_says_so_lets_others_pass_and_gives_up(
    machine, shared_dataset, tmp_path, suspended, monkeypatch
):
    monkeypatch.setattr(locks, "PRIORITY_SECONDS", 0)
    monkeypatch.setenv("EDGEPROOF_LEASE_SECONDS", "9")
    impatient = write_study(tmp_path, shared_dataset, targets=FP32, limits={"machine_wait_minutes": 0.01})
    run_id = run_study(impatient, machine, remeasure=True, expect="failed")
    (failed,) = rows(f"SELECT error FROM stages WHERE run_id = {run_id} AND state = 'failed'")
    assert (
        f"process {suspended.pid}, suspended" in failed["error"] and "machine_wait_minutes" in failed["error"]
    )

    run_id = start_run(write_study(tmp_path, shared_dataset, targets=FP32), machine, remeasure=True)
    timing = f"SELECT progress, started_at FROM stages WHERE run_id = {run_id} AND kind = 'benchmark'"
    with ThreadPoolExecutor() as threads:
        running = threads.submit(finish_run, run_id, machine)
        wait_for(lambda: "suspended" in (rows(timing)[0]["progress"] or ""))
        claimed_at = rows(timing)[0]["started_at"]
        with locks.machine_lock(False, print):
            suspended.kill()
    assert running.result() == "done" and rows(timing)[0]["started_at"] > claimed_at


def test_a_model_is_stored_once_as_weights_once_as_a_graph_and_once_in_int8(
    machine, shared_dataset, tmp_path
):
    study = write_study(tmp_path, shared_dataset, seeds=[7])
    expected = dry_run(study, remeasure=False)[1]
    run_id = run_study(study, machine)
    mine = f"SELECT stage_id FROM stages WHERE run_id = {run_id} AND seed = 7"
    sizes = rows(f"SELECT kind, n_bytes FROM artifacts WHERE stage_id IN ({mine})")
    (weights,) = (row["n_bytes"] for row in sizes if row["kind"] == "weights")
    assert sum(row["n_bytes"] for row in sizes) < 3 * weights
    assert not (settings.home() / "cache").exists()
    assert 2 * weights < expected.n_bytes < 4 * weights and dry_run(study, remeasure=False)[1].n_bytes == 0
    assert estimate.at_the_start(connect(), run_id, machine) is None
