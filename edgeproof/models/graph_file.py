"""Reading a user's ONNX file, and what its operators say of it."""

import hashlib
import math
from collections import Counter
from pathlib import Path

import onnx
import onnx_ir
from onnx import TensorProto, numpy_helper

from edgeproof.errors import InputError, first_line
from edgeproof.study.section import Precision
from edgeproof.system.hashing import hash_file

MAX_BYTES = 2**31 - 1  # what one protobuf message can hold
_INTEGER_OPERATORS = ("QLinear", "ConvInteger", "MatMulInteger", "DynamicQuantize", "QGemm", "MatMulNBits")


def read_graph(path: Path) -> tuple[onnx.ModelProto, str]:
    """The model with any weights that lie beside it, and a hash that covers them too."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. The path in `weights` is relative to the study file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name} is over 2 GB, the most that one ONNX graph can hold.")
    try:
        model = onnx.load_model(path, format="protobuf", load_external_data=False)
        beside = any(onnx.external_data_helper.uses_external_data(t) for t in model.graph.initializer)
        onnx.load_external_data_for_model(model, str(path.parent))
        sha256 = hashlib.sha256(model.SerializeToString()).hexdigest() if beside else hash_file(path)
        _sort_nodes(model)
        onnx.checker.check_model(model)
    except Exception as error:  # protobuf and the checker share no base class
        raise InputError(f"Cannot read {path.name} as an ONNX model: {first_line(error)}") from None
    return model, sha256


def _sort_nodes(model: onnx.ModelProto) -> None:
    """ONNX Runtime's FP16 converter leaves its casts out of order, which only the checker minds."""
    made_at = {name: at for at, node in enumerate(model.graph.node) for name in node.output if name}
    if any(made_at.get(name, -1) > at for at, node in enumerate(model.graph.node) for name in node.input):
        ordered = onnx_ir.from_proto(model)
        ordered.graph.sort()
        model.CopyFrom(onnx_ir.to_proto(ordered))


def constants(model: onnx.ModelProto) -> dict[str, onnx.TensorProto]:
    return {tensor.name: tensor for tensor in model.graph.initializer} | {
        node.output[0]: node.attribute[0].t
        for node in model.graph.node
        if node.op_type == "Constant" and node.attribute[0].name == "value"
    }


def precision_of(model: onnx.ModelProto) -> Precision:
    """INT8 if anything but the input is quantized, and FP16 if most of the weights are."""
    stored = constants(model)
    for node in model.graph.node:
        quantizes = node.op_type.startswith((*_INTEGER_OPERATORS, "QuantizeLinear"))
        if quantizes or (node.op_type == "DequantizeLinear" and node.input[0] in stored):
            return "int8"
    sizes: Counter[int] = Counter()
    for tensor in stored.values():
        sizes[tensor.data_type] += math.prod(tensor.dims)
    halves = any(
        node.op_type == "Cast" and onnx.helper.get_node_attr_value(node, "to") == TensorProto.FLOAT16
        for node in model.graph.node
    )
    # PyTorch's autocast keeps the weights in FP32, and casts each one where it is used.
    return "fp16" if halves or sizes[TensorProto.FLOAT16] > sizes[TensorProto.FLOAT] else "fp32"


def mixes_images(model: onnx.ModelProto) -> bool:
    """Dynamic quantization takes one range for a whole batch, so an answer would depend on its neighbours."""
    return any(node.op_type.startswith("DynamicQuantize") for node in model.graph.node)


def tensorrt_fault(model: onnx.ModelProto) -> str | None:
    """Why TensorRT's builder would reject this graph's quantization, if that is plain to see."""
    stored = constants(model)
    for node in model.graph.node:
        if node.op_type.startswith(_INTEGER_OPERATORS):
            return f"it uses {node.op_type}"
        if node.op_type in ("QuantizeLinear", "DequantizeLinear") and node.input[-1] in stored:
            zero_point = stored[node.input[-1]]
            if zero_point.data_type == TensorProto.UINT8:
                return "it is quantized to uint8"
            if len(node.input) == 3 and numpy_helper.to_array(zero_point).any():
                return "its quantization is not symmetric"
    return None
