"""Finds the layers that can run in INT8: convolutions and matrix products with stored weights."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import onnx

from edgeproof.quantize.graph import Graph, attribute, optional_input

QUANTIZABLE = ("Conv", "Gemm", "MatMul")
PRODUCTS = (*QUANTIZABLE, "ConvTranspose")


@dataclass(frozen=True)
class Layer:
    name: str
    node: onnx.NodeProto
    # The names of its tensors.
    input: str
    weight: str
    bias: str  # empty if there is none
    output: str

    @property
    def is_conv(self) -> bool:
        return bool(self.node.op_type == "Conv")


def output_axis(node: onnx.NodeProto) -> int:
    """The axis of a layer's weights that runs over its output channels."""
    return 0 if node.op_type == "Conv" or attribute(node, "transB", 0) else 1


def find_layers(graph: Graph) -> list[Layer]:
    """In running order. Copies of a layer (one for each test-time scale) share its weights and its name."""
    activations = graph.activations()
    nodes = [node for node in graph.nodes if _has_weights(node, graph) and node.input[0] in activations]
    names = {node.input[1]: _name(node, graph) for node in reversed(nodes)}
    uses = Counter(names.values())
    names = {weight: name if uses[name] == 1 else weight for weight, name in names.items()}
    return [
        Layer(names[n.input[1]], n, n.input[0], n.input[1], optional_input(n, 2), n.output[0]) for n in nodes
    ]


def _has_weights(node: onnx.NodeProto, graph: Graph) -> bool:
    if node.domain or node.op_type not in QUANTIZABLE:
        return False
    if not all(name in graph.initializers for name in node.input[1:] if name):
        return False
    weight = graph.initializers[node.input[1]]
    if weight.data_type != onnx.TensorProto.FLOAT:
        return False
    if node.op_type == "Conv":
        return True
    is_scaled = attribute(node, "alpha", 1) != 1 or attribute(node, "beta", 1) != 1
    if is_scaled or attribute(node, "transA", 0) or len(weight.dims) != 2:
        return False
    bias = optional_input(node, 2)
    return not bias or list(graph.initializers[bias].dims) == [weight.dims[output_axis(node)]]


def _name(node: onnx.NodeProto, graph: Graph) -> str:
    """The PyTorch module's name where the graph gives it away, else the name of the weights."""
    name = str(node.input[1])
    if name.endswith(".weight"):
        name = name.removesuffix(".weight")
    elif scopes := node.name.split("/")[1:-1]:
        # Tracing renames the weights that it folds, and names the node "/layer1/layer1.0/conv1/Conv".
        name = ".".join(
            outer for outer, inner in pairwise([*scopes, ""]) if not inner.startswith(f"{outer}.")
        )
    else:
        # torch.export renames the weights that it transposes, but not the bias that is added next.
        nearby = (tensor for reader in graph.readers(node.output[0]) for tensor in reader.input)
        name = next((tensor.removesuffix(".bias") for tensor in nearby if tensor.endswith(".bias")), name)
    return name.removeprefix("network.").removeprefix("own/")  # The export stage adds these.
