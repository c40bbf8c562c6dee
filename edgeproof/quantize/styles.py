"""How each runtime wants its integers: their type, their scales, and the form of weights and biases."""

import numpy as np

from edgeproof.quantize import placement
from edgeproof.quantize.fp16 import FP16_MAX
from edgeproof.quantize.graph import Array, Rewrite, attribute
from edgeproof.quantize.histogram import Ends
from edgeproof.quantize.layers import Layer, output_axis
from edgeproof.quantize.weights import Rounded

_FP16_TINY = float(np.finfo(np.float16).smallest_subnormal)


class OnnxRuntimeStyle:
    """uint8 activations, int8 weights and int32 biases: what its CPU kernels take, on x86 and on ARM."""

    integer_kernels = True
    place = staticmethod(placement.for_onnxruntime)

    def grid(self, ends: Ends) -> tuple[Array, Array]:
        """An activation's scale and zero point."""
        # Rounded down: a ReLU6 fuses only if the grid ends at 6 or before.
        scale = np.nextafter(np.float32(max((ends.high - ends.low) / 255, 1e-12)), np.float32(0))
        return np.array(scale), np.array(min(round(-ends.low / float(scale)), 255), np.uint8)

    def weight_limit(self, layer: Layer, weights: Array) -> int:
        """The largest integer that a weight may become."""
        # Without VNNI, x86 adds two uint8 x int8 products in 16 bits, and saturates: 2 x 255 x 64 just fits.
        # The depthwise kernels widen first.
        depthwise = weights.shape[1] == 1 and attribute(layer.node, "group", 1) == len(weights) > 1
        return 127 if depthwise else 64

    def weight_scales(self, smallest: Array, bias: Array, input_scale: float) -> Array:
        """The nearest scales that the runtime can use, none below the one given."""
        # A dead channel's tiny scale would push its bias past int32.
        for_bias = np.abs(bias) / input_scale / 2**30
        return np.asarray(np.maximum(smallest, for_bias).clip(min=1e-12), np.float32)

    def write_weights(self, rewrite: Rewrite, layer: Layer, rounded: Rounded) -> str:
        axis = output_axis(layer.node)
        return _dequantized(rewrite, layer.weight, np.moveaxis(rounded.levels, 0, axis), rounded.scales, axis)

    def write_bias(self, rewrite: Rewrite, layer: Layer, bias: Array, scales: Array) -> str:
        """`scales` are those of the sums of products to which the bias is added."""
        return _dequantized(rewrite, f"{layer.name}.bias", np.rint(bias / scales).astype(np.int32), scales, 0)


class TensorRTStyle:
    """Symmetric int8, float weights behind Q/DQ, and float biases. The methods mean what they do above."""

    integer_kernels = False  # ONNX Runtime only stands in, and computes Q/DQ as they are written
    place = staticmethod(placement.for_tensorrt)

    def grid(self, ends: Ends) -> tuple[Array, Array]:
        return _exact_in_fp16(np.array(ends.magnitude / 127)), np.zeros((), np.int8)

    def weight_limit(self, layer: Layer, weights: Array) -> int:
        return 127

    def weight_scales(self, smallest: Array, bias: Array, input_scale: float) -> Array:
        # Users try this graph in ONNX Runtime, whose optimizer divides the bias by the product of the scales,
        # in FP16. If that overflows, its outputs are garbage. Only nearly dead channels are coarsened.
        product = np.maximum(np.abs(bias) / (FP16_MAX / 2), _FP16_TINY)
        return _exact_in_fp16(np.maximum(smallest, product / input_scale))

    def write_weights(self, rewrite: Rewrite, layer: Layer, rounded: Rounded) -> str:
        # The weights are stored on the grid, so the builder's own rounding arrives at our integers.
        axis = output_axis(layer.node)
        on_grid = rounded.levels * rounded.scales.reshape(-1, *[1] * (rounded.levels.ndim - 1))
        weights = rewrite.constant(f"{layer.weight}_rounded", np.moveaxis(on_grid, 0, axis))
        return write_pair(rewrite, weights, rounded.scales, np.zeros(len(on_grid), np.int8), axis=axis)

    def write_bias(self, rewrite: Rewrite, layer: Layer, bias: Array, scales: Array) -> str:
        return rewrite.constant(f"{layer.name}.bias_corrected", bias.astype(np.float32))


Style = OnnxRuntimeStyle | TensorRTStyle
STYLES: dict[str, Style] = {"onnxruntime": OnnxRuntimeStyle(), "tensorrt": TensorRTStyle()}


def write_pair(rewrite: Rewrite, tensor: str, scale: Array, zero_point: Array, **axis: int) -> str:
    """Passes a float tensor through Q and DQ, and returns the name of what comes out."""
    grid = [rewrite.constant(f"{tensor}_scale", scale), rewrite.constant(f"{tensor}_zero", zero_point)]
    integers = rewrite.add("QuantizeLinear", [tensor, *grid], rewrite.fresh_name(f"{tensor}_q"), **axis)
    return rewrite.add("DequantizeLinear", [integers, *grid], rewrite.fresh_name(f"{tensor}_dq"), **axis)


def _dequantized(rewrite: Rewrite, name: str, integers: Array, scales: Array, axis: int) -> str:
    parts = {"q": integers, "scale": scales, "zero": np.zeros(len(scales), integers.dtype)}
    inputs = [rewrite.constant(f"{name}_{part}", value) for part, value in parts.items()]
    return rewrite.add("DequantizeLinear", inputs, rewrite.fresh_name(f"{name}_dq"), axis=axis)


def _exact_in_fp16(scales: Array) -> Array:
    """Rounds up to positive values that the later conversion to FP16 will not move."""
    nearest = np.clip(scales, _FP16_TINY, FP16_MAX / 2).astype(np.float16)
    return np.where(nearest < scales, np.nextafter(nearest, np.float16(np.inf)), nearest).astype(np.float32)
