"""One tiny training, handed over to each application. What reads a bundle here imports nothing of ours."""

import configparser
import csv
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from importlib import metadata

import cv2
import numpy as np
import onnxruntime
import pytest
from google.protobuf import text_format
from PIL import Image

import edgeproof
from edgeproof.api import export as exporting
from edgeproof.cli.app import main
from edgeproof.db import runs
from edgeproof.db.connect import connect
from edgeproof.scheduler.freeze import freeze
from edgeproof.scheduler.machine import Machine
from edgeproof.study.load import validate_study
from edgeproof.study.requirements import Requirements
from tests.runtimes import boards
from tests.runtimes.support import STANDIN
from tests.support import QUICK_TIMING, computed, rows, run_study, tiny_study, without_prefect, write_study

CPU = {"name": "cpu", "precisions": ["int8"], "timing": QUICK_TIMING, "threads": 1}
ORIN = {
    "name": "orin",
    "runtime": "tensorrt",
    "precisions": ["fp16"],
    "batch_sizes": [1, 4],
    "timing": QUICK_TIMING,
}
CONFIG = {"name": "quick", "epochs": 8, "image_size": 32, "batch_size": 12}


@pytest.fixture(scope="module")
def machine():
    return Machine()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, shared_dataset, machine):
    """A finished study for OpenCV, on pictures that are not square."""
    folder = tmp_path_factory.mktemp("applications")
    for path in shutil.copytree(shared_dataset, folder / "data").rglob("*.png"):
        Image.open(path).resize((71, 50)).save(path)
    with pytest.MonkeyPatch.context() as patch, machine:
        patch.setenv("EDGEPROOF_HOME", str(folder / "home"))
        patch.setenv("PYTHONPATH", str(STANDIN))
        patch.setenv("STANDIN_BOARD", str(boards.orin_nano(folder / "jetson")))
        without_prefect(patch, machine)
        keys = {"targets": [CPU, ORIN], "configs": [CONFIG], "requirements": {"size_mb": 50}}
        run_study(write_study(folder, folder / "data", application="opencv", **keys), machine)
        yield folder


@pytest.fixture
def export(folder, capsys):
    def run(name, *flags, target="cpu"):
        candidate = f"net/quick/{target}"
        assert (
            main(["export", "tiny", "--to", str(folder / name), "--candidate", candidate, "--json", *flags])
            == 0
        )
        return folder / name, json.loads(capsys.readouterr().out)

    return run


def script(path, *arguments):
    done = subprocess.run([sys.executable, path, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def scored(bundle):
    with (bundle / "predictions.csv").open() as file:
        return {row["path"]: (row["predicted"], float(row["confidence"])) for row in csv.DictReader(file)}


def assert_reproduces(bundle, labels, prepare):
    session = onnxruntime.InferenceSession(bundle / "model.onnx")
    for path, (predicted, confidence) in scored(bundle).items():
        (found,) = session.run(["probabilities"], {"images": prepare(str(bundle.parent / "data" / path))})[0]
        assert (labels[found.argmax()], found.max()) == (predicted, pytest.approx(confidence, abs=1e-5))
    assert len({predicted for predicted, _ in scored(bundle).values()}) > 2


def test_the_readme_alone_reproduces_the_verdict(export):
    bundle, _ = export("opencv")
    steps = re.search(r"```python\n(.*?)```", (bundle / "README.md").read_text(), re.DOTALL)[1]

    def prepare(path):
        exec(steps, names := {"cv2": cv2, "np": np, "path": path})
        assert (names["images"].dtype, names["images"].shape) == (np.uint8, (1, 32, 32, 3))
        return names["images"]

    assert_reproduces(bundle, (bundle / "labels.txt").read_text().splitlines(), prepare)
    assert "Passed: the tensors and outputs" in script(bundle / "selftest.py")


def test_the_example_reads_folders_and_videos_and_runs_the_engine(export, folder):
    bundle, _ = export("engine", target="orin")
    assert "edgeproof" not in (bundle / "classify.py").read_text()
    video = cv2.VideoWriter(str(folder / "clip.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 5, (64, 48))
    for shade in (0, 100, 200):
        video.write(np.full((48, 64, 3), shade, np.uint8))
    video.release()
    printed = script(bundle / "classify.py", "--engine", folder / "data" / "test", folder / "clip.avi")
    answers = {
        os.path.relpath(line.split("\t")[0], folder / "data"): line.split("\t")[1]
        for line in printed.splitlines()
    }
    assert [answers.pop(f"../clip.avi#{number}") for number in range(3)]
    assert answers == {path: predicted for path, (predicted, _) in scored(bundle).items()}


def test_nvinfers_formula_reproduces_the_verdict_and_nothing_is_trained_again(export):
    bundle, printed = export("deepstream", "--application", "deepstream")
    assert not any(name.startswith("fine_tune") for name in computed(printed["run_id"]))
    assert printed["change"]["after"]["requirements"] == {"size_mb": "met"}
    assert runs.find(connect(), None).study == "tiny"  # a bare command still means the study's own run
    before = scored(export("opencv")[0])
    changed = np.mean([before[path][0] != predicted for path, (predicted, _) in scored(bundle).items()])
    assert printed["change"]["answers_changed"] == pytest.approx(changed)

    (parser := configparser.ConfigParser()).read(bundle / "nvinfer.txt")
    config = parser["property"]
    _, height, width = map(int, config["infer-dims"].split(";"))
    assert (config["maintain-aspect-ratio"], config["network-type"]) == ("0", "1")

    def prepare(path):
        frame = cv2.imread(path)[..., :: {"0": -1, "1": 1}[config["model-color-format"]]]
        how = {"0": cv2.INTER_NEAREST, "1": cv2.INTER_LINEAR}[config["scaling-filter"]]
        x, offsets = cv2.resize(frame, (width, height), interpolation=how), config["offsets"].split(";")
        return (config.getfloat("net-scale-factor") * (x - np.float32(offsets))).transpose(2, 0, 1)[None]

    (line,) = (bundle / config["labelfile-path"]).read_text().splitlines()
    assert_reproduces(bundle, line.split(";"), prepare)
    top1 = printed["checkpoint"]["top1_with_leaks"]["value"]
    assert f"| bilinear, as scored | {top1:.1%} | 0.0% |" in (bundle / "README.md").read_text()


def test_tritons_config_parses_with_its_schema_and_lists_every_profile(export):
    schema = runpy.run_path(
        metadata.distribution("tritonclient").locate_file("tritonclient/grpc/model_config_pb2.py")
    )
    bundle, _ = export("triton", "--application", "triton", target="orin")
    model = bundle / "model_repository" / "classifier"
    config = text_format.Parse((model / "config.pbtxt").read_text(), schema["ModelConfig"]())
    assert (config.name, config.platform, config.max_batch_size) == (model.name, "tensorrt_plan", 4)
    assert config.instance_group[0].profile == ["0", "1"]
    assert (config.input[0].data_type, config.input[0].dims) == (schema["TYPE_UINT8"], [32, 32, 3])
    assert len((model / config.output[0].label_filename).read_text().splitlines()) == config.output[0].dims[0]
    assert (model / "1" / "model.plan").read_bytes() == (bundle / "model.engine").read_bytes()

    export("triton")  # Another bundle takes its place, and leaves nothing of it behind.
    assert not (bundle / "model_repository").exists()


def test_deepstream_is_timed_only_on_the_profile_that_it_uses(export, folder, machine):
    bundle, _ = export("one-profile", "--application", "deepstream", target="orin")
    assert json.loads((bundle / "engine.json").read_text())["profiles"] == [1]
    study = validate_study(tiny_study(folder / "data", application="deepstream", targets=[ORIN]), "", None)
    assert freeze(study, "", machine).targets[0].batch_sizes == [1]


def test_the_readme_suits_jetpack_and_tritons_container_and_names_the_licence(export):
    readme = (export("triton", "--application", "triton", target="orin")[0] / "README.md").read_text()
    assert 'pip install "numpy<2" "onnxruntime==1.20.1"' in readme and "/usr/src/tensorrt/bin" in readme
    assert "Build one inside the container" in readme and "## Licence" in readme


def test_a_colleague_without_tensorrt_repeats_the_graph(export, folder):
    found = edgeproof.repeat(export("engine", target="orin")[0], folder / "data")
    assert found.same and "had the training stored" in found.headline and "--ssh" in found.headline


def test_a_bundle_holds_photographs_only_if_asked_and_never_a_path(export, folder):
    plain, asked = export("opencv")[0], export("asked", "--images")[0]
    sizes = [{Image.open(path).size for path in bundle.glob("selftest/*.png")} for bundle in (plain, asked)]
    assert [(71, 50) in found for found in sizes] == [False, True]
    assert [
        file.name for file in plain.rglob("*.*") if str(folder.parent).encode() in file.read_bytes()
    ] == []


def test_a_precision_that_the_run_lacks_is_judged_before_it_is_written(export):
    bundle, printed = export("fp32", "--precision", "fp32")
    assert (printed["study"], printed["checkpoint"]["status"]) == ("tiny.fp32", "met")
    assert {name.split()[0] for name in computed(printed["run_id"])}.isdisjoint(
        {"audit", "fine_tune", "pack"}
    )
    assert "Passed" in script(bundle / "selftest.py")


def test_a_promoted_file_that_misses_in_another_application_is_not_written(folder, monkeypatch, capsys):
    assert main(["promote", "tiny", "--candidate", "net/quick/cpu"]) == 0
    derived = exporting._derived_study
    stricter = {"requirements": Requirements(size_mb=0.001)}
    monkeypatch.setattr(
        exporting, "_derived_study", lambda *given: derived(*given).model_copy(update=stricter)
    )
    command = ["export", "tiny", "--to", str(folder / "promoted"), "--application", "deepstream"]
    assert main(command) == 1 and not (folder / "promoted").exists()
    assert main([*command, *capsys.readouterr().err.split(" add ")[-1].split()]) == 0


@pytest.mark.slow
def test_a_search_times_untrained_graphs_that_take_the_applications_frames(folder, machine):
    (folder / "search").mkdir()
    keys = {"targets": [CPU | {"precisions": ["fp32"]}], "configs": [CONFIG | {"epochs": 1, "lr": 0.003}]}
    keys |= {"name": "found", "search": {"minutes": 60}, "requirements": {"p99_ms": 5000}}
    run_id = run_study(write_study(folder / "search", folder / "data", application="opencv", **keys), machine)
    done = rows(f"SELECT kind FROM stages WHERE run_id = {run_id} AND state = 'done'")
    assert {"quick_benchmark", "wrap", "evaluate"} <= {row["kind"] for row in done}
