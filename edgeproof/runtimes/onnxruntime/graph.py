"""What an ONNX graph says about the engine that ONNX Runtime makes of it."""

import hashlib

import onnx
from onnx import TensorProto, numpy_helper

from edgeproof.runtimes.interface import INPUT, EngineLayer

PRECISIONS: dict[int, str] = {
    TensorProto.FLOAT: "fp32",
    TensorProto.FLOAT16: "fp16",
    TensorProto.INT8: "int8",
    TensorProto.UINT8: "int8",
}
QGEMM_OUTPUT_SCALE = 7  # Without this input, QGemm gives floats.


def shape_digest(model: onnx.ModelProto) -> str:
    """A hash of the graph without its names, weights and quantization ranges: equal for a model's seeds."""
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    sources = {value.name: str(value.type) for value in graph.input if value.name not in constants}
    digest = hashlib.sha256(repr([(entry.domain, entry.version) for entry in model.opset_import]).encode())

    def describe(name: str, reader: onnx.NodeProto) -> object:
        if name not in constants:
            return sources.get(name)
        tensor = constants[name]
        # Shapes, axes and a Resize's scales decide how much work is done. Other values do not.
        steers = tensor.data_type == TensorProto.INT64 or reader.op_type == "Resize"
        return tensor.data_type, list(tensor.dims), numpy_helper.to_array(tensor).tolist() if steers else None

    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
            continue
        attributes = sorted(attribute.SerializeToString() for attribute in node.attribute)
        inputs = [describe(name, node) for name in node.input]
        digest.update(repr((node.domain, node.op_type, attributes, inputs)).encode())
        sources |= {name: f"{len(sources)}:{index}" for index, name in enumerate(node.output)}
    return digest.hexdigest()


def layers(optimized: onnx.ModelProto) -> list[EngineLayer]:
    """The nodes that the images pass through. ONNX's shape inference does not know the fused operators."""
    flowing: dict[str, str | None] = {INPUT: "fp32"}
    constants = {tensor.name: PRECISIONS.get(tensor.data_type) for tensor in optimized.graph.initializer}
    found = []
    for node in optimized.graph.node:
        read = next((flowing[name] for name in node.input if name in flowing), None)
        if read is None or node.op_type == "Shape":
            continue
        found.append(EngineLayer(node.name or node.output[0], node.op_type, read))
        written: str | None = read
        if node.op_type == "Cast":
            written = PRECISIONS.get(onnx.helper.get_node_attr_value(node, "to"))
        elif node.op_type in ("QuantizeLinear", "DynamicQuantizeLinear"):
            written = "int8"
        elif node.op_type == "DequantizeLinear":
            written = constants.get(node.input[1], "fp32")
        elif node.op_type == "MatMulIntegerToFloat" or (
            node.op_type == "QGemm" and not any(node.input[QGEMM_OUTPUT_SCALE:])
        ):
            written = "fp32"
        flowing |= dict.fromkeys(node.output, written)
    return found


def emulates(precision: str, engine_layers: list[EngineLayer]) -> bool:
    """Whether most convolutions and matrix products of an FP16 graph ended up in FP32 kernels."""
    heavy = [layer for layer in engine_layers if any(op in layer.kind for op in ("Conv", "Gemm", "MatMul"))]
    return precision == "fp16" and 2 * sum(layer.precision == "fp16" for layer in heavy) <= len(heavy)
