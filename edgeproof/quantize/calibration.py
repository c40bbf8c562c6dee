"""One streamed pass over the calibration images, which yields the ranges that every runtime shares."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from pydantic import TypeAdapter

from edgeproof.errors import StageError
from edgeproof.quantize import placement
from edgeproof.quantize.graph import Array, Graph, attribute
from edgeproof.quantize.histogram import METHODS, Ends, Histogram
from edgeproof.quantize.layers import PRODUCTS, Layer, find_layers
from edgeproof.quantize.session import open_session
from edgeproof.quantize.simplify import simplify

DEFAULT_METHOD = "mse"
LEARNED = "learned"
_LEARNED_KEY = "learned_ranges"  # In the metadata of a model from quantization-aware training.


@dataclass(frozen=True)
class ActivationRanges:
    n_images: int
    ranges: dict[str, dict[str, Ends]]
    """By method, then by tensor."""
    channel_means: dict[str, list[float]]
    """Of each layer's input, by the layer's output tensor."""
    macs: dict[str, int]
    """Multiply-accumulates per image of every convolution and matrix product, by its output tensor."""

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(vars(self), allow_nan=False), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> "ActivationRanges":
        return TypeAdapter(cls).validate_python(json.loads(path.read_bytes()))


def calibrate(model: onnx.ModelProto, batches: Iterable[Array]) -> ActivationRanges:
    """Ranges by every method, from normalized float32 NCHW batches. Memory is that of one batch."""
    probe = simplify(model)
    graph = Graph(probe)
    layers = _layers_to_quantize(graph)
    tensors = placement.for_onnxruntime(graph, layers).tensors | placement.for_tensorrt(graph, layers).tensors
    histograms = {tensor: Histogram() for tensor in sorted(tensors)}
    products = [node for node in graph.nodes if node.op_type in PRODUCTS]
    shape_of = _expose(graph, histograms, {name for n in products for name in (*n.input[:2], n.output[0])})
    session = open_session(probe)
    names = [output.name for output in session.get_outputs()]

    n_images = 0
    macs: dict[str, int] = {}
    sums: dict[str, Array] = defaultdict(lambda: np.zeros(1))
    for batch in batches:
        seen = dict(zip(names, session.run(None, {graph.inputs[0]: batch}), strict=True))
        for tensor, histogram in histograms.items():
            histogram.add(seen[tensor], len(batch))
        for layer in layers:
            sums[layer.output] = sums[layer.output] + len(batch) * _channel_means(layer, seen[layer.input])
        if not n_images:
            shapes = {name: seen[shape].tolist() for name, shape in shape_of.items()}
            macs = {node.output[0]: _macs(node, shapes) // len(batch) for node in products}
        n_images += len(batch)
        del seen  # Or two batches' activations would be alive during the next run.
    if not n_images:
        raise StageError("There are no calibration images. INT8 needs a training split to take them from.")

    ranges = _ranges(histograms)
    if learned := _learned_ranges(model, layers):
        ranges[LEARNED] = {name: learned.get(name, ends) for name, ends in ranges[DEFAULT_METHOD].items()}
    means = {output: [float(f"{x:.5g}") for x in total / n_images] for output, total in sums.items()}
    return ActivationRanges(n_images, ranges, means, macs)


def observed_digest(model: onnx.ModelProto) -> str:
    """A hash of all that `calibrate` sees of a model. It is equal for the seeds of a frozen backbone.

    No range is taken of the logits, so the values of the weights that only they depend on are left out.
    """
    graph = Graph(deepcopy(model))
    last = graph.producer.get(graph.outputs[0])
    if last is not None and last.op_type == "Gemm" and not graph.readers(last.output[0]):
        for name in last.input[1:]:
            if name in graph.initializers and graph.only_reader(name):
                graph.initializers[name].ClearField("raw_data")
    return hashlib.sha256(graph.model.SerializeToString()).hexdigest()


def _layers_to_quantize(graph: Graph) -> list[Layer]:
    if any(
        node.op_type.startswith(("QuantizeLinear", "DequantizeLinear", "QLinear")) for node in graph.nodes
    ):
        raise StageError("The model is quantized already. Give the FP32 model that it was made from.")
    layers = find_layers(graph)
    if not layers:
        raise StageError(
            "The model has no convolution or matrix product with stored float32 weights, so none of it can "
            "run in INT8. Give an FP32 model, or take int8 out of the target's precisions."
        )
    return layers


def _expose(graph: Graph, values_of: Iterable[str], shapes_of: set[str]) -> dict[str, str]:
    """Adds outputs to the graph's model, in place. Returns the names of those that are shapes."""
    shape_of = {name: f"{name}/observed_shape" for name in sorted(shapes_of)}
    proto = graph.model.graph
    proto.node.extend(onnx.helper.make_node("Shape", [name], [shape]) for name, shape in shape_of.items())
    exposed = (name for name in (*values_of, *shape_of.values()) if name not in graph.outputs)
    proto.output.extend(onnx.ValueInfoProto(name=name) for name in exposed)
    return shape_of


def _channel_means(layer: Layer, values: Array) -> Array:
    if layer.is_conv:
        by_position = values.reshape(*values.shape[:2], -1)
        return np.asarray(np.einsum("ncp->c", by_position) / (values.size // values.shape[1]))
    return np.asarray(values.reshape(-1, values.shape[-1]).mean(axis=0))


def _macs(node: onnx.NodeProto, shapes: dict[str, list[int]]) -> int:
    data, weight, output = shapes[node.input[0]], shapes[node.input[1]], shapes[node.output[0]]
    if node.op_type in ("Conv", "ConvTranspose"):
        return math.prod(output if node.op_type == "Conv" else data) * math.prod(weight[1:])
    return math.prod(output) * data[0 if attribute(node, "transA", 0) else -1]


def _ranges(histograms: dict[str, Histogram]) -> dict[str, dict[str, Ends]]:
    ranges: dict[str, dict[str, Ends]] = {method: {} for method in METHODS}
    for tensor, histogram in histograms.items():
        if not math.isfinite(histogram.high - histogram.low):
            raise StageError(
                f'The FP32 model computes NaN or infinity on the calibration images, in "{tensor}". '
                "Its training has probably diverged: try a lower learning rate."
            )
        for method, ends in histogram.ranges().items():
            ranges[method][tensor] = ends
    return ranges


def _learned_ranges(model: onnx.ModelProto, layers: list[Layer]) -> dict[str, Ends]:
    stored = next((entry.value for entry in model.metadata_props if entry.key == _LEARNED_KEY), "{}")
    learned = {tensor: Ends(min(low, 0), max(high, 0)) for tensor, (low, high) in json.loads(stored).items()}
    if learned and not any(layer.input in learned for layer in layers):
        raise StageError(f'The model\'s "{_LEARNED_KEY}" metadata names the input of none of its layers.')
    return learned
