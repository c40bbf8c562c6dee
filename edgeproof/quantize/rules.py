"""TensorRT's rules for an INT8 graph, checked on the workstation.

The builder is on another machine, and it accepts some faults (scales on the wrong axis) without a word.
"""

from collections.abc import Iterator

import numpy as np
import onnx

from edgeproof.errors import StageError
from edgeproof.quantize.graph import Graph, attribute, optional_input
from edgeproof.quantize.layers import QUANTIZABLE, output_axis
from edgeproof.quantize.placement import residual_adds

_Q, _DQ = "QuantizeLinear", "DequantizeLinear"
_INTEGER_OPERATORS = ("QLinear", "ConvInteger", "MatMulInteger", "DynamicQuantize", "QGemm")


def check_tensorrt_rules(model: onnx.ModelProto) -> None:
    if faults := tensorrt_faults(model):
        more = [f"and {len(faults) - 10} more"] if len(faults) > 10 else []
        raise StageError("\n  ".join(["The INT8 graph breaks TensorRT's rules:", *faults[:10], *more]))


def tensorrt_faults(model: onnx.ModelProto) -> list[str]:
    graph = Graph(model)
    faults = [f"{node.output[0]}: {fault}" for node in graph.nodes for fault in _node_faults(graph, node)]
    for add, branch, skip in residual_adds(graph):
        if graph.made_by(graph.producer[branch].input[0]) == _DQ and graph.made_by(skip) != _DQ:
            faults.append(f"{add.output[0]}: the skip input of a residual Add is not quantized")
    return faults


def _node_faults(graph: Graph, node: onnx.NodeProto) -> Iterator[str]:
    quantized = [graph.made_by(name) == _DQ for name in node.input]
    if node.op_type.startswith(_INTEGER_OPERATORS):
        yield f"TensorRT has no {node.op_type}"
    elif node.op_type in (_Q, _DQ):
        yield from _grid_faults(graph, node)
    elif node.op_type == "Add" and all(quantized):
        yield "both inputs of an Add are quantized, so it cannot fuse with a convolution"
    elif node.op_type in QUANTIZABLE and any(quantized):
        if not all(quantized[:2]):
            yield "only one of the layer's input and weights is quantized"
        if any(quantized[2:]):
            yield "the bias is quantized, and must be float"


def _grid_faults(graph: Graph, node: onnx.NodeProto) -> Iterator[str]:
    if not all(optional_input(node, position) in graph.initializers for position in (1, 2)):
        yield "the scale and the zero point must be constants"
        return
    scale, zero_point = graph.array(node.input[1]), graph.array(node.input[2])
    if zero_point.dtype != np.int8:
        yield f"the type is {zero_point.dtype}, not int8"
    if zero_point.any():
        yield "the zero point is not 0"
    if not (np.isfinite(scale) & (scale > 0)).all():
        yield "a scale is not a positive number"
    if node.op_type == _Q:
        if any(reader.op_type != _DQ for reader in graph.readers(node.output[0])):
            yield "something other than a DQ reads a Q"
        return
    source = graph.producer.get(node.input[0])
    if source is None or source.op_type != _Q:
        yield "a DQ has no Q before it"
    elif _grid(graph, source) != _grid(graph, node):
        yield "Q and DQ differ in scale or axis"
    elif source.input[0] in graph.initializers:
        yield from _weight_faults(graph, node, list(graph.initializers[source.input[0]].dims))
    elif scale.size != 1:
        yield "an activation has more than one scale"


def _grid(graph: Graph, node: onnx.NodeProto) -> tuple[int, object]:
    scale = graph.array(node.input[1]).tolist() if node.input[1] in graph.initializers else None
    return attribute(node, "axis", 1), scale


def _weight_faults(graph: Graph, dq: onnx.NodeProto, shape: list[int]) -> Iterator[str]:
    axis = attribute(dq, "axis", 1) % len(shape)
    for layer in graph.readers(dq.output[0]):
        if layer.op_type in QUANTIZABLE and layer.input[1] == dq.output[0]:
            wanted = output_axis(layer)
            if axis != wanted or list(graph.initializers[dq.input[1]].dims) != [shape[wanted]]:
                yield f"the weights need one scale for each output channel, on axis {wanted}"
