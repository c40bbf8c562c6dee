"""The TensorRT runtime on the stand-in GPU, and proof that the stand-in is strict."""

import json
import pkgutil
import subprocess
import sys

import numpy as np
import pytest

from edgeproof import runtimes
from edgeproof.doctor.tiny_model import pictures, tiny_model
from edgeproof.errors import StageError
from edgeproof.runtimes import engine_file
from edgeproof.runtimes.tensorrt import layers
from tests.runtimes import boards
from tests.runtimes.support import build

TENSORRT = runtimes.get("tensorrt")


def infer(path, **options):
    with TENSORRT.load(path, **options) as engine:
        return engine.infer(pictures(1))


def test_a_jetson_is_described_by_all_that_ties_an_engine_to_it(gpu, jetson):
    device = TENSORRT.describe()
    assert device.name.startswith("NVIDIA Jetson Orin Nano")
    assert device.identity == {
        "tensorrt": "10.3.0",
        "gpu": "Orin",
        "compute_capability": "8.7",
        "multiprocessors": "8",
        "memory_gb": "7",
        "cuda_driver": "12.6",
        "jetson_linux": "36.4.3",
    }
    assert device.state["power_mode"] == "25W"


def test_an_upgrade_or_another_gpu_refuses_the_engine(gpu, jetson, tmp_path, monkeypatch):
    _, path = build("tensorrt", tmp_path)
    boards.write(jetson, {"etc/nv_tegra_release": "# R39 (release), REVISION: 2.1, GCID: 1"})
    monkeypatch.setattr("tensorrt.__version__", "11.4.0.106")
    gpu.multiprocessors = 16
    with pytest.raises(StageError) as failure:
        infer(path)
    for difference in ("10.3.0, here 11.4.0.106", "8, here 16", "36.4.3, here 39.2.1"):
        assert f"built with {difference}" in str(failure.value)


@pytest.mark.parametrize("version", ["8.6.2", "10.0.1"])
def test_an_old_tensorrt_is_refused(gpu, jetson, monkeypatch, version):
    monkeypatch.setattr("tensorrt.__version__", version)
    with pytest.raises(StageError, match=f"{version} is too old.*Flash JetPack 6.1"):
        TENSORRT.describe()


def test_a_missing_dla_compiler_is_not_blamed_on_the_environment(jetson, tmp_path, monkeypatch):
    boards.write(tmp_path, {"path/tensorrt.py": "raise ImportError('libnvdla_compiler.so: cannot open')"})
    monkeypatch.syspath_prepend(tmp_path / "path")
    with pytest.raises(StageError, match="sudo apt install nvidia-l4t-dla-compiler"):
        TENSORRT.describe()
    boards.write(jetson, {"etc/nv_tegra_release": "# R39 (release), REVISION: 2.1, GCID: 1"})
    with pytest.raises(StageError, match="not one from pip or a container"):  # JetPack 7 has no such package.
        TENSORRT.describe()


def test_a_small_workspace_is_not_taken_for_a_full_gpu(gpu, tmp_path, monkeypatch):
    import tensorrt

    real = tensorrt.Builder.build_serialized_network
    refusal = "Could not find any implementation for node stem."
    monkeypatch.setattr(
        tensorrt.Builder,
        "build_serialized_network",
        lambda *given: real(*given) and tensorrt._refuse(refusal),
    )
    with pytest.raises(
        StageError, match=r"need a larger workspace.*raise the target's workspace_mb"
    ) as failure:
        build("tensorrt", tmp_path, workspace_mb=16)
    assert "Lower" not in str(failure.value)


def test_layers_keep_their_precision_with_a_range_of_batch_sizes(gpu, tmp_path):
    built, path = build("tensorrt", tmp_path, batch_sizes=(1, 4))
    assert {layer.precision for layer in built.layers} == {"fp32"}
    with TENSORRT.load(path) as engine:
        assert "N/A due to dynamic shapes" in engine._engine.create_engine_inspector().get_engine_information(
            0
        )


@pytest.mark.parametrize(
    ("module", "fix"), [("tensorrt", "--system-site-packages"), ("pycuda.driver", "pip install pycuda")]
)
def test_a_missing_library_comes_with_its_fix(gpu, jetson, monkeypatch, module, fix):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(StageError, match=fix):
        TENSORRT.describe()


def test_a_gpu_that_the_user_may_not_open(gpu, monkeypatch):
    import pycuda.driver

    def init():
        raise pycuda.driver.Error("cuInit failed: no CUDA-capable device is detected")

    monkeypatch.setattr(pycuda.driver, "init", init)
    with pytest.raises(StageError, match=r"no CUDA-capable device.*video and render"):
        TENSORRT.describe()


def test_no_memory_fails_a_build_and_a_load_and_leaks_nothing(gpu, tmp_path):
    _, path = build("tensorrt", tmp_path)
    gpu.capacity = pictures(1).nbytes  # room for the input, and none for the output
    with pytest.raises(StageError, match=r"(?s)could not build the engine.*OutOfMemory.*workspace_mb"):
        build("tensorrt", tmp_path)
    with pytest.raises(StageError, match=r"out of memory.*cuMemAlloc failed"):
        infer(path)


@pytest.mark.parametrize(
    ("method", "answer", "what"),
    [
        ("IBuilderConfig.add_optimization_profile", -1, "add a profile"),
        ("Builder.build_serialized_network", None, "build the engine"),
        ("Runtime.deserialize_cuda_engine", None, "load the engine"),
        ("ICudaEngine.create_execution_context", None, "create an execution context"),
        ("IExecutionContext.set_input_shape", False, "prepare for a batch of 1"),
        ("IExecutionContext.set_tensor_address", False, "prepare for a batch of 1"),
        ("IExecutionContext.execute_async_v3", False, "run the engine"),
    ],
)
def test_each_refusal_fails_with_the_cause_that_tensorrt_logged(
    gpu, tmp_path, monkeypatch, method, answer, what
):
    import tensorrt

    build("tensorrt", tmp_path)  # From here on, TensorRT would ignore a new logger.
    monkeypatch.setattr(f"tensorrt.{method}", lambda *_: tensorrt._refuse("the cause", answer))
    with pytest.raises(StageError, match=f"could not {what}.*\n  the cause\n"):
        infer(build("tensorrt", tmp_path)[1])


def test_more_logits_than_classes_never_reach_the_buffer(gpu, tmp_path):
    built, path = build("tensorrt", tmp_path)
    engine_file.write(path, built.header.model_copy(update={"classes": ["a", "b"]}), built.payload)
    with pytest.raises(StageError, match=r"shape \(1, 10\), not \(1, 2\)"):
        infer(path)


def test_each_batch_size_has_its_own_profile(gpu, tmp_path):
    built, path = build("tensorrt", tmp_path, batch_sizes=(1, 4, 16))
    assert json.loads(built.payload.partition(b"\n")[0])[1] == [[1, 1], [2, 4], [5, 16]]
    with TENSORRT.load(path) as engine:
        engine.infer(pictures(1))
        assert engine.device_bytes() >> 20 == 16  # A context holds the largest profile's scratch space.


def test_cuda_graphs_are_launched_only_when_asked_for(gpu, tmp_path):
    _, path = build("tensorrt", tmp_path)
    plain = infer(path)
    assert gpu.graph_launches == 0
    np.testing.assert_array_equal(infer(path, cuda_graphs=True), plain)
    assert gpu.graph_launches == 1


def test_the_timing_cache_is_kept_per_device_and_restarted_if_damaged(gpu, tmp_path):
    def builds_seen():
        log = build("tensorrt", tmp_path, cache_folder=tmp_path / "cache")[0].log
        assert "Trying a tactic" not in log
        (line,) = (line for line in log.splitlines() if "has seen" in line)
        return int(line.split()[-2])

    assert [builds_seen(), builds_seen()] == [0, 1]
    (cache,) = (tmp_path / "cache").iterdir()
    cache.write_bytes(b"damaged")
    assert [builds_seen(), builds_seen()] == [0, 1]
    gpu.name = "Thor"
    assert builds_seen() == 0


def test_no_two_engines_share_a_timing(gpu, tmp_path):
    assert len({build("tensorrt", tmp_path, tiny_model(seed))[0].shape for seed in (0, 1)}) == 2


def test_layer_precisions_in_every_wording_of_the_inspector():
    tensors = [
        [{"Name": "float", "Format/Datatype": "Thirty-two wide channel vectorized row major Int8 format."}],
        [{"Format/Datatype": "Channel major FP16 format where channel % 8 == 0"}],
        [{"Name": "int8", "Format/Datatype": "Row major linear FP32"}],
        [{"Format/Datatype": "Float"}, {"Format/Datatype": "Int8"}],
        [{"Format": "Row major linear format", "Datatype": "Half"}],
        [{"Format/Datatype": "Int64"}],
        [],
    ]
    report = {
        "Layers": [*({"Name": "n", "LayerType": "kgen", "Inputs": inputs} for inputs in tensors), "a name"]
    }
    precisions = [layer.precision for layer in layers.parse(json.dumps(report))]
    assert precisions == ["int8", "fp16", "fp32", "int8", "fp16", None, None, None]


@pytest.mark.parametrize(
    ("known", "precision"),
    [
        ({"Weights": {"Type": "Half", "Count": 9408}}, "fp16"),
        ({"Weights": {"Type": "Int8", "Count": 9408}}, "int8"),
        ({"TacticName": "sm80_xmma_fprop_implicit_gemm_interleaved_i8f32_i8i32_f32_nchw"}, "int8"),
        ({"TacticName": "sm80_xmma_fprop_implicit_gemm_f16f16_f16f32_f32_nhwc"}, "fp16"),
        ({"TacticName": "sm80_xmma_fprop_implicit_gemm_f32f32_f32f32_f32_nchw"}, "fp32"),
        ({}, None),
    ],
)
def test_hidden_types_are_read_from_the_weights_or_the_kernels_name(known, precision):
    entry = {"Name": "n", "Inputs": [{"Format/Datatype": "N/A due to dynamic shapes"}], **known}
    assert layers.parse(json.dumps({"Layers": [entry]}))[0].precision == precision


def test_a_tensorrt_stage_imports_neither_onnxruntime_nor_torch():
    modules = "edgeproof.runtimes.tensorrt.runtime, edgeproof.runtimes.rig, edgeproof.quantize.fp16"
    check = f"import sys, {modules}; sys.exit(bool({{'onnxruntime', 'torch'}} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize(
    ("name", "slip", "complaint"),
    [
        ("pycuda.driver.mem_alloc", lambda real: lambda size: real(size - 4), "wrong buffer size"),
        (
            "edgeproof.runtimes.tensorrt.engine.TensorRTEngine._prepare",
            lambda real: lambda *_: None,
            "unset shape",
        ),
        ("tensorrt.IExecutionContext.set_tensor_address", lambda real: lambda *_: True, "unset address"),
        ("pycuda.driver.Stream.synchronize", lambda real: lambda self: None, "before synchronizing"),
        ("pycuda.driver.Context.push", lambda real: lambda self: None, "missing context"),
        ("pycuda.driver.DeviceAllocation.free", lambda real: lambda self: None, "leaked memory"),
        ("pycuda.driver.pagelocked_empty", lambda real: np.zeros, "not pinned"),
    ],
)
def test_the_stand_in_catches_a_slip(gpu, tmp_path, monkeypatch, name, slip, complaint):
    _, path = build("tensorrt", tmp_path)
    monkeypatch.setattr(name, slip(pkgutil.resolve_name(name)))
    with pytest.raises(AssertionError, match=complaint):
        infer(path)
    gpu.__init__()  # Forget what the slip left behind.
