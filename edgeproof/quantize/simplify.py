"""Brings graphs from different exporters to one form before their precision is lowered.

ONNX Runtime's optimizer would do this too, but it renames tensors differently from one release to the next,
and stored calibration ranges are keyed by tensor name. Here every tensor that survives keeps its name.
"""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from edgeproof.quantize.graph import Array, Graph, Rewrite, attribute, optional_input

# What exporters leave between a stored weight and its layer.
_FOLDABLE = frozenset(
    {"Constant", "Identity", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "Cast", "CastLike", "Concat"}
    | {"Add", "Sub", "Mul", "Div", "Sqrt", "Shape", "Gather", "Slice", "Expand", "ConstantOfShape"}
    | {"ReduceMean", "BatchNormalization"}  # Weight standardization.
)


def simplify(model: onnx.ModelProto) -> onnx.ModelProto:
    """An equivalent model whose weights are initializers, with batch norms folded into convolutions."""
    return _fold_batch_norms(Graph(_fold_constants(Graph(model))))


def opset(model: onnx.ModelProto) -> int:
    return next(int(entry.version) for entry in model.opset_import if entry.domain in ("", "ai.onnx"))


def _fold_constants(graph: Graph) -> onnx.ModelProto:
    rewrite, opsets = Rewrite(graph), [onnx.helper.make_opsetid("", opset(graph.model))]
    folded: dict[str, Array] = {}
    for node in graph.nodes:
        constant = all(name in graph.initializers or name in folded for name in node.input)
        if constant and node.op_type in _FOLDABLE and not node.domain and node.output[0] not in graph.outputs:
            feeds = {name: folded[name] if name in folded else graph.array(name) for name in node.input}
            alone = onnx.helper.make_function("", "alone", list(feeds), node.output, [node], opsets)
            values = ReferenceEvaluator(alone).run(None, feeds, attributes={})
            for name, value in zip(node.output, values, strict=True):
                folded[name] = np.asarray(value)
                rewrite.define(name, folded[name])
        else:
            rewrite.copy(node)
    return rewrite.model()


def _fold_batch_norms(graph: Graph) -> onnx.ModelProto:
    rewrite = Rewrite(graph)
    for node in graph.nodes:
        conv = graph.producer.get(node.input[0]) if node.op_type == "BatchNormalization" else None
        if (
            conv is None
            or conv.op_type != "Conv"
            or graph.only_reader(conv.output[0]) is None
            or any(name not in graph.initializers for name in (*node.input[1:], *conv.input[1:]) if name)
        ):
            rewrite.copy(node)
            continue
        gamma, beta, mean, variance = (graph.array(name).astype(np.float64) for name in node.input[1:])
        gain = gamma / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
        weight = graph.array(conv.input[1])
        bias = graph.array(conv.input[2]) if optional_input(conv, 2) else 0.0
        scaled = (weight * gain.reshape(-1, *[1] * (weight.ndim - 1))).astype(weight.dtype)
        # Layers are known to users by their weights' names, so the name stays unless it is shared.
        weight_name = conv.input[1] if graph.only_reader(conv.input[1]) else rewrite.fresh_name(conv.input[1])
        rewrite.define(weight_name, scaled)
        bias_name = rewrite.constant(
            f"{weight_name}_bias", (beta + gain * (bias - mean)).astype(weight.dtype)
        )
        rewrite.copy(conv, [conv.input[0], weight_name, bias_name], node.output[:1])
    return rewrite.model()
