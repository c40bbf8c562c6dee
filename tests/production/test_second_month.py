"""The second month, on real stages. The tests share one home, and each goes on from the one before."""

import csv
import hashlib
import json
import shutil
from types import SimpleNamespace

import pytest
from PIL import ImageEnhance
from safetensors.numpy import load_file

from edgeproof.cli.app import main
from edgeproof.db import runs
from edgeproof.db.connect import connect
from edgeproof.flows.alerts import VARIABLE, send_alerts
from edgeproof.queries.verdicts import load_verdict
from edgeproof.scheduler.machine import Machine
from tests.flows.team import ended_run, patch_api, start_up
from tests.production.support import SECRET, add_pictures, receiver, score
from tests.servers import free_port, prefect_api
from tests.support import QUICK_TIMING, picture, rows, run_study, tiny_study, write_study
from tests.trapping import wait_for

OLD, NEW = ["apple", "kiwi", "orange"], ["banana", "cherry"]  # the new ones sort into the middle
LABELS = {name: label for label, name in enumerate([*OLD, *NEW])}
KEYS = {
    "name": "shelf",
    "configs": [{"name": "quick", "epochs": 8, "image_size": 32, "augment": "none", "batch_size": 12}],
    "targets": [{"name": "cpu", "precisions": ["int8"], "timing": QUICK_TIMING, "threads": 1}],
    "requirements": {"max_class_drop": 0.5},
    "min_gain": 0.25,  # 70 test images cannot show that a file trails by less
}


def add_class(data, name, start=0):
    for offset, (split, count) in enumerate({"train": 20, "val": 4, "test": 20}.items()):
        first = 1000 * offset + start
        add_pictures(data / split / name, LABELS[name], range(first, first + count))


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    folder = tmp_path_factory.mktemp("month")
    with pytest.MonkeyPatch.context() as patch, receiver() as (url, messages):
        patch.setenv("EDGEPROOF_HOME", str(folder / "home"))
        patch.setenv(VARIABLE, url)
        with Machine() as machine:

            def run(**keys):
                (folder / "run.yaml").write_text(json.dumps(tiny_study(folder / "data") | KEYS | keys))
                run_id = run_study(folder / "run.yaml", machine)
                return run_id, load_verdict(connect(), run_id)

            yield SimpleNamespace(folder=folder, url=url, messages=messages, machine=machine, run=run)


@pytest.fixture
def command(capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        assert main(list(map(str, arguments))) == status, capsys.readouterr()
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in arguments else out + err

    return run


def pause_schedules(url):
    for found in prefect_api(url, "deployments/filter"):
        if found["schedules"]:
            patch_api(url, f"deployments/{found['id']}", {"paused": True})


def on_a_schedule(url, study, *arguments):
    """Deploy with these arguments, and return the id of the first run that the schedule starts."""
    latest = rows("SELECT max(run_id) AS n FROM runs")[0]["n"]
    assert main([*map(str, arguments), "--cron", "* * * * *"]) == 0
    wait_for(lambda: rows(f"SELECT 1 FROM runs WHERE run_id > {latest}"), seconds=600)
    pause_schedules(url)
    run_id, state = ended_run(study)
    pause_schedules(url)  # which deletes any run that Prefect's scheduler added during the first pause
    assert state == "done"
    return run_id


def test_the_story(month, command):
    data, bundle = month.folder / "data", month.folder / "bundle"

    def outputs(run_id, *flags):
        metrics = command("export", run_id, "--to", bundle, "--json", *flags)
        return metrics["release"], (bundle / "labels.txt").read_text().split()

    for name in OLD:
        add_class(data, name)
    month.first, verdict = month.run()
    assert verdict.qualifies
    released = command("promote", "shelf", "--json")
    assert outputs(month.first) == (1, OLD)
    assert released["sha256"] == hashlib.sha256((bundle / "model.onnx").read_bytes()).hexdigest()

    # Two new classes and more images. The kiwis to train on are filed under apple, and one apple under kiwi.
    for name in NEW:
        add_class(data, name)
    add_pictures(data / "test/orange", LABELS["orange"], range(5000, 5010))
    misfiled = sorted(data.glob("train/kiwi/*"))
    add_pictures(data / "train/kiwi", LABELS["apple"], [6000])
    for file in misfiled:
        file.rename(data / "train/apple" / file.name)
    # Two images that production learned from are now test images, one of them saved anew.
    (data / "train/orange/2-0.png").rename(data / "test/orange/moved.png")
    (data / "train/orange/2-1.png").unlink()
    picture(2, 1).save(data / "test/orange/saved-anew.jpg", quality=90)
    # On a worker, each stage costs a process. So they run here first, in a run that leaves the history.
    rehearsal, _ = month.run()
    with connect().write() as connection:
        runs.change(connection, rehearsal, study="rehearsal")

    for name in OLD:
        add_pictures(month.folder / "calm", LABELS[name], range(9000, 9010))
    _, by_hand = score("shelf", month.folder / "calm", month.machine)

    up, url, _ = start_up(month.folder / "up.log", free_port())
    with up:
        scheduled = on_a_schedule(url, "shelf", "deploy", write_study(month.folder, data, **KEYS))
        wait_for(lambda: rows("SELECT 1 FROM alerts WHERE delivered"))
        scoring = on_a_schedule(url, "shelf.field", "score", "shelf", month.folder / "calm")
    assert command("report", scoring, "--json")["shifts"] == by_hand.model_dump()["shifts"]
    verdict = load_verdict(connect(), scheduled)
    (target,) = verdict.targets
    standing = target.candidates[0].against_production
    assert target.decision.answer == "keep_production" and "kiwi" in target.decision.headline
    assert standing.worse_classes[0].name == "kiwi"
    assert ([one.name for one in standing.new_classes], standing.n_images) == (NEW, 70)
    assert {pair.path for pair in verdict.test.leaks} == {
        "test/orange/moved.png",
        "test/orange/saved-anew.jpg",
    }
    send_alerts(connect(), scheduled)  # as a second process that saw the run end would
    (message,) = month.messages
    assert message["title"] == f"shelf: {target.decision.headline}"
    assert "/runs/flow-run/" in message["message"]
    assert "recommends nothing" in command("promote", "shelf", status=2)
    assert "kiwi" in command("report", "shelf", "--html", month.folder / "kept.html")

    (data / "train/kiwi/0-6000.png").unlink()
    for file in misfiled:
        (data / "train/apple" / file.name).rename(file)
    month.mended, verdict = month.run(models=[{"name": "net", "weights": "production"}])
    assert verdict.qualifies and verdict.test.earlier_runs == 3  # the first had most of these images too
    send_alerts(connect(), month.mended)
    assert len(month.messages) == 2 and f"edgeproof promote {month.mended}" in month.messages[1]["message"]
    assert command("promote", month.mended, "--json")["warnings"] == []
    assert outputs(month.mended, "--weights") == (2, [*OLD, *NEW])
    assert load_file(bundle / "weights.safetensors")["fc.bias"].shape == (5,)

    # Freeing all but the newest run leaves what a rollback needs.
    command("gc", "--keep", "1", "--delete")
    assert "does not know banana and cherry" in command("promote", month.first)
    assert outputs(month.first) == (3, OLD)
    assert rows('SELECT "release", run_id, in_production, sha256 FROM releases ORDER BY 1')[::2] == [
        {"release": n, "run_id": month.first, "in_production": n == 3, "sha256": released["sha256"]}
        for n in (1, 3)
    ]
    assert "already, as release 3" in command("promote", month.first)
    # The study's name means its file in production. The withdrawn one leaves only by its id, and says so.
    assert outputs("shelf") == (3, OLD) and command("export", "--to", bundle, "--json")["release"] == 3
    assert command("export", month.mended, "--to", month.folder / "withdrawn", "--json")["withdrawn"]
    readme = (month.folder / "withdrawn/README.md").read_text()
    assert "no longer in production" in readme and "promoted to production" not in readme
    assert not any(SECRET.encode() in file.read_bytes() for file in month.folder.glob("home/edgeproof.db*"))


def test_runs_on_a_grown_test_set_can_be_compared(month, command):
    sides = f"{month.first}:net", f"{month.mended}:net"
    assert "--common" in command("compare", *sides, status=2)
    assert command("compare", *sides, "--common", "--json")["n_images"] == 60
    assert command("diff", month.first, month.mended, "--json")["classes_added"] == NEW


def test_labelled_photographs_give_the_change_by_class_and_slice(month):
    """The test images themselves must score as the verdict said, here in the file's own INT8."""
    field = month.folder / "labelled"
    for name in OLD:
        add_pictures(field / "day" / name.upper(), LABELS[name], range(2000, 2020))
    _, report = score("shelf", field, month.machine)
    assert (report.release, report.drifted, report.change.value) == (3, False, 0)
    assert report.top1 == rows('SELECT top1 FROM releases WHERE "release" = 3')[0]["top1"]

    add_pictures(field / "night/kiwi", LABELS["apple"], range(7000, 7040))
    add_pictures(field / "night/plum", 5, range(3))
    run_id, report = score("shelf", field, month.machine)
    assert report.clearly_worse and (report.n_labelled, report.unknown_classes) == (100, {"plum": 3})
    worse = rows(f"SELECT part, value FROM field_parts WHERE run_id = {run_id} AND clearly_worse ORDER BY 1")
    assert [tuple(row.values()) for row in worse] == [("class", "kiwi"), ("folder", "night")]
    kinds = {row["kind"] for row in rows(f"SELECT kind FROM stages WHERE run_id = {run_id}")}
    assert kinds.isdisjoint({"fine_tune", "benchmark", "audit"})


def test_dark_photographs_are_drift_and_their_list_can_be_filled_in(month, command):
    field, bundle = month.folder / "field", month.folder / "bundle"
    for label in range(3):
        add_pictures(
            field, label, range(8000, 8025), lambda image: ImageEnhance.Brightness(image).enhance(0.6)
        )
    (field / "half-written.jpg").write_bytes(b"\xff\xd8")
    (field / "0-8000.png").rename(field / "=1<b>.png")
    sent = len(month.messages)
    found = command("score", bundle, field, "--json", "--to-label", field / "todo.csv")
    assert (found["top1"], found["drifted"], list(found["unreadable"])) == (None, True, ["half-written.jpg"])
    assert "darker" in found["reason"] and found["release"] == 3
    (message,) = month.messages[sent:]
    assert "drifted" in message["title"] and f"edgeproof report {found['run_id']}" in message["message"]
    command("report", found["run_id"], "--html", month.folder / "field.html")
    page = (month.folder / "field.html").read_text("utf-8")
    assert page.count("<img") > 48 and "=1<b>" not in page

    header, *todo = csv.reader((field / "todo.csv").read_text("utf-8").splitlines())
    filled = [[path, OLD[int(path[2]) if path[2] != "=" else 0], guess] for path, _, guess in todo[:30]]
    (field / "todo.csv").write_text("\n".join(map(";".join, [header, *filled, *todo[30:]])), "utf-8")
    _, report = score(month.first, field / "todo.csv", month.machine)
    assert (report.n_images, report.n_labelled) == (48, 30)
    assert (report.drifted, report.change, report.tone) == (False, None, "open")
    assert "picked for being hard" in report.headline
    assert report.top1 == pytest.approx(sum(label == guess for _, label, guess in filled) / 30)
    assert "exists" in command("score", "shelf", field, "--to-label", field / "todo.csv", status=2)
    shutil.rmtree(bundle)
    assert "not a whole bundle" in command("score", bundle, field, status=2)


def test_a_failed_run_is_told_once_and_a_failed_message_shows_no_secret(month, monkeypatch, capsys, caplog):
    field = month.folder / "empty-files"
    field.mkdir()
    (field / "1.jpg").touch()
    run_id, _ = score("shelf", field, month.machine, expect="failed")
    monkeypatch.setenv(VARIABLE, f"nonsense://{SECRET} {month.url}-broken {month.url}")
    sent = len(month.messages)
    for _ in range(2):
        send_alerts(connect(), run_id)
    _, told = month.messages[sent:]  # the first is the one that was refused
    assert told["type"] == "failure" and "No photograph" in told["message"]
    said = capsys.readouterr().err
    assert "URL 1" in said and "URL 2" in said and SECRET not in said + caplog.text
