"""What both runtimes promise, and what is particular to ONNX Runtime."""

import zipfile

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from edgeproof import runtimes
from edgeproof.doctor.tiny_model import pictures, tiny_model
from edgeproof.errors import StageError
from edgeproof.quantize.calibration import calibrate
from edgeproof.quantize.fp16 import to_fp16
from edgeproof.quantize.int8 import to_int8
from edgeproof.runtimes import engine_file
from edgeproof.runtimes.onnxruntime import cpu
from edgeproof.runtimes.onnxruntime.graph import shape_digest
from edgeproof.runtimes.timing.measure import measure
from edgeproof.study.target import Target
from tests.runtimes.support import QUICK, build


@pytest.fixture(params=runtimes.NAMES)
def runtime(request, gpu):
    return request.param


def int8(model):
    return to_int8(model, calibrate(model, [pictures(8)]), "onnxruntime")


@pytest.mark.parametrize("cuda_graphs", [False, True])
def test_any_batch_in_any_order_gives_the_reference_logits(runtime, tmp_path, cuda_graphs):
    images = pictures(8)
    expected = ReferenceEvaluator(tiny_model()).run(None, {"images": images})[0]
    _, path = build(runtime, tmp_path, batch_sizes=(1, 4, 8))
    spans = [slice(0, 8), slice(0, 1), slice(1, 2), slice(2, 6), slice(5, 8), slice(0, 8, 2), slice(3, 8)]
    with runtimes.get(runtime).load(path, threads=1, cuda_graphs=cuda_graphs) as engine:
        assert engine.classes[:2] == ["class 0", "class 1"]
        logits = [engine.infer(images[span]) for span in spans]  # Each must survive the next.
    for span, got in zip(spans, logits, strict=True):
        np.testing.assert_allclose(got, expected[span], atol=1e-4)


def test_a_batch_that_does_not_fit_is_refused(runtime, tmp_path):
    with runtimes.get(runtime).load(build(runtime, tmp_path)[1], threads=1) as engine:
        for batch in (pictures(engine.max_batch + 1), pictures(0), pictures(1)[:, :, :1]):
            with pytest.raises(StageError, match="but was given a batch of shape"):
                engine.infer(batch)


def test_nan_outputs_fail_an_evaluation_and_a_timing(runtime, tmp_path):
    model = tiny_model()
    model.graph.initializer[-1].raw_data = np.full(10, np.nan, np.float32).tobytes()
    _, path = build(runtime, tmp_path, model)
    with pytest.raises(StageError, match="fp32 engine gave NaN"), runtimes.get(runtime).load(path) as engine:
        engine.infer(pictures(1))
    with pytest.raises(StageError, match="fp32 engine gave NaN"):
        measure(path, Target(name="t", runtime=runtime, timing=QUICK), pictures(2), lambda *_: None)


def test_an_unknown_operator_is_named(runtime, tmp_path):
    model = tiny_model()
    model.graph.node[1].op_type, model.graph.node[1].domain = "Wobble", "acme"
    model.opset_import.add(domain="acme", version=1)
    with pytest.raises(StageError, match="Wobble"):
        build(runtime, tmp_path, model)


def test_an_engine_loads_only_on_its_own_runtime_and_device(gpu, tmp_path, monkeypatch):
    _, path = build("onnxruntime", tmp_path)
    with pytest.raises(StageError, match="runtime: built with onnxruntime, here tensorrt"):
        runtimes.get("tensorrt").load(path).__enter__()
    monkeypatch.setattr(cpu, "name", lambda: "Another chip")
    with pytest.raises(StageError, match=r"cpu: built with .*, here Another chip"):
        runtimes.get("onnxruntime").load(path).__enter__()


def test_an_engine_file_is_reproducible_and_its_damage_is_noticed(tmp_path):
    built, path = build("onnxruntime", tmp_path)
    first = path.read_bytes()
    assert engine_file.read(path) == (built.header, tiny_model().SerializeToString())
    assert build("onnxruntime", tmp_path)[1].read_bytes() == first
    path.write_bytes(first[:-8])
    with pytest.raises(StageError, match="not an intact engine"):
        engine_file.read(path)


def test_a_zipped_engine_of_the_first_format_still_runs(tmp_path):
    built, path = build("onnxruntime", tmp_path)
    with zipfile.ZipFile(tmp_path / "old", "w") as archive:
        archive.writestr("engine.json", built.header.model_dump_json())
        archive.writestr("model.onnx", built.payload)
    assert engine_file.read(tmp_path / "old") == engine_file.read(path)
    with runtimes.get("onnxruntime").load(tmp_path / "old") as engine:
        assert engine.infer(pictures(2)).shape == (2, 10)


def test_seeds_share_a_shape_and_precisions_do_not():
    shapes = [
        {shape_digest(convert(tiny_model(seed))) for seed in (0, 1)}
        for convert in (lambda m: m, to_fp16, int8)
    ]
    assert [len(of_seeds) for of_seeds in shapes] == [1, 1, 1]
    assert len(set.union(*shapes)) == 3


def test_whatever_changes_the_work_changes_the_shape():
    larger, strided, rewired = tiny_model(), tiny_model(), tiny_model()
    larger.graph.input[0].type.tensor_type.shape.dim[2].dim_value = 64
    strided.graph.node[0].attribute[1].ints[:] = [1, 1]
    rewired.graph.node[5].input[1] = "middle"

    def resized(scale):
        model = tiny_model()
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(np.float32([1, 1, scale, scale]), "scales")
        )
        model.graph.node.insert(0, onnx.helper.make_node("Resize", ["images", "", "scales"], ["resized"]))
        return model

    assert (
        len({shape_digest(m) for m in (tiny_model(), larger, strided, rewired, resized(1), resized(2))}) == 6
    )


def test_layers_say_what_onnx_runtime_really_computes_in(tmp_path):
    def convolutions(built):
        return {layer.precision for layer in built.layers if "Conv" in layer.kind}

    quantized, _ = build("onnxruntime", tmp_path, int8(tiny_model()), "int8")
    assert (convolutions(quantized), quantized.emulated) == ({"int8"}, False)
    half, _ = build("onnxruntime", tmp_path, to_fp16(tiny_model()), "fp16")
    native = "asimdhp" in cpu.features()
    assert (convolutions(half), half.emulated) == (({"fp16"}, False) if native else ({"fp32"}, True))
