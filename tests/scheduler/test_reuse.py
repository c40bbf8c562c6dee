"""A run computes what its change calls for, and nothing else."""

import json
import subprocess

import pytest

from edgeproof.cli.app import main
from edgeproof.db import upkeep
from edgeproof.db.connect import connect
from edgeproof.db.store import Store
from edgeproof.scheduler.freeze import git_commit
from tests.support import computed, picture, rows, run_study, write_study

ALWAYS = {"audit", "verdict"}


@pytest.fixture(scope="module", autouse=True)
def first(bench, shared_dataset, tmp_path_factory):
    return run_study(write_study(tmp_path_factory.mktemp("study"), shared_dataset), bench[0])


def kinds(run_id):
    return {name.split()[0] for name in computed(run_id)} - ALWAYS


def test_another_name_threshold_and_folder_compute_nothing(machine, first, dataset, tmp_path):
    again = run_study(write_study(tmp_path, dataset, name="other", requirements={"top1": 0.1}), machine)
    assert computed(again) == ALWAYS
    results = "SELECT evaluation_id, top1, p99_ms FROM results WHERE run_id = {} ORDER BY evaluation_id"
    assert rows(results.format(again)) == rows(results.format(first)) != []


def test_a_new_seed_computes_only_its_own_stages_as_the_dry_run_said(machine, dataset, tmp_path, capsys):
    study = write_study(tmp_path, dataset, seeds=[0, 1])
    runs_before = rows("SELECT run_id FROM runs")
    assert main(["run", str(study), "--dry-run", "--json"]) == 0
    listed = {stage["name"] for stage in json.loads(capsys.readouterr().out)["stages"] if not stage["reused"]}
    assert rows("SELECT run_id FROM runs") == runs_before

    new = computed(run_study(study, machine))
    assert "fine_tune net/quick/seed1" in new and new <= listed
    assert all("seed1" in name for name in listed - ALWAYS)


def test_a_changed_test_image_is_evaluated_without_training(machine, dataset, tmp_path):
    picture(0, 777).save(dataset / "test" / "apple" / "0.png")
    assert kinds(run_study(write_study(tmp_path, dataset), machine)) == {"pack", "reference", "evaluate"}


def test_a_changed_training_image_retrains(machine, dataset, tmp_path):
    picture(0, 778).save(dataset / "train" / "apple" / "0.png")
    assert {"fine_tune", "export", "calibrate", "evaluate"} <= kinds(
        run_study(write_study(tmp_path, dataset), machine)
    )


def test_remeasure_adds_timings_and_leaves_the_old_runs_theirs(machine, first, dataset, tmp_path):
    timings = "SELECT benchmark_id FROM latency WHERE run_id = {}"
    old = rows(timings.format(first))
    again = run_study(write_study(tmp_path, dataset), machine, remeasure=True)
    assert kinds(again) == {"benchmark"}
    assert rows(timings.format(first)) == old
    assert not any(row in old for row in rows(timings.format(again)))


def test_a_damaged_artifact_is_computed_again(machine, first, dataset, tmp_path):
    engine = rows(f"SELECT sha256 FROM stage_inputs WHERE run_id = {first} AND role = 'engine' LIMIT 1")[0][
        "sha256"
    ]
    with connect().write() as connection:
        connection.exec_driver_sql("UPDATE ep_chunk SET data = x'00' WHERE sha256 = ?", (engine,))
    assert upkeep.check(Store(connect())).damaged == [engine]
    assert kinds(run_study(write_study(tmp_path, dataset), machine)) == {"build"}
    assert upkeep.check(Store(connect())).damaged == []


def test_each_stage_records_what_made_it(first):
    stages = {row["kind"]: row for row in rows(f"SELECT * FROM stages WHERE run_id = {first}")}
    for stage in stages.values():
        assert stage["host"] and stage["device"] and stage["edgeproof_version"] and stage["seconds"] > 0
    assert "torch" in json.loads(stages["fine_tune"]["libraries"])
    assert "onnxruntime" in json.loads(stages["evaluate"]["libraries"])


def test_the_studys_commit_is_found_and_marked_when_dirty(tmp_path):
    def git(*arguments):
        command = ["git", "-C", tmp_path, "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
        return subprocess.check_output(command, text=True).strip()

    assert git_commit(tmp_path) is None
    (tmp_path / "study.yaml").write_text("one")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"], ["tag", "-am", "v1", "v1"]):
        git(*arguments)
    assert git_commit(tmp_path) == git("rev-parse", "HEAD")
    (tmp_path / "study.yaml").write_text("two")
    assert git_commit(tmp_path) == git("rev-parse", "HEAD") + "-dirty"
