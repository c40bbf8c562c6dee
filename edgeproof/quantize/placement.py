"""Where Q/DQ pairs go. Each runtime fuses other patterns, and a pair in the wrong place only costs time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import onnx

from edgeproof.quantize.graph import Graph, optional_input
from edgeproof.quantize.layers import PRODUCTS, Layer

# ONNX Runtime has integer kernels for these, so a run of INT8 layers need not leave INT8 to cross them.
_BRIDGES = ("Add", "Concat", "MaxPool", "AveragePool", "Sigmoid", "Mul")
_GATES = ("Sigmoid", "HardSigmoid")


@dataclass
class Placement:
    edges: set[tuple[str, str]] = field(default_factory=set)
    """(tensor, the first output of a node that reads it through Q/DQ)."""
    range_of: dict[str, str] = field(default_factory=dict)
    """The tensors that take another's range."""

    def quantize(self, tensor: str, reader: onnx.NodeProto) -> None:
        self.edges.add((tensor, reader.output[0]))

    @property
    def tensors(self) -> set[str]:
        return {tensor for tensor, _ in self.edges}


def for_tensorrt(graph: Graph, layers: Sequence[Layer]) -> Placement:
    """The inputs of layers, and the skip input of each residual Add.

    With the other input left in float, TensorRT fuses Conv, Add and ReLU into one INT8 kernel.
    """
    placement = Placement()
    for layer in layers:
        placement.quantize(layer.input, layer.node)
    int8_outputs = {layer.output for layer in layers}
    for add, branch, skip in residual_adds(graph):
        if branch in int8_outputs:
            placement.quantize(skip, add)
    return placement


def residual_adds(graph: Graph) -> list[tuple[onnx.NodeProto, str, str]]:
    """(Add, branch, skip) wherever a branch that ends in a convolution joins a shorter path.

    A downsampling skip ends in a convolution too, so only the depths tell the two apart.
    """
    activations = graph.activations()
    depth: dict[str, int] = {}
    found = []
    for node in graph.nodes:
        above = max((depth.get(name, 0) for name in node.input), default=0)
        depth.update(dict.fromkeys(node.output, above + (node.op_type in PRODUCTS)))
        if node.op_type == "Add" and activations.issuperset(node.input):
            skip, branch = sorted(node.input, key=lambda name: depth.get(name, 0))
            if depth.get(skip, 0) < depth.get(branch, 0) and graph.made_by(branch) == "Conv":
                found.append((node, branch, skip))
    return found


def for_onnxruntime(graph: Graph, layers: Sequence[Layer]) -> Placement:
    """The inputs of layers, and the outputs of convolutions, whose integer kernel cannot write floats."""
    placement = Placement()

    def quantize_output(node: onnx.NodeProto) -> None:
        # A single float reader would stop the node from fusing with its Q.
        tensor = _past_relu(graph, node)
        for reader in graph.readers(tensor):
            if reader.op_type != "Shape":
                placement.quantize(tensor, reader)
        quantized.add(tensor)

    quantized = {layer.input for layer in layers}
    bridges = [node for node in graph.nodes if node.op_type in _BRIDGES]
    leads_to_int8 = set(quantized)
    for node in reversed(bridges):
        if _past_relu(graph, node) in leads_to_int8:
            leads_to_int8.update(node.input)
    for layer in layers:
        placement.quantize(layer.input, layer.node)
        if layer.is_conv:
            quantize_output(layer.node)
    for node in bridges:
        # A squeeze-and-excite gate is computed in float, but it is tiny, and the tensor it scales is not.
        large = [name for name in node.input if node.op_type != "Mul" or graph.made_by(name) not in _GATES]
        if large and quantized.issuperset(large) and _past_relu(graph, node) in leads_to_int8:
            for tensor in node.input:
                placement.quantize(tensor, node)
            quantize_output(node)
            if node.op_type == "MaxPool":
                _share_range(graph, node, placement)
    return placement


def _share_range(graph: Graph, pool: onnx.NodeProto, placement: Placement) -> None:
    """MaxPool stays in INT8 only between equal scales. It commutes with clipping, so its output's serves."""
    before, after = pool.input[0], pool.output[0]
    if graph.only_reader(before):
        placement.range_of[before] = after
    else:
        placement.range_of[after] = before


def _past_relu(graph: Graph, node: onnx.NodeProto) -> str:
    """A node's output, after the ReLU or ReLU6 that an unsigned range makes redundant."""
    reader = graph.only_reader(node.output[0])
    if reader is not None and node.op_type in ("Conv", "Add"):
        floor = optional_input(reader, 1) if reader.op_type == "Clip" else ""
        if reader.op_type == "Relu" or (floor in graph.initializers and graph.array(floor) == 0):
            return str(reader.output[0])
    return str(node.output[0])
