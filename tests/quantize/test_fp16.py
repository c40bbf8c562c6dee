import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from edgeproof.quantize.fp16 import to_fp16
from edgeproof.quantize.graph import element_types
from edgeproof.quantize.simplify import simplify
from tests.quantize import nets


def in_fp32(model):
    """The operators that still compute in FP32. It also checks that every node's types agree."""
    onnx.checker.check_model(model, full_check=True)
    types = element_types(model)
    return [
        n.op_type for n in model.graph.node if types[n.output[0]] == TensorProto.FLOAT and n.op_type != "Cast"
    ]


def assert_close(half, model, images):
    """By ONNX's reference, which really computes in FP16. ONNX Runtime would hide an overflow."""
    (found,) = ReferenceEvaluator(half).run(None, {"images": images[:2]})
    expected = nets.run(model, images[:2])
    assert found.dtype == np.float32
    assert np.abs(found - expected).max() < 0.01 * np.abs(expected).max()


def test_a_cnn_is_all_fp16_between_two_casts(model, images):
    half = to_fp16(model)
    assert in_fp32(half) == []
    assert [node.op_type for node in half.graph.node].count("Cast") == 2
    assert (half.graph.input, half.graph.output) == (model.graph.input, model.graph.output)
    assert half.metadata_props == model.metadata_props
    assert half.ByteSize() < 0.55 * model.ByteSize()
    assert_close(half, model, images)


@pytest.mark.parametrize("square", ["Pow", "Mul"])
def test_a_hand_written_norm_does_not_overflow(images, square):
    net = nets.Builder()
    x = net.node("Mul", ["images", net.constant("gain", 1000)], "large")
    squares = net.node(square, [x, net.constant("two", 2) if square == "Pow" else x], "squares")
    mean = net.node("Add", [net.node("ReduceMean", [squares], "mean"), net.constant("eps", 1e-6)], "safe")
    net.pool(net.node("Div", [x, net.node("Sqrt", [mean], "root")], "normal"), "logits")
    half = to_fp16(net.model())
    assert in_fp32(half) == [square, "ReduceMean", "Add", "Sqrt"]
    assert_close(half, net.model(), images)


def test_constants_that_do_not_fit_keep_their_nodes_in_fp32(images):
    net = nets.Builder()
    x = net.node("Add", [net.pool("images", "pooled"), net.constant("eps", 1e-12)], "safe")
    net.node("Min", [x, net.constant("huge", 1e9)], "logits")
    half = to_fp16(net.model())
    assert in_fp32(half) == ["Add", "Min"]
    assert_close(half, net.model(), images)


def test_sizes_and_resize_scales_stay_fp32(images):
    net = nets.Builder()
    shape = net.node("Cast", [net.node("Shape", ["images"], "shape")], "floats", to=TensorProto.FLOAT)
    scales = net.node("Div", [shape, shape], "scales")
    net.pool(net.node("Resize", ["images", "", scales], "resized"), "logits")
    half = to_fp16(net.model())
    assert in_fp32(half) == ["Div"]
    assert nets.error(half, net.model(), images) < 0.01


def test_a_subgraph_still_finds_the_tensors_that_it_reads(images):
    net = nets.Builder()
    pooled = net.pool("images", "pooled")
    result = helper.make_tensor_value_info("inner", TensorProto.FLOAT, None)
    body = helper.make_graph([helper.make_node("Neg", [pooled], ["inner"])], "body", [], [result])
    net.node("If", [net.constant("yes", True, bool)], "logits", then_branch=body, else_branch=body)
    assert nets.error(to_fp16(net.model()), net.model(), images) < 0.01


def test_simplify_folds_an_old_exporters_graph(images):
    net = nets.Builder()
    kernel = numpy_helper.from_array(net.rng.normal(size=(3, 6, 1, 1)).astype(np.float32))
    weight = net.node("Transpose", [net.node("Constant", [], "kernel", value=kernel)], "w", perm=[1, 0, 2, 3])
    statistics = [net.constant(name, net.rng.uniform(0.5, 2, 6)) for name in ("gamma", "beta", "mean", "var")]
    x = net.node("Conv", ["images", weight], "conv")
    net.pool(net.node("BatchNormalization", [x, *statistics], "normal", epsilon=0.1), "logits")
    simple = simplify(net.model())
    assert [node.op_type for node in simple.graph.node] == ["Conv", "GlobalAveragePool", "Flatten"]
    assert simple.graph.node[0].output == ["normal"]
    assert nets.error(simple, net.model(), images) < 1e-5


def test_simplify_folds_standardized_weights(images):
    net = nets.Builder()
    statistics = [net.constant(name, np.ones(6)) for name in ("gamma", "beta", "mean", "var")]
    raw = net.constant("raw", net.rng.normal(size=(1, 6, 27)))
    outputs = ["standard", "new_mean", "new_var"]
    net.nodes.append(helper.make_node("BatchNormalization", [raw, *statistics], outputs, training_mode=1))
    weight = net.node("Reshape", ["standard", net.constant("shape", [6, 3, 3, 3], np.int64)], "w")
    net.pool(net.node("Conv", ["images", weight], "conv"), "logits")
    simple = simplify(net.model())
    assert simple.graph.node[0].op_type == "Conv"
    assert nets.error(simple, net.model(), images) < 1e-4
