"""Rewrites attention into a form that TensorRT 10 is not reported to compute wrongly.

PyTorch exports its fused attention as MatMul(q * s, k * s), with s the square root of the scale. NVIDIA's
tracker has reports of wrong outputs for that form, even in FP32, and says that scaling q alone cures them
(NVIDIA/TensorRT 4328 and 4333).
"""

import math

import onnx
from onnx import helper

# These give one number where they are given one number.
_KEEP_A_SCALAR = ("Sqrt", "Cast", "CastLike", "Reciprocal", "Identity")


def scale_queries_alone(model: onnx.ModelProto) -> None:
    """MatMul(q * a, k * b) becomes MatMul(q * (a * b), k), in place. Constants must be initializers."""
    makers = {name: node for node in model.graph.node for name in node.output}
    constants = {tensor.name: tensor for tensor in model.graph.initializer}

    def is_scalar(name: str) -> bool:
        node = makers.get(name)
        if node is None:
            return name in constants and math.prod(constants[name].dims) == 1
        if node.op_type in ("Div", "Mul", "Pow"):
            return all(map(is_scalar, node.input))
        # The scale is computed from one entry of q's shape.
        if node.op_type in ("Slice", "Gather") and node.input[0] in makers:
            return bool(makers[node.input[0]].op_type == "Shape")
        return node.op_type in _KEEP_A_SCALAR and is_scalar(node.input[0])

    def tensor_and_scale(name: str) -> list[str] | None:
        node = makers.get(name)
        if node is None or node.op_type != "Mul":
            return None
        first, second = node.input
        return [first, second] if is_scalar(second) else [second, first] if is_scalar(first) else None

    nodes, replaced = [], set()
    for node in model.graph.node:
        if node.op_type == "MatMul":
            query, key = map(tensor_and_scale, node.input)
            if query and key:
                scale, scaled = f"{node.output[0]}/scale", f"{node.output[0]}/scaled_query"
                nodes.append(helper.make_node("Mul", [query[1], key[1]], [scale]))
                nodes.append(helper.make_node("Mul", [query[0], scale], [scaled]))
                replaced.update(node.input)
                node.input[:] = [scaled, key[0]]
        nodes.append(node)
    if replaced:
        unused = replaced - {name for node in nodes for name in node.input}
        kept = [node for node in nodes if node.output[0] not in unused]
        model.graph.ClearField("node")
        model.graph.node.extend(kept)
