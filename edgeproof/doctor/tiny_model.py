"""Networks that build in seconds, made without torch, and pictures to feed them."""

import json
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from edgeproof.runtimes.interface import INPUT, OUTPUT, Floats
from edgeproof.study.preprocessing import Preprocessing

SIZE, WIDTH, CLASSES = 32, 32, 10
PREPROCESSING = Preprocessing(
    image_size=SIZE, resize=SIZE, interpolation="bilinear", mean=(0.5, 0.5, 0.5), std=(0.25, 0.25, 0.25)
)


class _Network:
    """Each method adds to the graph, and returns the name of what it added."""

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def constant(self, name: str, values: Any, dtype: type = np.float32) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def node(self, operator: str, name: str, *sources: str, **attributes: Any) -> str:
        self._nodes.append(helper.make_node(operator, sources, [name], name, **attributes))
        return name

    def layer(self, operator: str, name: str, source: str, shape: tuple[int, ...], **attributes: Any) -> str:
        kernel = self.constant(
            f"{name}.weight", self._random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        )
        bias = self.constant(f"{name}.bias", self._random.normal(0, 0.1, shape[0]))
        return self.node(operator, name, source, kernel, bias, **attributes)

    def linear(self, name: str, source: str) -> str:
        weight = self.constant(f"{name}.weight", self._random.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)))
        return self.node("MatMul", name, source, weight)

    def reshape(self, name: str, source: str, *shape: int) -> str:
        return self.node("Reshape", name, source, self.constant(f"{name}.shape", shape, np.int64))

    def classifier(self, features: str) -> onnx.ModelProto:
        self.layer("Gemm", OUTPUT, features, (CLASSES, WIDTH), transB=1)
        images = helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["batch", 3, SIZE, SIZE])
        logits = helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["batch", CLASSES])
        graph = helper.make_graph(self._nodes, "tiny", [images], [logits], self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
        classes = json.dumps([f"class {number}" for number in range(CLASSES)])
        helper.set_model_props(model, {"classes": classes, "preprocessing": PREPROCESSING.model_dump_json()})
        return model


def tiny_model(seed: int = 0) -> onnx.ModelProto:
    """One residual block."""
    net, same = _Network(seed), [1] * 4
    stem = net.layer("Conv", "stem", INPUT, (WIDTH, 3, 3, 3), pads=same, strides=[2, 2])
    skip = net.node("Relu", "skip", stem)
    middle = net.node("Relu", "middle", net.layer("Conv", "first", skip, (WIDTH, WIDTH, 3, 3), pads=same))
    second = net.layer("Conv", "second", middle, (WIDTH, WIDTH, 3, 3), pads=same)
    block = net.node("Relu", "block", net.node("Add", "sum", second, skip))
    pooled = net.node("GlobalAveragePool", "pooled", net.layer("Conv", "head", block, (WIDTH, WIDTH, 1, 1)))
    return net.classifier(net.node("Flatten", "features", pooled))


def tiny_transformer() -> onnx.ModelProto:
    """SiLU, hard swish and attention: TensorRT fuses these, and is reported to get some wrong."""
    net, heads, patch = _Network(0), 2, 8
    tokens, depth = (SIZE // patch) ** 2, WIDTH // heads
    stem = net.layer("Conv", "stem", INPUT, (WIDTH, 3, patch, patch), strides=[patch, patch])
    silu = net.node("Mul", "silu", stem, net.node("Sigmoid", "gate", stem))
    swish = net.node("HardSwish", "swish", net.layer("Conv", "mix", silu, (WIDTH, WIDTH, 1, 1)))
    skip = net.node("Transpose", "tokens", net.reshape("rows", swish, -1, WIDTH, tokens), perm=[0, 2, 1])
    gain, shift = net.constant("gain", np.ones(WIDTH)), net.constant("shift", np.zeros(WIDTH))
    normed = net.node("LayerNormalization", "normed", skip, gain, shift, axis=-1)

    def by_head(name: str, *order: int) -> str:
        split = net.reshape(f"{name}.split", net.linear(name, normed), -1, tokens, heads, depth)
        return net.node("Transpose", f"{name}.heads", split, perm=order)

    # Only the query is scaled, as in the graphs that a study exports.
    query = net.node("Mul", "scaled", by_head("query", 0, 2, 1, 3), net.constant("scale", depth**-0.5))
    scores = net.node("MatMul", "scores", query, by_head("key", 0, 2, 3, 1))
    mixed = net.node(
        "MatMul", "mixed", net.node("Softmax", "shares", scores, axis=-1), by_head("value", 0, 2, 1, 3)
    )
    joined = net.reshape("joined", net.node("Transpose", "back", mixed, perm=[0, 2, 1, 3]), -1, tokens, WIDTH)
    block = net.node("Add", "block", net.linear("projected", joined), skip)
    return net.classifier(
        net.node("ReduceMean", "features", block, net.constant("axes", [1], np.int64), keepdims=0)
    )


def pictures(count: int) -> Floats:
    """Noise on a colour of its own, so that each picture has its own logits even after pooling."""
    random = np.random.default_rng(0)
    colours = random.uniform(-1.5, 1.5, (count, 3, 1, 1))
    return (colours + random.uniform(-0.5, 0.5, (count, 3, SIZE, SIZE))).astype(np.float32)


def crops(count: int) -> NDArray[np.uint8]:
    """The same pictures as bytes, as a pack holds them."""
    return np.array(np.rint(255 * (0.5 + 0.25 * pictures(count))).transpose(0, 2, 3, 1), np.uint8, order="C")
