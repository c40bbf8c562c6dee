"""A residual network that builds in seconds, made without torch, and pictures to feed it."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgeproof.runtimes.interface import INPUT, OUTPUT, Floats
from edgeproof.study.preprocessing import Preprocessing

SIZE, WIDTH, CLASSES = 32, 32, 10


def tiny_model(seed: int = 0) -> onnx.ModelProto:
    random = np.random.default_rng(seed)
    weights = []

    def layer(
        operator: str, source: str, name: str, shape: tuple[int, ...], **attributes: object
    ) -> onnx.NodeProto:
        kernel = random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        weights.append(numpy_helper.from_array(kernel.astype(np.float32), f"{name}.weight"))
        weights.append(
            numpy_helper.from_array(random.normal(0, 0.1, shape[0]).astype(np.float32), f"{name}.bias")
        )
        node = helper.make_node(operator, [source, f"{name}.weight", f"{name}.bias"], [name], name)
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        return node

    nodes = [
        layer("Conv", INPUT, "stem", (WIDTH, 3, 3, 3), pads=[1] * 4, strides=[2, 2]),
        helper.make_node("Relu", ["stem"], ["skip"]),
        layer("Conv", "skip", "first", (WIDTH, WIDTH, 3, 3), pads=[1] * 4),
        helper.make_node("Relu", ["first"], ["middle"]),
        layer("Conv", "middle", "second", (WIDTH, WIDTH, 3, 3), pads=[1] * 4),
        helper.make_node("Add", ["second", "skip"], ["sum"]),
        helper.make_node("Relu", ["sum"], ["block"]),
        layer("Conv", "block", "head", (WIDTH, WIDTH, 1, 1)),
        helper.make_node("GlobalAveragePool", ["head"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["features"]),
        layer("Gemm", "features", OUTPUT, (CLASSES, WIDTH), transB=1),
    ]
    images = helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["batch", 3, SIZE, SIZE])
    logits = helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["batch", CLASSES])
    graph = helper.make_graph(nodes, "tiny", [images], [logits], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    preprocessing = Preprocessing(
        image_size=SIZE, resize=SIZE, interpolation="bilinear", mean=(0.5, 0.5, 0.5), std=(0.25, 0.25, 0.25)
    )
    classes = json.dumps([f"class {number}" for number in range(CLASSES)])
    helper.set_model_props(model, {"classes": classes, "preprocessing": preprocessing.model_dump_json()})
    return model


def pictures(count: int) -> Floats:
    """Noise on a colour of its own, so that each picture has its own logits even after pooling."""
    random = np.random.default_rng(0)
    colours = random.uniform(-1.5, 1.5, (count, 3, 1, 1))
    return (colours + random.uniform(-0.5, 0.5, (count, 3, SIZE, SIZE))).astype(np.float32)
