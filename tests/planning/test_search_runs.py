"""A search on real stages. `test_search_choices.py` has its strategy."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace
from uuid import uuid4

import pytest
from PIL import ImageOps
from ruamel.yaml import YAML
from sqlalchemy import select

from edgeproof.api.runs import write_winner
from edgeproof.cli.app import main
from edgeproof.cli.outcome import conclude
from edgeproof.db import runs, stages
from edgeproof.db.connect import connect
from edgeproof.db.tables import core
from edgeproof.db.tables.search import ValidationScore
from edgeproof.flows.summary import closing_words, publish_artifacts
from edgeproof.queries.verdicts import load_verdict
from edgeproof.scheduler.advance import advance
from edgeproof.scheduler.child import Listener
from edgeproof.scheduler.drive import drive
from edgeproof.scheduler.execute import execute_stage
from edgeproof.scheduler.machine import Machine
from edgeproof.study.load import load_study
from tests.data.images import scene, write
from tests.support import (
    CLASSES,
    QUICK_TIMING,
    computed,
    make_dataset,
    rows,
    run_study,
    start_run,
    tiny_study,
    write_study,
)
from tests.trapping import Traps

KEYS = {
    "search": {"minutes": 60},
    "models": [
        {"name": "broken", "weights": "timm:test_efficientnet", "pretrained": False},
        {"name": "net", "weights": "timm:test_resnet", "pretrained": False},
    ],
    "configs": [
        {"name": "few", "epochs": 7, "lr": 0.003, "image_size": 32, "augment": "none", "batch_size": 12}
    ],
    "targets": [{"name": "cpu", "precisions": ["int8"], "timing": QUICK_TIMING, "threads": 1}],
    "calibration": {"images": 24, "method": "minmax", "fp32_kept": 0.1},
    "requirements": {"top1": 0.05, "size_mb": 50},
}


def finalists(run_id):
    return rows(
        f"SELECT candidate, val_top1 FROM planned_candidates WHERE run_id = {run_id} AND reason IS NULL"
    )


def run_one_round(study, machine):
    """Stop the run, as a kill would, once it has computed the stages of one more round."""
    db, run_id, started = connect(), start_run(study, machine), []

    def execute(stage, share):
        is_work = stage.kind not in ("audit", "verdict") and "broken" not in stage.name
        started.extend([len(rows(f"SELECT * FROM rounds WHERE run_id = {run_id}"))] * is_work)
        if len(set(started)) > 1:
            with db.write() as connection:
                runs.stop(connection, run_id, "interrupted")
        execute_stage(db, stage.stage_id, machine, Listener(), share)

    return run_id, drive(db, run_id, machine, lambda: advance(db, run_id), execute)


@pytest.fixture(scope="module")
def searched(tmp_path_factory, shared_dataset):
    folder = tmp_path_factory.mktemp("search")
    with pytest.MonkeyPatch.context() as patch, Machine() as machine:
        patch.setenv("EDGEPROOF_HOME", str(folder / "home"))
        Traps(tmp_path_factory.mktemp("traps"), patch).set("export_untrained broken", "bug")
        study = write_study(folder, shared_dataset, **KEYS)
        run_id = run_study(study, machine)
        yield study, run_id, machine


def test_it_ships_a_finalist_and_says_why_the_others_were_dropped(searched):
    _, run_id, _ = searched
    (finalist,) = finalists(run_id)
    assert rows(f"SELECT candidate FROM verdicts WHERE run_id = {run_id}") == [
        {"candidate": finalist["candidate"]}
    ]
    assert len(rows(f"SELECT * FROM evaluations WHERE run_id = {run_id}")) == 1
    reasons = rows(
        f"SELECT model, reason FROM planned_candidates WHERE run_id = {run_id} AND reason IS NOT NULL"
    )
    assert len(reasons) == 2 and all(
        ("a planted bug" in row["reason"]) == (row["model"] == "broken") for row in reasons
    )
    assert (
        stages.read(
            connect(), rows("SELECT stage_id FROM stages WHERE kind = 'export_untrained'")[0]["stage_id"]
        ).state
        == "dropped"
    )


def test_the_verdict_holds_all_that_was_tried(searched):
    _, run_id, _ = searched
    search = load_verdict(connect(), run_id).search
    assert [one.finalist for one in search.tried].count(True) == 1 and len(search.tried) == 3
    assert "It trained for 7 epochs" in search.account and not search.ran_out


def test_where_nothing_is_fast_enough_the_terminal_says_that_none_qualifies(
    searched, shared_dataset, tmp_path, capsys
):
    keys = KEYS | {"models": KEYS["models"][1:], "requirements": {"p99_ms": 0.0001}}
    run_id = run_study(write_study(tmp_path, shared_dataset, **keys), searched[2])
    capsys.readouterr()
    assert conclude(run_id, json=False, gate=True) == 1
    printed = capsys.readouterr().out
    assert printed.index("None qualifies on cpu.") < printed.index("The search trained nothing.")


def test_it_aims_at_what_is_required_and_a_new_aim_trains_nothing(searched, shared_dataset, tmp_path):
    keys = KEYS | {"requirements": {"size_mb": 50, "classes": {"apple": {"precision": 0.5}}}}
    run_id = run_study(write_study(tmp_path, shared_dataset, **keys), searched[2])
    account = load_verdict(connect(), run_id).search.account
    assert "precision" in account and "apple" in account
    kinds = {name.split()[0] for name in computed(run_id)}
    assert "objective" in kinds and "fine_tune" not in kinds


def test_a_search_with_no_validation_image_stops_before_it_trains(searched, tmp_path):
    data = make_dataset(tmp_path / "data", train=1, val=0, test=2)
    run_id = run_study(write_study(tmp_path, data, **KEYS), searched[2], expect="failed")
    (audit,) = rows(f"SELECT * FROM stages WHERE run_id = {run_id} AND kind <> 'verdict'")
    assert "chooses by validation images" in audit["error"]


def test_the_winners_study_is_the_same_file_with_no_search(searched):
    study, run_id, machine = searched
    write_winner(run_id, study)
    again = run_study(study.with_name("study-winner.yaml"), machine)
    assert {name.split()[0] for name in computed(again)} == {"audit", "reference", "verdict"}
    assert len(rows(f"SELECT DISTINCT evaluation_id FROM results WHERE run_id IN ({run_id}, {again})")) == 1


def test_scrambled_test_labels_change_no_finalist_and_train_nothing(searched, dataset, tmp_path):
    _, run_id, machine = searched
    (dataset / "test").rename(tmp_path / "test")
    for old, new in zip(CLASSES, CLASSES[1:] + CLASSES[:1], strict=True):
        shutil.copytree(tmp_path / "test" / old, dataset / "test" / new)
    scrambled = run_study(write_study(tmp_path, dataset, **KEYS), machine)
    assert finalists(scrambled) == finalists(run_id)
    assert {name.split()[0] for name in computed(scrambled)} == {"audit", "pack", "evaluate", "verdict"}


def test_a_search_that_is_interrupted_resumes_and_repeats_no_work(searched, shared_dataset, tmp_path):
    study, first, machine = searched
    keys = KEYS | {"models": KEYS["models"][1:], "seeds": [1]}  # another seed, so it has to train again
    study, run_ids = write_study(tmp_path, shared_dataset, **keys), []
    while (attempt := run_one_round(study, machine))[1] == "interrupted":
        run_ids.append(attempt[0])
        assert len(run_ids) < 5
    work = [name for run_id in (*run_ids, attempt[0]) for name in computed(run_id) if "/" in name]
    assert run_ids and attempt[1] == "done" and len(work) == len(set(work))
    assert [name.split()[0] for name in work].count("fine_tune") == 1
    assert finalists(attempt[0])[0]["candidate"] == finalists(first)[0]["candidate"]


def test_find_keeps_a_links_name_and_never_replaces_an_edited_study(
    shared_dataset, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("edgeproof.cli.run.run", lambda study, **flags: 0)
    (tmp_path / "shelf").symlink_to(shared_dataset)
    command = [
        "find",
        "shelf",
        "--good",
        "apple",
        "--max-missed",
        "0.1",
        "--region",
        "0,0,32,32",
        "--folds",
        "3",
        "--p99-ms",
        "30",
        "--minutes",
    ]
    assert main([*command, "5"]) == main([*command, "15"]) == 0
    study, text = load_study(file := tmp_path / "shelf.yaml"), file.read_text()
    assert (study.search.minutes, study.requirements.max_missed, study.requirements.p99_ms) == (15, 0.1, 30)
    assert (study.dataset.good, study.dataset.region, study.dataset.folds) == (["apple"], (0, 0, 32, 32), 3)
    assert len(study.models) > 3 and study.dataset.min_val_images and "path: ./shelf" in text

    file.write_text(edited := text.replace("p99_ms: 30", "p99_ms: 20"))
    assert main([*command, "5", "--dry-run"]) == main(["find", "shelf", "--top1", "90"]) == 2
    assert "such as 0.9" in capsys.readouterr().err and file.read_text() == edited


def test_an_edited_winners_study_is_kept(searched, tmp_path):
    write_winner(searched[1], tmp_path / "mine.yaml")
    file = tmp_path / "mine-winner.yaml"
    file.write_text(edited := file.read_text().replace("seeds: [0]", "seeds: [0, 1, 2]"))
    write_winner(searched[1], tmp_path / "mine.yaml")
    assert file.read_text() == edited and "[0, 1, 2]" in edited


def test_the_ui_gets_the_winners_study_and_the_next_command(searched):
    created = []
    client = SimpleNamespace(read_artifacts=lambda **filters: [], create_artifact=created.append)
    publish_artifacts(client, connect(), replace(runs.read(connect(), searched[1]), flow_run_id=str(uuid4())))
    (winner,) = (artifact for artifact in created if artifact.key.endswith("-winner"))
    assert YAML(typ="safe").load(winner.data)["only"] == ["net/few-32px-full"]
    assert f"edgeproof export {searched[1]} --to" in closing_words(connect(), searched[1])[2]


def test_two_photographs_of_a_part_count_once_with_no_setting(home, tmp_path):
    names = [
        f"{split}/{label}/{at}" for split in ("train", "val", "test") for label in "ab" for at in range(8)
    ]
    parts = {name: scene(seed) for seed, name in enumerate(names)}
    data = write(tmp_path / "data", {f"{name}.png": part for name, part in parts.items()})
    write(data, {f"{name}-again.png": ImageOps.mirror(part) for name, part in parts.items()})
    keys = {
        "dataset": {"path": str(data), "min_val_images": 0},
        "models": KEYS["models"][1:],
        "targets": [KEYS["targets"][0] | {"precisions": ["fp32"]}],
    }
    study = tmp_path / "study.yaml"
    study.write_text(json.dumps(tiny_study(data, **KEYS) | keys))
    run_study(study)
    objectives = select(core.stage.c.result_id).where(core.stage.c.kind == "objective")
    with connect().read() as connection:
        info = connection.scalar(select(core.result.c.info).where(core.result.c.result_id.in_(objectives)))
    score = ValidationScore.model_validate(info)
    assert score.training_parts == {"a": 8, "b": 8}
    of_unrelated_images = (score.top1 * (1 - score.top1) / 32) ** 0.5
    assert score.error > 1.15 * of_unrelated_images
