"""Writes a runtime's INT8 graph from an FP32 model and its calibration."""

from collections.abc import Collection

import numpy as np
import onnx

from edgeproof.errors import StageError
from edgeproof.quantize.calibration import DEFAULT_METHOD, ActivationRanges
from edgeproof.quantize.fp16 import FP16_MAX, to_fp16
from edgeproof.quantize.graph import Graph, Rewrite
from edgeproof.quantize.layers import Layer, find_layers, output_axis
from edgeproof.quantize.rules import check_tensorrt_rules
from edgeproof.quantize.simplify import simplify
from edgeproof.quantize.styles import STYLES, write_pair
from edgeproof.quantize.weights import round_weights


def to_int8(
    model: onnx.ModelProto,
    calibration: ActivationRanges,
    runtime: str,
    method: str = DEFAULT_METHOD,
    float_layers: Collection[str] = (),
    *,
    half: bool = True,
) -> onnx.ModelProto:
    """The INT8 graph for "onnxruntime" or "tensorrt". It still takes and returns float32."""
    quantizer = Quantizer(model, calibration, runtime, half=half)
    return quantizer.finish(quantizer.draft(method, float_layers))


class Quantizer:
    """Writes any number of variants of one model. Without `half`, TensorRT's graph has no FP16."""

    def __init__(
        self, model: onnx.ModelProto, calibration: ActivationRanges, runtime: str, *, half: bool = True
    ) -> None:
        self.runtime, self.half = runtime, half
        self.style = STYLES[runtime]
        self.calibration = calibration
        self.graph = Graph(simplify(model))
        layers = find_layers(self.graph)
        if any(layer.output not in calibration.channel_means for layer in layers):
            raise StageError("These calibration ranges were measured on another model.")
        self._layers = [layer for layer in layers if not self._negligible(layer)] or layers
        self.layer_names = list(dict.fromkeys(layer.name for layer in self._layers))
        """The layers that run in INT8 unless they are kept in float, in running order."""
        self.mac_shares = dict.fromkeys((layer.name for layer in layers), 0.0)
        """Every layer's share of the multiply-accumulates. Attention, which has no weights, has the rest."""
        total = sum(calibration.macs.values())
        for layer in layers:
            self.mac_shares[layer.name] += calibration.macs[layer.output] / total

    def _negligible(self, layer: Layer) -> bool:
        """A small layer on pooled features: the classifier, or a squeeze-and-excite gate.

        INT8 would save no time there, and no later pooling would average its noise away.
        """
        macs, n_weights = self.calibration.macs, np.prod(self.graph.initializers[layer.weight].dims)
        once_per_view = macs[layer.output] <= 2 * n_weights  # A test-time flip makes two views.
        return bool(once_per_view and macs[layer.output] < 0.01 * sum(macs.values()))

    def int8_share(self, float_layers: Collection[str] = ()) -> float:
        """The share of the model's multiply-accumulates that run in INT8."""
        return min(sum(self.mac_shares[name] for name in self.layer_names if name not in float_layers), 1.0)

    def draft(self, method: str, float_layers: Collection[str] = ()) -> onnx.ModelProto:
        """The graph with its Q/DQ nodes, and all else still in FP32."""
        layers = {layer.output: layer for layer in self._layers if layer.name not in float_layers}
        placement = self.style.place(self.graph, list(layers.values()))
        ranges = self.calibration.ranges[method]
        grids = {t: self.style.grid(ranges[placement.range_of.get(t, t)]) for t in placement.tensors}
        rewrite = Rewrite(self.graph)
        # All readers share one pair, so that the tensor is written once, in INT8.
        pairs: dict[str, str] = {}
        for node in self.graph.nodes:
            inputs = list(node.input)
            for position, tensor in enumerate(node.input):
                if (tensor, node.output[0]) in placement.edges:
                    if tensor not in pairs:
                        pairs[tensor] = write_pair(rewrite, tensor, *grids[tensor])
                    inputs[position] = pairs[tensor]
            if layer := layers.get(node.output[0]):
                inputs[1:] = self._write_parameters(rewrite, layer, float(grids[layer.input][0]))
            rewrite.copy(node, inputs)
        return rewrite.model()

    def finish(self, draft: onnx.ModelProto) -> onnx.ModelProto:
        """The graph to ship. TensorRT's gets FP16 wherever INT8 is not, and is checked against its rules."""
        if self.runtime != "tensorrt":
            return draft
        extremes = self.calibration.ranges["minmax"].values()
        # Other images will exceed the calibration's extremes a little.
        fits = max(ends.magnitude for ends in extremes) < FP16_MAX / 2
        model = to_fp16(draft) if self.half and fits else draft
        check_tensorrt_rules(model)
        return model

    def _write_parameters(self, rewrite: Rewrite, layer: Layer, input_scale: float) -> list[str]:
        weights = np.moveaxis(self.graph.array(layer.weight), output_axis(layer.node), 0)
        bias = self.graph.array(layer.bias) if layer.bias else np.zeros(len(weights), np.float32)
        limit = self.style.weight_limit(layer, weights)
        largest = np.abs(weights).reshape(len(weights), -1).max(axis=1)
        scales = self.style.weight_scales(largest / limit, bias, input_scale)
        rounded = round_weights(
            weights, scales, limit, np.array(self.calibration.channel_means[layer.output])
        )
        parameters = [self.style.write_weights(rewrite, layer, rounded)]
        if layer.node.op_type != "MatMul":
            sums_scales = scales * np.float32(input_scale)
            parameters.append(self.style.write_bias(rewrite, layer, bias - rounded.shift, sums_scales))
        return parameters
