"""`build` refuses an engine that computes something else than its graph, in any profile."""

from types import SimpleNamespace

import numpy as np
import pytest

from edgeproof.doctor.tiny_model import PREPROCESSING, crops, pictures, tiny_model
from edgeproof.errors import StageError
from edgeproof.images.manifest import Item
from edgeproof.images.packs import PackIndex
from edgeproof.runtimes import agreement
from edgeproof.runtimes.rig import Rig
from edgeproof.runtimes.timing.benchmark import TimedLoop
from edgeproof.study.target import Target
from edgeproof.tasks import benchmark, build
from edgeproof.tasks.job import Job
from tests.runtimes import boards
from tests.runtimes.support import fixed_batch

pytestmark = pytest.mark.usefixtures("gpu", "home")


@pytest.fixture
def built(tmp_path):
    np.save(tmp_path / "shard.npy", crops(6))
    images = [Item(path=f"{number}", label="class 0", sha256="") for number in range(6)]
    index = PackIndex(preprocessing=PREPROCESSING, images=images, shards=["shard.npy"])
    (tmp_path / "sample").write_text(index.model_dump_json())

    def run(precision, model=None, **target):
        (tmp_path / "graph").write_bytes((model or tiny_model()).SerializeToString())
        target = Target(**{"name": "orin", "runtime": "tensorrt", "batch_sizes": [1, 4, 8]} | target)
        job = Job(
            db=None,
            artifacts=SimpleNamespace(fetch=tmp_path.joinpath),
            run_id=1,
            attempt_id=1,
            protocol=SimpleNamespace(target=lambda _: target, application=None, released=lambda _: None),
            place=SimpleNamespace(target="orin", precision=precision, config="as-is"),
            inputs={role: SimpleNamespace(sha256=role) for role in ("graph", "sample")},
            scratch=tmp_path,
            log=print,
            progress=lambda *_: None,
        )
        return build.STAGE.work(job)

    return run


def test_a_sound_engine_passes_and_is_scored_with_the_kernels_that_are_timed(built, gpu, tmp_path):
    assert built("fp32").info.warnings == []
    gpu.faults = dict.fromkeys((1, 2), lambda outputs: outputs * np.nan)
    (outputs,) = Rig("tensorrt", tmp_path.joinpath).outputs(tmp_path / "engine", tmp_path / "sample")
    assert outputs.shape == (6, 10)


def test_an_fp32_engine_that_disagrees_with_its_graph_is_faulty(built, gpu):
    gpu.faults = dict.fromkeys(range(3), lambda outputs: 0.95 * outputs)
    with pytest.raises(StageError, match="fp32 engine is faulty: it disagrees with its own graph"):
        built("fp32")


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_profile_that_disagrees_with_the_first_is_faulty(built, gpu, precision):
    gpu.faults = {2: lambda outputs: outputs * 1.001}  # Other kernels round differently.
    built(precision)
    gpu.faults = {2: lambda outputs: outputs[::-1]}
    with pytest.raises(StageError, match=f"{precision} engine is faulty: in batches of 8.*Remove 8"):
        built(precision)


def test_an_engine_that_cannot_be_checked_says_so(built, tmp_path, monkeypatch):
    boards.write(tmp_path, {"path/onnxruntime.py": "raise SystemExit('parked cores')"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "path"))
    (warning,) = built("fp32").info.warnings
    assert "not checked against its graph" in warning and "parked cores" in warning


@pytest.mark.parametrize("runtime", ["onnxruntime", "tensorrt"])
def test_a_graph_whose_batch_is_fixed_at_one(built, tmp_path, runtime):
    output = built("fp32", fixed_batch(tiny_model()), runtime=runtime, batch_sizes=[1])
    assert (output.files["payload"].read_bytes() == (tmp_path / "graph").read_bytes()) == (
        runtime != "tensorrt"
    )
    (outputs,) = Rig(runtime, tmp_path.joinpath).outputs(tmp_path / "engine", tmp_path / "sample")
    assert len(np.unique(outputs, axis=0)) == 6


def test_a_model_whose_outputs_do_not_move_is_not_faulty_for_its_rounding():
    still = np.tile(pictures(1)[0, 0, 0], (8, 1))
    agreement.require_same_as_graph(still * np.float32(1 + 1e-5), still)


@pytest.mark.parametrize(("enqueue_ms", "warned"), [(None, False), (0.5, False), (0.9, True)])
def test_a_timing_that_is_bound_by_launches_says_so(enqueue_ms, warned):
    loop = TimedLoop("tight", 1, {"enqueue_p50_ms": enqueue_ms, "device_p50_ms": 1}, [], [])
    assert ["cuda_graphs" in text for text in benchmark._warnings([loop], False)] == [True] * warned
