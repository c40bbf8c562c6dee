"""The graph for an application: the network, inside all the arithmetic that applications get wrong."""

from copy import deepcopy
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgeproof.study.application import PROBABILITIES, takes_bytes
from edgeproof.study.preprocessing import Preprocessing

_PREFIX = "application/"
_LUMA = (19595, 38470, 7471)  # Pillow's weights of R, G and B, in 65,536ths. Their sums are exact in float32.


class _Chain:
    """Nodes that each read the one before, and perhaps a constant."""

    def __init__(self, graph: onnx.GraphProto, start: str, part: str) -> None:
        self._graph, self._part = graph, part
        self.nodes: list[onnx.NodeProto] = []
        self._last = start

    def then(self, operator: str, constant: Any = None, **attributes: Any) -> None:
        name, inputs = f"{_PREFIX}{self._part}/{len(self.nodes)}/{operator}", [self._last]
        if constant is not None:
            inputs.append(f"{name}/constant")
            self._graph.initializer.append(numpy_helper.from_array(np.asarray(constant), inputs[1]))
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        self._last = name


def wrapped(network: onnx.ModelProto, preprocessing: Preprocessing, temperature: float) -> onnx.ModelProto:
    """A copy that takes the application's pixels and gives probabilities. What is added computes in FP32."""
    model = deepcopy(network)
    graph = model.graph
    images, logits = graph.input[0].name, graph.output[0].name
    first = graph.input[0].type.tensor_type.shape.dim[0]
    batch, normalized = first.dim_value or first.dim_param, f"{_PREFIX}normalized"
    _rename(graph, images, normalized)

    before, after = _Chain(graph, images, "input"), _Chain(graph, logits, "output")
    _normalize(before, preprocessing)
    after.then("Div", np.float32(temperature))
    after.then("Softmax", axis=1)
    before.nodes[-1].output[0], after.nodes[-1].output[0] = normalized, PROBABILITIES
    for node in reversed(before.nodes):
        graph.node.insert(0, node)
    graph.node.extend(after.nodes)

    if takes_bytes(preprocessing.application):
        kind, shape = TensorProto.UINT8, [batch, *preprocessing.shape, 3]
    else:
        kind, shape = TensorProto.FLOAT, [batch, 3, *preprocessing.shape]
    graph.input[0].CopyFrom(helper.make_tensor_value_info(images, kind, shape))
    graph.output[0].name = PROBABILITIES
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    added = {"preprocessing": preprocessing.model_dump_json(), "temperature": str(temperature)}
    helper.set_model_props(model, metadata | added)
    return model


def _normalize(chain: _Chain, preprocessing: Preprocessing) -> None:
    """The steps of `pixels.normalize` in the same order, so that the network sees the very same numbers."""

    def by_channel(values: Any) -> Any:
        return np.array(values, np.float32).reshape(1, -1, 1, 1)

    given, n_channels = "rgb", preprocessing.input_shape[0]
    if takes_bytes(preprocessing.application):
        given = "bgr"
        chain.then("Cast", to=TensorProto.FLOAT)  # TensorRT allows nothing else on a uint8 tensor
        chain.then("Transpose", perm=[0, 3, 1, 2])
    if preprocessing.channels == "grey":
        chain.then("Mul", by_channel(_LUMA if given == "rgb" else _LUMA[::-1]))
        chain.then("ReduceSum", np.array([1], np.int64))
        chain.then("Add", np.float32(1 << 15))
        chain.then("Div", np.float32(1 << 16))
        chain.then("Floor")
    elif preprocessing.channels != given:
        chain.then("Gather", np.array([2, 1, 0], np.int64), axis=1)
    chain.then("Div", np.float32(255))
    chain.then("Sub", by_channel(preprocessing.mean[:n_channels]))
    chain.then("Div", by_channel(preprocessing.std[:n_channels]))


def _rename(graph: onnx.GraphProto, old: str, new: str) -> None:
    for value in graph.value_info:
        value.name = new if value.name == old else value.name
    for node in graph.node:
        node.input[:] = [new if name == old else name for name in node.input]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, old, new)
