"""A stage kind is one new file. A runtime and a policy are each one file and one registration."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import edgeproof as package
from tests.servers import edgeproof, has_ended
from tests.support import QUICK_TIMING, rows, write_study
from tests.trapping import wait_for

ADDITIONS = [
    ("runtimes/twin.py", "study/runtimes.py", "RUNTIMES = {", '"twin": RuntimeKind("twin:Twin"),'),
    ("planning/policies/lightest.py", "planning/policies/__init__.py", "POLICIES = (", '"lightest",'),
]


def test_a_study_runs_with_all_three_through_a_kill_and_a_resume(
    home, traps, shared_dataset, tmp_path, monkeypatch
):
    copy = shutil.copytree(Path(package.__file__).parent, tmp_path / "code" / "edgeproof")
    shutil.copy(Path(__file__).parent / "plugins" / "weigh.py", copy / "tasks")
    for file, registry, opening, entry in ADDITIONS:
        shutil.copy(Path(__file__).parent / "plugins" / Path(file).name, copy / file)
        (copy / registry).write_text((copy / registry).read_text().replace(opening, opening + entry))
    monkeypatch.setenv("PYTHONPATH", f"{copy.parent}{os.pathsep}{os.environ['PYTHONPATH']}")
    monkeypatch.chdir(tmp_path)
    study = write_study(
        tmp_path,
        shared_dataset,
        name="light",
        models=[
            {"name": name, "weights": f"timm:test_{name}", "pretrained": False}
            for name in ("resnet", "efficientnet")
        ],
        targets=[{"name": "box", "runtime": "twin", "precisions": ["fp32"], "timing": QUICK_TIMING}],
    )

    hold = traps.set("evaluate")
    with edgeproof(tmp_path / "first.log", "run", study) as first:
        hold.caught()
        family = first.family()
        first.popen.kill()
        wait_for(lambda: all(map(has_ended, family)))
    hold.release()
    (killed,) = rows("SELECT stage_id FROM stages WHERE kind = 'evaluate'")
    command = [sys.executable, "-m", "edgeproof", "retry", str(killed["stage_id"]), "--json"]
    resumed = json.loads(subprocess.check_output(command))

    assert resumed["state"] == "done" and "Judge the lightest." in first.output()
    assert [stage["attempts"] for stage in resumed["stages"] if stage["kind"] in ("fine_tune", "weigh")] == [
        1
    ] * 4
    assert rows("SELECT round, summary FROM rounds ORDER BY round") == [
        {"round": 1, "summary": "Weigh them."},
        {"round": 2, "summary": "Judge the lightest."},
    ]
    assert rows("SELECT model, dropped_in_round, reason FROM planned_candidates ORDER BY model") == [
        {"model": "efficientnet", "dropped_in_round": None, "reason": None},
        {"model": "resnet", "dropped_in_round": 2, "reason": "Heavier."},
    ]
    assert rows("SELECT model, runtime FROM results") == [{"model": "efficientnet", "runtime": "twin"}]
    (target,) = resumed["verdict"]["targets"]
    assert [one["model"] for one in target["candidates"]] == ["efficientnet"] and not target["incomplete"]
