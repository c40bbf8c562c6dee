"""A real inspection in folds, and what a study's earlier runs do to its bounds."""

import json

import pytest

from edgeproof.db.connect import connect
from edgeproof.queries.verdicts import load_verdict
from edgeproof.scheduler.machine import Machine
from tests.support import QUICK_TIMING, make_dataset, rows, run_study, tiny_study

TARGETS = [{"name": "cpu", "precisions": ["fp32"], "timing": QUICK_TIMING, "threads": 1}]
CONFIG = {"epochs": 1, "image_size": 32, "augment": "none", "batch_size": 12}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspection")
    data = make_dataset(folder / "data", ("free", "crack", "fray"), train=9, val=3, test=6)

    def run(dataset=(), **keys):
        study = tiny_study(data, targets=TARGETS, **keys)
        study["dataset"] |= {"good": "free", **dict(dataset)}
        (folder / "study.yaml").write_text(json.dumps(study))
        return run_study(folder / "study.yaml", machine)

    with pytest.MonkeyPatch.context() as patch, Machine() as machine:
        patch.setenv("EDGEPROOF_HOME", str(folder / "home"))
        yield run, data, folder / "home"


@pytest.fixture
def study(run, monkeypatch):
    monkeypatch.setenv("EDGEPROOF_HOME", str(run[2]))
    return run[0]


def test_each_fold_is_judged_by_a_model_and_a_rule_that_read_only_that_folds_splits(run, study):
    configs = [{"name": "first", **CONFIG}, {"name": "more", "continue_from": "first", **CONFIG}]
    run_id = study(
        {"folds": 2}, name="folded", configs=configs, only=["net/more"], requirements={"max_missed": 0.5}
    )
    tested = rows(f"SELECT path FROM results JOIN predictions USING (evaluation_id) WHERE run_id = {run_id}")
    assert len(tested) == len({row["path"] for row in tested}) == 54
    assert rows(f"SELECT n_parts FROM requirements WHERE run_id = {run_id}") == [{"n_parts": 36}]
    sources = rows(
        "SELECT s.name, i.role, t.kind, t.config FROM stage_inputs i"
        " JOIN stages s ON s.stage_id = i.stage_id JOIN stages t ON t.stage_id = i.input_stage_id"
        f" WHERE s.run_id = {run_id} AND s.config LIKE '%@fold2'"
    )
    assert "first@fold2" in {row["config"] for row in sources}
    outside = {(row["kind"], row["role"]) for row in sources if not (row["config"] or "").endswith("@fold2")}
    assert {source for source in outside if source[0] != "folds"} == {("audit", "units")}
    # A test split drawn from the training images is no fresh one: the folds were judged on those.
    redrawn = study({"path": str(run[1] / "train")}, name="folded", configs=configs[:1])
    assert load_verdict(connect(), redrawn).targets[0].earlier_files == 1


def test_the_bounds_count_each_different_file_once_however_the_test_split_is_touched(run, study):
    def earlier(epochs):
        configs = [{"name": "first", **CONFIG, "epochs": epochs}]
        verdict = load_verdict(connect(), study(name="again", configs=configs))
        return verdict.targets[0].earlier_files, verdict.test.n_relabelled

    assert [earlier(1), earlier(1)] == [(0, 0), (0, 0)]
    (run[1] / "test" / "free" / "0.png").unlink()
    (run[1] / "test" / "fray" / "0.png").rename(run[1] / "test" / "crack" / "was-fray.png")
    assert earlier(2) == (1, 1)
