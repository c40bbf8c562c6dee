"""report, compare, diff and export, on real runs of a tiny study."""

import csv
import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

from edgeproof.cli.app import main
from edgeproof.quantize.rules import tensorrt_faults
from edgeproof.report.spreadsheet import as_text
from edgeproof.scheduler.machine import Machine
from edgeproof.study.load import load_study
from tests.support import make_dataset, picture, rows, run_study, tiny_study, without_prefect, write_study

CLASSES = ("<script>", "=1+1", "cherry", "date", "elder", "fig")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="module")
def runs(folder):
    """Run ids by what each changes in "base"."""
    data = make_dataset(folder / "data", CLASSES)
    picture(5, 0).save(data / "test/fig/leak.jpg", quality=90)
    study = tiny_study(data)
    config, fp32 = study["configs"][0], [study["targets"][0] | {"precisions": ["fp32"]}]
    variants = {
        "full": {"seeds": [0, 1, 2], "targets": study["targets"], "requirements": {"top1": 0.05}},
        "base": {},
        "seeds": {"seeds": [1]},
        "epochs": {"configs": [config | {"epochs": 1}]},
        "interpolation": {"configs": [config | {"interpolation": "nearest"}]},
        "test_flip": {"configs": [config | {"test_flip": True}]},
        "strict": {"requirements": {"p99_ms": 1e-6, "include_preprocessing": False}},
        "broken": {"configs": [config, config | {"name": "wild", "optimizer": "sgd", "lr": 1e30}]},
        "relabelled": {},
    }
    ids = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGEPROOF_HOME", str(folder / "home"))
        with Machine() as machine:
            for name, keys in variants.items():
                if name == "relabelled":
                    (data / "test/date/0.png").rename(data / "test/elder/moved.png")
                path = write_study(folder, data, **{"targets": fp32} | keys)
                ids[name] = run_study(path, machine, expect="failed" if name == "broken" else "done")
        (data / "test/elder/moved.png").rename(data / "test/date/0.png")
        yield ids


@pytest.fixture
def command(capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        assert main(list(map(str, arguments))) == status
        out, err = capsys.readouterr()
        return err if status == 2 else json.loads(out) if "--json" in arguments else out

    return run


def test_the_terminal_json_and_sql_show_one_verdict(runs, command):
    run = runs["full"]
    verdict = command("report", run, "--json")
    decision = verdict["targets"][0]["decision"]
    assert decision["answer"] == "ship" and verdict["test"]["n_leaked"] == 1
    assert decision["headline"] in command("report", run)
    assert rows(f"SELECT candidate, headline FROM verdicts WHERE run_id = {run} AND ship_on") == [
        {"candidate": decision["candidate"], "headline": decision["headline"]}
    ]
    means = "precision, avg(top1_without_leaks) AS clean, avg(top1) AS leaky, count(*) AS n FROM results"
    ours = "precision, top1 AS clean, top1_with_leaks AS leaky, n_seeds AS n FROM candidates"
    expected = rows(f"SELECT {means} WHERE run_id = {run} GROUP BY precision ORDER BY precision")
    assert rows(f"SELECT {ours} WHERE run_id = {run} ORDER BY precision") == list(
        map(pytest.approx, expected)
    )
    assert rows(f"SELECT DISTINCT status FROM requirements WHERE run_id = {run}") == [{"status": "met"}]


def test_the_bundles_predictions_give_the_figure_that_was_judged(runs, command, tmp_path):
    command("export", runs["full"], "--to", tmp_path)
    stored = csv.DictReader((tmp_path / "predictions.csv").read_text().splitlines())
    top1 = np.mean([row["label"] == row["predicted"] for row in stored if row["leaked"] == "0"])
    judged = "SELECT measured FROM requirements JOIN verdicts USING (run_id, candidate)"
    assert rows(f"{judged} WHERE run_id = {runs['full']}") == [{"measured": pytest.approx(top1)}]


def test_report_writes_the_next_study_and_overwrites_no_file(runs, command, tmp_path):
    arguments = "--next-study", tmp_path / "new/next.yaml"
    assert "suggests no change" in command("report", runs["full"], *arguments, status=2)
    assert "--next-study" in command("report", runs["strict"], *arguments)
    assert load_study(tmp_path / "new/next.yaml").targets[0].precisions == ["fp32", "int8"]
    (tmp_path / "new/next.yaml").write_text("# mine")
    assert "was edited" in command("report", runs["strict"], *arguments, status=2)


def test_the_page_has_thumbnails_unless_told_otherwise(runs, command, tmp_path):
    for flags, expected in (((), True), (("--no-images",), False)):
        command("report", runs["full"], "--html", tmp_path / "page.html", *flags)
        leaks = (tmp_path / "page.html").read_text(encoding="utf-8").partition('id="leaks"')[2]
        assert "train/fig/0.png" in leaks
        assert leaks.count("data:image/jpeg") == 2 * expected


def test_a_failed_branch_makes_the_verdict_incomplete(runs, command):
    verdict = command("report", runs["broken"], "--json")
    assert verdict["targets"][0]["incomplete"] == ["No result for net/wild FP32."]
    (row,) = rows(f"SELECT error, failed_stages FROM verdicts WHERE run_id = {runs['broken']}")
    (stage,) = rows(f"SELECT error FROM stages WHERE run_id = {runs['broken']} AND state = 'failed'")
    assert row == {"error": stage["error"].strip(), "failed_stages": 1}
    assert [failure["stage"] for failure in verdict["failures"]] == ["fine_tune net/wild/seed0"]


@pytest.mark.parametrize(
    ("variant", "area", "setting"),
    [
        ("relabelled", "test set", "test images relabelled"),
        ("interpolation", "preprocessing", "interpolation"),
        ("epochs", "training", "epochs"),
        ("test_flip", "inference", "test_flip"),
        ("seeds", "training", "seeds"),
    ],
)
def test_diff_finds_the_planted_cause_and_no_other(runs, command, variant, area, setting):
    diff = command("diff", runs["base"], runs[variant], "--json")
    assert [(one["area"], one["setting"]) for one in diff["differences"]] == [(area, setting)]
    assert setting in diff["conclusion"]
    assert command("diff", runs["base"], runs[variant]).rstrip().endswith(diff["conclusion"])


def test_diff_writes_the_study_that_varies_one_setting_at_a_time(runs, command, tmp_path):
    arguments = "diff", runs["epochs"], runs["test_flip"], "--write-study", tmp_path / "new/next.yaml"
    command(*arguments)
    configs = load_study(tmp_path / "new/next.yaml").configs
    assert [(one.epochs, one.test_flip) for one in configs] == [(1, False), (4, False), (1, True), (4, True)]
    (tmp_path / "new/next.yaml").write_text("# mine")
    assert "was edited" in command(*arguments, status=2)


def test_compare_names_each_difference_and_refuses_other_test_sets(runs, command):
    result = command("compare", f"{runs['full']}:net/int8", f"{runs['epochs']}:net", "--json")
    assert [one["setting"] for one in result["differences"]] == ["seeds", "epochs", "precision"]
    assert result["n_images"] == 48
    assert "A minus B" in command("compare", f"{runs['full']}:net", "net/quick/cpu/INT8")
    assert "different test sets" in command("compare", f"{runs['base']}:net", "tiny:net", status=2)
    assert "net/quick/cpu/fp32" in command("compare", "net", "nett", status=2)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_the_exported_script_reproduces_the_stored_predictions(runs, command, folder, tmp_path, precision):
    metrics = command("export", runs["full"], "--to", tmp_path, "--precision", precision, "--json")
    engines = f"run_id = {runs['full']} AND precision = '{precision}'"
    validation = {row["seed"]: row["top1"] for row in rows(f"SELECT * FROM validations WHERE {engines}")}
    assert validation[metrics["seed"]] == max(validation.values())
    assert {one["seed"]: one["validation_top1"] for one in metrics["recipe"]["seeds"]} == validation
    evaluation_id = metrics["checkpoint"]["seeds"][0]["evaluation_id"]
    stored = rows(f"SELECT * FROM predictions WHERE evaluation_id = {evaluation_id}")

    without_edgeproof = "import runpy, sys; sys.modules['edgeproof'] = None; del sys.argv[0];"
    script = [sys.executable, "-c", f"{without_edgeproof} runpy.run_path(sys.argv[0], run_name='__main__')"]
    paths = [row["path"] for row in stored]
    printed = subprocess.check_output(
        [*script, tmp_path / "classify.py", *paths], cwd=folder / "data", text=True
    )
    _, classes, confidences = zip(*(line.split("\t") for line in printed.splitlines()), strict=True)
    assert list(classes) == [row["predicted"] for row in stored]
    assert np.array(confidences, float) == pytest.approx([row["confidence"] for row in stored], abs=1e-3)


def test_exported_csv_files_hold_no_formula_and_can_be_compared(runs, command, tmp_path):
    command("export", runs["base"], "--to", tmp_path)
    for name in ("classes.csv", "predictions.csv"):
        cells = {cell for row in csv.reader((tmp_path / name).read_text().splitlines()) for cell in row}
        assert {"'=1+1", "<script>"} <= cells and "=1+1" not in cells
    assert (tmp_path / "labels.txt").read_text().splitlines() == list(CLASSES)
    assert (
        command("compare", tmp_path / "predictions.csv", f"{runs['base']}:net", "--json")["difference"] == 0
    )


def test_a_run_on_the_cpu_in_fp32_exports_tensorrts_int8_graph(runs, command, tmp_path, monkeypatch):
    command("export", runs["base"], "--to", tmp_path)
    with Machine() as machine:
        without_prefect(monkeypatch, machine)
        flags = "--precision", "int8", "--for", "tensorrt", "--json"
        metrics = command("export", runs["base"], "--to", tmp_path, *flags)
    command("export", runs["strict"], "--to", tmp_path, "--precision", "fp32", status=1)
    model = onnx.load(tmp_path / "model.onnx")
    assert any(node.op_type == "QuantizeLinear" for node in model.graph.node) and not tensorrt_faults(model)
    assert metrics["checkpoint"] is None and "not measured" in metrics["warnings"][0]
    assert not (tmp_path / "predictions.csv").exists()


def test_export_ships_nothing_unasked_and_overwrites_nothing_of_the_users(runs, command, tmp_path):
    assert "--candidate net/quick/cpu/fp32" in command("export", runs["strict"], "--to", tmp_path, status=2)
    (tmp_path / "README.md").write_text("mine")
    assert "would be replaced: README.md" in command("export", runs["base"], "--to", tmp_path, status=2)
    assert "is a file" in command("export", runs["base"], "--to", tmp_path / "README.md", status=2)
    command("export", runs["strict"], "--to", tmp_path / "new", "--candidate", "net")
    assert "does not qualify" in (tmp_path / "new/README.md").read_text()
    assert (tmp_path / "README.md").read_text() == "mine"


def test_a_users_onnx_file_is_one_seed_and_is_scored_by_slice_and_group(
    runs, command, folder, tmp_path, postgres, monkeypatch
):
    """Its outputs are in another order than the dataset's classes. This run is kept in PostgreSQL."""
    command("export", runs["base"], "--to", tmp_path)
    stored = list(csv.DictReader((tmp_path / "predictions.csv").read_text().splitlines()))
    renamed = dict(zip(map(as_text, CLASSES), "fedcba", strict=True))
    lines = [
        f"{folder / 'data' / row['path']},{renamed[row['label']]},test,"
        f"{'low' if index % 3 else 'day'},video{index // 7}"
        for index, row in enumerate(stored)
    ]
    (tmp_path / "images.csv").write_text("\n".join(["path,label,split,light,group", *lines]))
    monkeypatch.setenv("EDGEPROOF_DATABASE_URL", postgres.new_database())
    keys = {
        "models": [{"name": "own", "weights": "onnx:model.onnx", "labels": list(renamed.values())}],
        "configs": [{"name": "as-is", "epochs": 0}],
        "seeds": [0, 1, 2],
        "targets": [tiny_study("")["targets"][0] | {"precisions": ["fp32"]}],
    }
    run = run_study(write_study(tmp_path, tmp_path / "images.csv", **keys))

    verdict = command("report", run, "--json")
    target = verdict["targets"][0]
    assert verdict["test"]["n_units"] == 7
    assert rows("SELECT n_seeds, top1_sd FROM candidates") == [{"n_seeds": 1, "top1_sd": None}]
    assert not target["incomplete"]
    day = np.mean([row["label_rank"] == "1" for row in stored[::3]])
    assert target["slices"][0]["value"] == "day"
    assert target["slices"][0]["top1"]["own FP32"]["value"] == pytest.approx(day)
    first = target["focus"]["confusion"][0]
    pair = f"label = '{first['label']}' AND predicted = '{first['predicted']}'"
    assert rows(f"SELECT n_images FROM confusion WHERE {pair}") == [{"n_images": first["images"]}]
