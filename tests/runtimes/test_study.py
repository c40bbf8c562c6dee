"""A whole study. Its device stages run on the stand-in GPU, with Python 3.10, numpy 1.26 and no torch."""

import hashlib
import json
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import numpy as np
import onnx
import pytest
from ruamel.yaml import YAML

from edgeproof.cli.app import main
from edgeproof.quantize.rules import tensorrt_faults
from edgeproof.report import words
from edgeproof.scheduler.machine import Machine
from edgeproof.study.target import Target, Timing
from tests.browser import browser, open_page  # noqa: F401
from tests.production.support import score
from tests.runtimes import boards
from tests.runtimes.support import CHECKOUT, QUICK, STANDIN, device_python
from tests.support import computed, rows, run_study, write_study

ORIN = {
    "name": "orin",
    "runtime": "tensorrt",
    "batch_sizes": [1, 5],  # 48 test images, so the last batch is short
    "timing": QUICK,
}
# Trained until it is sure of itself: near ties would let any rounding change its answers.
CONFIG = {"name": "sure", "epochs": 25, "image_size": 32, "augment": "none", "batch_size": 12}
CPU = {"name": "cpu", "precisions": ["fp32", "int8"], "timing": QUICK, "threads": 1}


class WorkstationAndJetson(Machine):
    """One child for the study's own stages and one for the device's, so that torch is imported once."""

    def __init__(self):
        super().__init__()
        self.workstation = Machine()

    @contextmanager
    def child(self, runtime=None, gpu=None, torch=False):
        with ExitStack() as held:
            with pytest.MonkeyPatch.context() as patch:
                if runtime:
                    patch.setattr(sys, "executable", str(device_python()))
                child = held.enter_context(super().child(runtime) if runtime else self.workstation.child())
            yield child


@pytest.fixture(scope="module")
def study(tmp_path_factory, shared_dataset):
    """Runs the study on the targets given, in one home."""
    device_python()
    folder, machine = tmp_path_factory.mktemp("study"), WorkstationAndJetson()
    with pytest.MonkeyPatch.context() as patch, machine, machine.workstation:
        patch.setenv("EDGEPROOF_HOME", str(folder / "home"))
        patch.setenv("PYTHONPATH", str(STANDIN))
        patch.setenv("STANDIN_BOARD", str(boards.orin_nano(folder / "jetson")))
        boards.write(folder / "jetson", {"sys/class/hwmon/hwmon1/update_interval": 100})

        def run(*targets):
            machine.end_child()  # each `edgeproof run` starts afresh
            machine.forget_devices()
            return run_study(write_study(folder, shared_dataset, targets=targets, configs=[CONFIG]), machine)

        run.machine, run.board = machine, folder / "jetson"
        yield run


@pytest.fixture(scope="module")
def run_id(study):
    return study(ORIN, CPU)


def of_run(run_id, view, where="1 = 1"):
    return rows(f"SELECT * FROM {view} WHERE run_id = {run_id} AND {where}")


def test_the_devices_environment_is_a_jetsons():
    imports = "import sys, numpy; from importlib.util import find_spec"
    facts = f"{imports}; print(sys.version[:4], numpy.__version__[:4], find_spec('torch'))"
    printed = subprocess.check_output([device_python(), "-c", facts], text=True)
    assert printed.split() == ["3.10", "1.26", "None"]


def test_tensorrt_predicts_what_onnx_runtime_does(run_id):
    predicted = {}
    for result in of_run(run_id, "results"):
        found = rows(
            f"SELECT predicted FROM predictions WHERE evaluation_id = {result['evaluation_id']} ORDER BY path"
        )
        predicted[result["runtime"], result["precision"]] = np.array([row["predicted"] for row in found])
    reference = predicted["onnxruntime", "fp32"]
    assert len(reference) == 48
    assert len(set(reference)) > 2
    for precision, agreement in {"fp32": 1, "fp16": 0.95, "int8": 0.8}.items():
        assert np.mean(predicted["tensorrt", precision] == reference) >= agreement


def test_each_engine_has_its_log_and_its_layers(run_id):
    engines = of_run(run_id, "engines", "target = 'orin'")
    assert len(engines) == 3
    for engine in engines:
        assert "Engine generation completed" in engine["build_log"]
        assert "tensorrt=10.3.0" in engine["built_for"]
        layers = rows(f"SELECT * FROM engine_layers WHERE engine_id = {engine['engine_id']}")
        assert np.mean([layer["precision"] == engine["precision"] for layer in layers]) > 0.5


def test_export_hands_over_the_engine_that_was_measured(run_id, tmp_path):
    export = ["export", str(run_id), "--to", str(tmp_path), "--precision", "int8"]
    assert main(export) == 0
    (built,) = of_run(run_id, "engines", "target = 'orin' AND precision = 'int8'")
    assert (tmp_path / "model.engine").stat().st_size == built["engine_bytes"]
    header = json.loads((tmp_path / "engine.json").read_text())
    assert (header["precision"], header["profiles"]) == ("int8", [1, 5])
    assert header["identity"]["tensorrt"] == "10.3.0"
    model = onnx.load(tmp_path / "model.onnx")
    assert any(node.op_type == "QuantizeLinear" for node in model.graph.node) and not tensorrt_faults(model)

    assert main([*export, "--for", "onnxruntime"]) == 0
    assert not (tmp_path / "model.engine").exists() and not (tmp_path / "engine.json").exists()


def test_latency_agrees_with_the_raw_timings_and_names_its_conditions(run_id):
    latency = of_run(run_id, "latency", "target = 'orin'")
    assert sorted(row["batch_size"] for row in latency) == [1, 1, 1, 5, 5, 5]
    for row in latency:
        where = f"benchmark_id = {row['benchmark_id']} AND batch_size = {row['batch_size']}"
        raw = rows(f"SELECT * FROM timings WHERE {where}")
        assert len(raw) == row["n_timings"] == 20
        assert [row["p50_ms"], row["p99_ms"]] == pytest.approx(
            np.percentile([r["total_ms"] for r in raw], [50, 99])
        )
        assert all(0 < timing["device_ms"] < timing["total_ms"] for timing in raw)
        assert row["device"].startswith("NVIDIA Jetson Orin Nano")
        assert (row["jetpack"], row["power_mode"], row["gpu_mhz_limits"]) == ("6.2", "25W", "306-918")
        assert (row["throttled"], row["threads"], row["p99_upper_ms"]) == (False, None, None)
        assert row["gpu_memory_mb"] > 5
        assert 0 < row["enqueue_p50_ms"] < row["p50_ms"]
        assert row["preprocess_p50_ms"] > 0


def test_camera_and_sustained_modes_cost_only_a_timing(study, run_id):
    timing = QUICK | {"camera_fps": 50, "sustained_minutes": 1.2 / 60}
    again = study(ORIN | {"precisions": ["int8"], "timing": timing, "cuda_graphs": True})
    assert {name.split()[0] for name in computed(again)} == {"audit", "benchmark", "verdict"}
    modes = {row["mode"]: row for row in of_run(again, "latency_modes")}
    assert modes["camera"]["images_per_s"] < 55
    sustained = modes["sustained"]
    assert (sustained["watts"], sustained["temperature_c"], sustained["gpu_mhz"]) == (8, 51, 612)
    assert sustained["joules_per_image"] == pytest.approx(8 / sustained["images_per_s"])
    heat = rows(f"SELECT * FROM heat WHERE benchmark_id = {sustained['benchmark_id']}")
    assert len(heat) >= 2
    assert sum(second["n_timings"] for second in heat) == sustained["n_timings"]


def test_another_power_mode_is_timed_again_and_nothing_is_rebuilt(study, run_id):
    boards.write(study.board, {"usr/sbin/nvpmodel": boards.NVPMODEL.format("15W", 0)})
    again = study(ORIN | {"precisions": ["fp16"]})
    assert {name.split()[0] for name in computed(again)} == {"audit", "benchmark", "verdict"}
    assert {row["power_mode"] for row in of_run(again, "latency")} == {"15W"}


def test_the_page_names_the_power_mode_the_energy_and_throttling(study, browser, tmp_path):  # noqa: F811
    cooling = "sys/class/thermal/cooling_device1/cur_state"
    boards.write(study.board, {cooling: 3})
    timing = QUICK | {"min_seconds": 1, "timings": 300}  # a shorter timing measures no power
    hot = study(ORIN | {"precisions": ["int8"], "batch_sizes": [1], "timing": timing})
    boards.write(study.board, {cooling: 0})
    (latency,) = of_run(hot, "latency")
    assert main(["report", str(hot), "--html", str(tmp_path / "report.html")]) == 0
    with open_page(browser, tmp_path / "report.html") as page:
        verdict, candidates = (page.locator(part).inner_text() for part in (".decision", "#candidates-1"))
        assert "tensorrt on NVIDIA Jetson Orin Nano" in verdict and "The device throttled" in verdict
        assert page.locator(".candidates .tag", has_text="throttled").count() == 1
        assert f"Power mode: {latency['power_mode']}." in candidates
        assert f"Energy: {words.number(latency['joules_per_image'])} J an image." in candidates


def test_the_manuals_query_and_targets_work(run_id):
    pages = "".join((CHECKOUT / "docs" / name).read_text() for name in ("jetson.md", "timing.md"))
    (query,) = re.findall(r"```sql\n(.*?)```", pages, re.DOTALL)
    assert "int8" in {row["precision"] for row in rows(query)}
    blocks = [YAML(typ="safe").load(block) for block in re.findall(r"```yaml\n(.*?)```", pages, re.DOTALL)]
    targets = [Target.model_validate(entry) for block in blocks for entry in block["targets"]]
    assert [target.runtime for target in targets] == ["tensorrt"] * 3 + ["onnxruntime"]
    keys = [*Target.model_fields.keys() - {"timing"}, *(f"timing.{key}" for key in Timing.model_fields)]
    assert [key for key in keys if f"| `{key}` |" not in pages] == []


def test_a_promoted_engine_and_its_bundle_are_scored_on_the_device(study, run_id, shared_dataset, tmp_path):
    """It comes last, since the study has a release from here on."""
    assert main(["promote", str(run_id), "--candidate", "net/orin/fp16"]) == 0
    assert main(["export", str(run_id), "--to", str(tmp_path)]) == 0
    shipped = hashlib.sha256((tmp_path / "model.engine").read_bytes()).hexdigest()
    for source in (run_id, tmp_path):
        _, report = score(source, shared_dataset / "test", study.machine)
        assert (report.runtime, report.release, report.sha256) == ("tensorrt", 1, shipped)
        assert report.change.value == pytest.approx(0) and "built anew" not in str(report.notes)
