"""The commands as a user types them, each with a temporary Prefect server."""

import json
import subprocess
import sys

import pytest

from tests.servers import edgeproof, has_ended
from tests.support import computed, rows, write_study
from tests.trapping import wait_for


def command(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "edgeproof", *map(str, arguments)], capture_output=True, text=True
    )
    print(done.stdout, done.stderr)
    assert "Traceback" not in done.stderr and "prefect" not in done.stderr.lower()
    return done


@pytest.mark.slow
def test_a_study_survives_kill_9_and_a_failed_stage(home, traps, shared_dataset, tmp_path):
    study = write_study(tmp_path, shared_dataset)

    hold = traps.set("evaluate")
    with edgeproof(tmp_path / "first.log", "run", study) as first:
        hold.caught()
        family = first.family()
        first.popen.kill()
        wait_for(lambda: all(map(has_ended, family)))  # the child process and the server go by themselves
    hold.release()
    assert json.loads(command("status", "--json").stdout)["state"] == "interrupted"
    assert rows("SELECT * FROM results") == []

    bug = traps.set("quantize", "bug")
    second = command("run", study)
    assert second.returncode == 1
    assert "fine_tune net/quick/seed0" in computed(1) and computed(1) & computed(2) == {"audit"}
    assert [row["precision"] for row in rows("SELECT precision FROM results WHERE p99_ms > 0")] == ["fp32"]
    (failed,) = rows("SELECT stage_id FROM stages WHERE state = 'failed'")
    status = command("status", "tiny").stdout
    assert "a planted bug" in status and f"edgeproof retry {failed['stage_id']}" in status

    bug.release()
    before = {row["name"]: row["attempts"] for row in rows("SELECT * FROM stages WHERE run_id = 2")}
    retried = command("retry", failed["stage_id"], "--json")
    assert retried.returncode == 0
    assert {
        s["name"] for s in json.loads(retried.stdout)["stages"] if s["attempts"] != before[s["name"]]
    } == {
        "quantize net/quick/seed0 cpu",
        "build net/quick/seed0 cpu int8",
        "validate net/quick/seed0 cpu int8 val",
        "evaluate net/quick/seed0 cpu int8 test",
        "benchmark net/quick/seed0 cpu int8",
        "verdict",
    }
    assert command("retry", failed["stage_id"]).returncode == 2

    gated = command("run", write_study(tmp_path, shared_dataset, requirements={"top1": 0.999}), "--gate")
    assert gated.returncode == 1 and "The gate failed" in gated.stderr
    assert computed(3) == {"audit", "verdict"}
    assert list((home / "scratch").iterdir()) == []


def test_ctrl_c_stops_a_run_cleanly(home, traps, shared_dataset, tmp_path):
    hold = traps.set("audit")
    with edgeproof(tmp_path / "run.log", "run", write_study(tmp_path, shared_dataset)) as running:
        hold.caught()
        family = running.family()
        assert running.press_ctrl_c() == 130
        assert all(map(has_ended, family)) and "Traceback" not in running.output()
        assert "What had finished is kept" in running.output()
    assert rows("SELECT state FROM runs") == [{"state": "interrupted"}]


def test_a_run_ends_when_a_service_manager_signals_all_of_its_processes(
    home, traps, shared_dataset, tmp_path
):
    hold = traps.set("audit")
    with edgeproof(tmp_path / "run.log", "run", write_study(tmp_path, shared_dataset)) as running:
        hold.caught()
        family = running.family()
        for member in family:
            member.terminate()
        wait_for(lambda: all(map(has_ended, family)), seconds=45)
        assert "Traceback" not in running.output()
    assert "interrupted" in command("status").stdout


def test_a_pool_needs_a_server(home, shared_dataset, tmp_path):
    refused = subprocess.run(
        [sys.executable, "-m", "edgeproof", "run", write_study(tmp_path, shared_dataset, pool="gpu")],
        capture_output=True,
    )
    assert refused.returncode == 2 and b"edgeproof up" in refused.stderr


@pytest.mark.parametrize("arguments", [["--help"], ["status"], ["sql", "SELECT * FROM results"]])
def test_commands_that_only_read_import_nothing_heavy(home, arguments):
    code = f"from edgeproof.cli.app import main; import sys; main({arguments}); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1].split())
    assert "edgeproof" in modules and not modules & {
        "prefect",
        "torch",
        "pandas",
        "scipy",
        "onnxruntime",
        "numpy",
    }
