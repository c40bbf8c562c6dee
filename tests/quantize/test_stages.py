"""calibrate and quantize in whole studies, on a fragile ONNX model."""

import hashlib

import onnx
import pytest

from edgeproof.api.export import export
from edgeproof.quantize.rules import tensorrt_faults
from edgeproof.scheduler.machine import Machine
from tests.quantize import nets
from tests.support import QUICK_TIMING, computed, make_dataset, rows, run_study, without_prefect, write_study


@pytest.fixture(scope="module")
def folder(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("int8")
    make_dataset(folder / "data", train=8, val=8, test=20)
    fragile = nets.with_outliers(nets.with_outliers(model, "stem1", "stem2"), "a1", "a2")
    onnx.save(nets.past_equalizing(fragile), folder / "fragile.onnx")
    return folder


@pytest.fixture(scope="module")
def study(folder):
    def study(precisions=("fp32", "int8"), **calibration):
        keys = {
            "models": [{"name": "net", "weights": "onnx:fragile.onnx"}],
            "configs": [{"name": "as-is", "epochs": 0}],
            "targets": [{"name": "cpu", "precisions": precisions, "timing": QUICK_TIMING, "threads": 1}],
            "calibration": {"images": 36, **calibration},
        }
        return run_study(write_study(folder, folder / "data", **keys), machine)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGEPROOF_HOME", str(folder / "home"))
        with Machine() as machine:
            without_prefect(patch, machine)
            yield study


@pytest.fixture(scope="module")
def auto(study):
    return study()


def kept(run_id):
    top1 = {row["precision"]: row["top1"] for row in rows(f"SELECT * FROM results WHERE run_id = {run_id}")}
    return top1["int8"] / top1["fp32"]


def test_calibration_images_are_training_images_known_by_hash(auto, folder):
    images = rows(f"SELECT path, label, sha256 FROM calibration_images WHERE run_id = {auto}")
    assert len({image["sha256"] for image in images}) == 36
    for image in images:
        assert image["path"].startswith(f"train/{image['label']}/")
        assert hashlib.sha256((folder / "data" / image["path"]).read_bytes()).hexdigest() == image["sha256"]


def test_neither_stage_reads_the_test_split(auto):
    read = rows(
        "SELECT DISTINCT source.split FROM stage_inputs i"
        " JOIN stages reader ON reader.stage_id = i.stage_id"
        " JOIN stages source ON source.stage_id = i.input_stage_id"
        " WHERE reader.kind IN ('calibrate', 'quantize') AND source.kind = 'pack'"
    )
    assert {row["split"] for row in read} == {"calibration", "val"}


def test_auto_recovers_and_records_what_it_tried(auto):
    assert kept(auto) > 0.98
    trials = rows(f"SELECT * FROM int8_trials WHERE run_id = {auto} ORDER BY trial")
    assert [trial["method"] for trial in trials[:4]] == ["mse", "entropy", "percentile", "minmax"]
    (chosen,) = [trial for trial in trials if trial["chosen"]]
    assert (chosen["float_layers"], chosen["judged_on"], chosen["n_images"]) == ("stem1, stem2", "val", 48)
    assert trials[0]["collapsed"] and not chosen["collapsed"]
    assert chosen["equalized_layers"] == "a1"

    layers = rows(f"SELECT * FROM int8_layers WHERE run_id = {auto} ORDER BY position")
    assert [layer["layer"] for layer in layers if not layer["in_int8"]] == ["stem1", "stem2", "head"]
    assert sum(x["mac_share"] for x in layers if x["in_int8"]) == pytest.approx(chosen["int8_share"])
    assert layers[1]["sensitivity"] > 100 * layers[2]["sensitivity"]
    assert layers[2]["equalization_gain"] > 1000


def test_another_method_reuses_the_ranges_and_flags_its_collapse(auto, study, tmp_path):
    run_id = study(method="minmax")
    kinds = {name.split()[0] for name in computed(run_id)}
    assert "quantize" in kinds and "calibrate" not in kinds
    assert kept(run_id) < 0.7
    assert "INT8 collapses" in str(export(str(run_id), tmp_path, candidate="net/int8").warnings)


def test_a_cpu_run_yields_tensorrts_graph_with_or_without_int8(auto, study, tmp_path):
    graphs = []
    for run_id in (auto, study(precisions=["fp32"])):
        export(str(run_id), tmp_path, candidate="net", precision="int8", runtime="tensorrt")
        graphs.append((tmp_path / "model.onnx").read_bytes())
    assert graphs[0] == graphs[1] and tensorrt_faults(onnx.load_from_string(graphs[0])) == []
    chosen = "int8_trials JOIN runs USING (run_id) WHERE chosen AND study = 'tiny.tensorrt'"
    assert rows(f"SELECT float_layers FROM {chosen}") == [{"float_layers": "stem2"}] * 2
