"""Which output of a user's graph holds its classes, what its values are, and the nodes that make them logits.

Confidence is the softmax of our graphs' output, so probabilities must become logits first.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from scipy.special import softmax

from edgeproof.errors import InputError
from edgeproof.models.graphs import OUTPUT, relative_error

Rows = NDArray[np.float32]  # one for each image

SMALLEST_PROBABILITY = 1e-30  # the logarithm of 0 is not a number that can be scored
_KEEP_VALUES = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast")
_ROUND_VALUES = ("QuantizeLinear", "DequantizeLinear", "Clip")
_SQUASH = ("Softmax", "Sigmoid", "QLinearSoftmax", "QLinearSigmoid")
_LINEAR = ("Gemm", "MatMul", "Conv", "Add", "QGemm", "QLinearMatMul", "QLinearConv", "QLinearAdd")


@dataclass(frozen=True)
class GraphOutput:
    name: str
    width: int  # 1 is the logit or the probability of the second of two classes
    # "sigmoids" are probabilities that need not sum to 1.
    holds: Literal["logits", "probabilities", "sigmoids"]

    @classmethod
    def of(cls, model: onnx.ModelProto, name: str, rows: Rows, tolerance: float) -> "GraphOutput":
        """Judged by the values that it gave, since a softmax can be written in many ways."""
        last = _last_step(model, name, (*_KEEP_VALUES, *_ROUND_VALUES))
        step, sums = last.op_type if last else "", rows.sum(axis=1)
        if rows.min() < 0:
            return cls(name, rows.shape[1], "logits")
        if rows.shape[1] == 1:
            return cls(name, 1, "logits" if step in _LINEAR or rows.max() > 1 else "probabilities")
        if "Softmax" in step or any(np.allclose(sums, total, rtol=tolerance) for total in (1, 100)):
            return cls(name, rows.shape[1], "probabilities")
        return cls(name, rows.shape[1], "sigmoids" if step in _SQUASH else "logits")

    @property
    def n_classes(self) -> int:
        return max(self.width, 2)

    def for_each_class(self, rows: Rows) -> Rows:
        if self.width > 1:
            return rows
        return np.hstack([np.zeros_like(rows) if self.holds == "logits" else 1 - rows, rows])

    def probabilities(self, rows: Rows) -> Rows:
        rows = self.for_each_class(rows)
        if self.holds == "logits":
            return np.asarray(softmax(rows, axis=1))
        rows = np.maximum(rows, SMALLEST_PROBABILITY)
        return np.asarray(rows / rows.sum(axis=1, keepdims=True))

    def error(self, logits: Rows, own: Rows) -> float:
        """How far the converted graph's logits are from what the file itself gave."""
        if self.holds == "logits":
            return relative_error(logits, self.for_each_class(own))
        return relative_error(softmax(logits, axis=1), self.probabilities(own))

    def connect(self, model: onnx.ModelProto, first_only: bool) -> None:
        """End the graph, which has this output alone, in our float32 logits."""
        result = model.graph.output[0]
        current, is_logits = result.name, self.holds == "logits"
        # Taking the function out is more exact than a logarithm after it, and leaves less to time.
        last = _last_step(model, current, _KEEP_VALUES)
        if last and not is_logits and last.op_type == ("Sigmoid" if self.width == 1 else "Softmax"):
            last.op_type, is_logits = "Identity", True
            del last.attribute[:]

        def add(op_type: str, *operands: Any, **attributes: Any) -> str:
            made = f"output/{len(model.graph.node)}/{op_type}"
            names = [value if isinstance(value, str) else f"{made}/{at}" for at, value in enumerate(operands)]
            for name, value in zip(names, operands, strict=True):
                if not isinstance(value, str):
                    model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
            model.graph.node.append(helper.make_node(op_type, names, [made], **attributes))
            return made

        if result.type.tensor_type.elem_type != TensorProto.FLOAT:
            current = add("Cast", current, to=TensorProto.FLOAT)
        if len(result.type.tensor_type.shape.dim) != 2:
            current = add("Reshape", current, np.array([-1, self.width], np.int64))
        if first_only:
            current = add("Gather", current, np.array([0], np.int64), axis=0)
        if self.width == 1:
            other = add("Mul", current, np.float32(0)) if is_logits else add("Sub", np.float32(1), current)
            current = add("Concat", other, current, axis=1)
        if not is_logits:
            current = add("Log", add("Max", current, np.float32(SMALLEST_PROBABILITY)))
        model.graph.node.append(helper.make_node("Identity", [current], [OUTPUT]))
        result.name, result.type.tensor_type.elem_type = OUTPUT, TensorProto.FLOAT


def first_row(value: Any, batch: int) -> Rows | None:
    """An output's numbers for the first image of a batch, or None if they cannot be scores of classes."""
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f" or value.size % batch or not value.size:
        return None
    is_flat = value.size // batch in (1, *value.shape) and (batch == 1 or len(value) == batch)
    return value.reshape(batch, -1)[0].astype(np.float32) if is_flat else None


def choose_output(
    outputs: list[GraphOutput], rows: Mapping[str, Rows], n_labels: int | None, file: str
) -> GraphOutput:
    """The one that can be the classes. Logits beside their own softmax are one answer given twice."""
    fitting = [output for output in outputs if output.n_classes == n_labels] or outputs
    fitting = [output for output in fitting if output.width > 1] or fitting
    fitting = [output for output in fitting if not re.search("aux|feat|embed", output.name, re.I)] or fitting
    first, *others = fitting
    answer = first.probabilities(rows[first.name])
    if all(relative_error(other.probabilities(rows[other.name]), answer) < 0.01 for other in others):
        return first
    listing = ", ".join(f"{output.name} ({output.width} values)" for output in fitting)
    raise InputError(
        f"{file} has several outputs that could be its classes: {listing}. "
        f"Give the model the right one, as in `output: {first.name}`."
    )


def _last_step(model: onnx.ModelProto, name: str, skipped: tuple[str, ...]) -> onnx.NodeProto | None:
    makers = {made: node for node in model.graph.node for made in node.output}
    node = makers.get(name)
    while node and node.op_type in skipped:
        node = makers.get(node.input[0])
    return node
