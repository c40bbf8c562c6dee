"""A PyTorch network as an ONNX graph, checked against the network on real images."""

import io
import json
import warnings
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import onnx
import onnx_ir
import torch
from numpy.typing import NDArray
from onnx_ir.passes.common import RemoveUnusedNodesPass
from torch import nn

from edgeproof.errors import StageError, first_line
from edgeproof.models import graphs
from edgeproof.models.graphs import BATCH, INPUT, OPSET, OUTPUT, TOLERANCE
from edgeproof.models.networks import LearnedRange, NetworkSpec
from edgeproof.study.preprocessing import Preprocessing
from edgeproof.training.inference import Inference
from edgeproof.training.qat import layer_inputs


@dataclass(frozen=True)
class Exported:
    model: onnx.ModelProto
    exporter: str
    error: float


def export_network(
    inference: Inference, spec: NetworkSpec, preprocessing: Preprocessing, images: NDArray[np.float32]
) -> Exported:
    """Tracing is several times as fast as torch.export, which takes over where a trace fails the check."""
    with torch.no_grad():
        expected = inference(torch.from_numpy(images)).numpy()
    if not np.isfinite(expected).all():
        raise StageError("The network's logits are not all numbers. Check its weights, and `mean` and `std`.")
    faults = []
    for exporter in ("trace", "torch.export"):
        try:
            model = _graph(inference, preprocessing, spec.learned_ranges, exporter)
            ranges = _take_out_marks(model, spec.learned_ranges)
            model = graphs.finished(model, spec.classes, preprocessing)
            _name_weights(model)
            model = _with_resized_weights(model, images)
            error = graphs.relative_error(graphs.logits_of(model, images), expected)
        except Exception as fault:  # the exporters and ONNX Runtime raise many types
            faults.append(f"{exporter}: {first_line(fault)}")
            continue
        if error <= TOLERANCE:
            if ranges:
                model.metadata_props.add(key="learned_ranges", value=json.dumps(_by_tensor(model, ranges)))
            return Exported(model, exporter, error)
        faults.append(f"{exporter}: its logits differ from PyTorch's by {error:.2g} of the largest")
    raise StageError(
        "\n  ".join(
            [f"{spec.architecture} cannot be written as a faithful ONNX graph at this size.", *faults]
        )
    )


def _graph(
    inference: Inference, view: Preprocessing, ranges: list[LearnedRange], exporter: str
) -> onnx.ModelProto:
    # Neither exporter keeps PyTorch's names. So each tensor with a learned range passes through a mark
    # that no real network has, a LeakyRelu of slope -(1 + its index), which is taken out again.
    def mark(index: int, values: torch.Tensor) -> torch.Tensor:
        return nn.functional.leaky_relu(values, -1.0 - index)

    example = (torch.zeros(2, *view.input_shape),)
    marked = layer_inputs(inference.network, [learned.layers for learned in ranges], mark)
    with marked, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if exporter == "trace":
            file = io.BytesIO()
            torch.onnx.export(
                inference,
                example,
                file,  # type: ignore[arg-type]
                input_names=[INPUT],
                output_names=[OUTPUT],
                opset_version=OPSET,
                dynamic_axes={INPUT: {0: BATCH}},
                dynamo=False,
            )
            return onnx.load_from_string(file.getvalue())
        program = torch.onnx.export(
            inference,
            example,
            input_names=[INPUT],
            output_names=[OUTPUT],
            opset_version=OPSET,
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            dynamo=True,
            verbose=False,
        )
        assert program is not None
        return program.model_proto


def _name_weights(model: onnx.ModelProto) -> None:
    """Users know a layer by its weight's name, and a trace calls one with a folded norm "onnx::Conv_7"."""
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    renamed: dict[str, str] = {}
    for node in model.graph.node:
        if node.op_type in ("Conv", "Gemm", "MatMul") and node.name.startswith("/network/"):
            # "/network/layer1/layer1.0/conv1/Conv" is the layer "layer1.0.conv1".
            scopes = node.name.split("/")[2:]
            layer = ".".join(outer for outer, inner in pairwise(scopes) if not inner.startswith(f"{outer}."))
            for old, new in zip(node.input[1:], (f"{layer}.weight", f"{layer}.bias"), strict=False):
                if old in tensors and old not in renamed and new not in renamed.values():
                    tensors[old].name = renamed[old] = new
    for node in model.graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]


def _with_resized_weights(model: onnx.ModelProto, images: NDArray[np.float32]) -> onnx.ModelProto:
    """Some transformers resize their position embeddings on every pass. Do that once, here."""
    from_pixels = {INPUT}
    for node in model.graph.node:
        if node.op_type != "Shape" and not from_pixels.isdisjoint(node.input):
            from_pixels.update(node.output)
    nodes = [
        node for node in model.graph.node if node.op_type == "Resize" and node.output[0] not in from_pixels
    ]
    if not nodes:
        return model
    names = [node.output[0] for node in nodes]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    values = graphs.open_session(model).run(names, {INPUT: images[:1]})
    del model.graph.output[1:]
    for node in nodes:
        model.graph.node.remove(node)
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, values, names))
    pruned = onnx_ir.from_proto(model)
    RemoveUnusedNodesPass()(pruned)
    return onnx_ir.to_proto(pruned)


def _take_out_marks(
    model: onnx.ModelProto, ranges: list[LearnedRange]
) -> dict[tuple[str, int], LearnedRange]:
    """Make each mark an Identity. Returns the ranges by their readers: (output's name, input's place)."""
    marks = {}
    for node in model.graph.node:
        if ranges and node.op_type == "LeakyRelu" and node.attribute and node.attribute[0].f <= -1:
            marks[node.output[0]] = ranges[round(-1 - node.attribute[0].f)]
            node.op_type = "Identity"
            del node.attribute[:]
    return {
        (node.output[0], place): marks[name]
        for node in model.graph.node
        for place, name in enumerate(node.input)
        if name in marks
    }


def _by_tensor(model: onnx.ModelProto, ranges: dict[tuple[str, int], LearnedRange]) -> dict[str, list[float]]:
    return {
        name: [learned.low, learned.high]
        for node in model.graph.node
        for place, name in enumerate(node.input)
        if (learned := ranges.get((node.output[0], place)))
    }
