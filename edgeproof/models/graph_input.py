"""How a user's graph takes its images, and the nodes that feed it from our own input."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from edgeproof.errors import InputError
from edgeproof.models.conventions import ONE_STEP
from edgeproof.models.graphs import INPUT
from edgeproof.study.preprocessing import as_size

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)
_ZERO_OF_BYTES: dict[int, int] = {
    TensorProto.UINT8: 0,
    TensorProto.INT8: 128,
}  # the pixel that is stored as 0
_MOVE_ONLY = ("Identity", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "Gather", "Slice")


@dataclass(frozen=True)
class GraphInput:
    """A size is None where the graph leaves it free."""

    name: str
    element: int  # an ONNX type
    layout: Literal["nchw", "nhwc", "nhw"]
    batch: int | None
    channels: int | None
    height: int | None
    width: int | None

    @classmethod
    def of(cls, model: onnx.ModelProto, file: str) -> "GraphInput":
        values = image_inputs(model)
        if len(values) != 1:
            raise InputError(
                f"{file} has {len(values)} inputs ({', '.join(value.name for value in values)}). "
                "Export it with the images as its only input."
            )
        name, tensor = values[0].name, values[0].type.tensor_type
        dims = [dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim]
        if tensor.elem_type in (*_FLOATS, *_ZERO_OF_BYTES):
            if len(dims) == 4 and dims[3] in (1, 3) and dims[1] not in (1, 3):
                return cls(name, tensor.elem_type, "nhwc", dims[0], dims[3], dims[1], dims[2])
            if len(dims) == 4 and dims[1] in (1, 3, None):
                return cls(name, tensor.elem_type, "nchw", *dims)
            if len(dims) == 3 and 3 not in (dims[0], dims[2]):
                return cls(name, tensor.elem_type, "nhw", dims[0], 1, dims[1], dims[2])
        raise InputError(
            f"{file} takes {helper.printable_type(values[0].type)} {dims}. Export it to take floats or bytes "
            "as [batch, channels, height, width] or [batch, height, width, channels], with 1 or 3 channels."
        )

    @property
    def takes_bytes(self) -> bool:
        return self.element in _ZERO_OF_BYTES

    def declared(self) -> dict[str, Any]:
        """The keys of a `Preprocessing` that follow from the input's shape and type."""
        keys: dict[str, Any] = {"channels": "grey"} if self.channels == 1 else {}
        if self.height and self.width:
            keys["image_size"] = as_size((self.height, self.width))
        if self.takes_bytes:
            keys |= {"mean": (_ZERO_OF_BYTES[self.element] / 255,) * 3, "std": ONE_STEP}
        return keys

    def feed(self, image: NDArray[np.float32]) -> dict[str, NDArray[Any]]:
        """One normalized image as the file itself takes it, repeated to fill its batch."""
        image = {"nchw": image, "nhwc": image.transpose(1, 2, 0), "nhw": image[0]}[self.layout]
        batch = np.stack([image.round() if self.takes_bytes else image] * (self.batch or 1))
        return {self.name: batch.astype(helper.tensor_dtype_to_np_dtype(self.element))}

    def connect(self, model: onnx.ModelProto, repeats: int) -> None:
        """Make the graph take our float32 NCHW input, `repeats` times over where its batch is fixed."""
        (source,) = image_inputs(model)
        nodes: list[onnx.NodeProto] = []

        def add(op_type: str, *operands: NDArray[Any], **attributes: Any) -> None:
            names = [f"input/{op_type}/{at}" for at in range(len(operands))]
            model.graph.initializer.extend(map(numpy_helper.from_array, operands, names))
            last = nodes[-1].output[0] if nodes else INPUT
            nodes.append(helper.make_node(op_type, [last, *names], [f"input/{op_type}"], **attributes))

        add("Identity")
        if repeats > 1:
            add("Tile", np.array([repeats, 1, 1, 1], np.int64))
        if self.layout == "nhwc":
            add("Transpose", perm=[0, 2, 3, 1])
        elif self.layout == "nhw":
            add("Gather", np.array(0, np.int64), axis=1)
        # TensorRT has no uint8 inside a network, so bytes that only become floats again stay floats.
        if self.element != TensorProto.FLOAT and not (self.takes_bytes and _only_cast(model, source.name)):
            if self.takes_bytes:
                add("Round")
            add("Cast", to=self.element)
        nodes[-1].output[0] = source.name
        for node in reversed(nodes):
            model.graph.node.insert(0, node)
        source.name, source.type.tensor_type.elem_type = INPUT, TensorProto.FLOAT


def image_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Old exporters list the weights among the inputs."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def _only_cast(model: onnx.ModelProto, name: str) -> bool:
    """Whether the tensor is cast to floats before anything computes with it."""
    return all(
        node.op_type == "Shape"
        or (node.op_type == "Cast" and helper.get_node_attr_value(node, "to") in _FLOATS)
        or (node.op_type in _MOVE_ONLY and _only_cast(model, node.output[0]))
        for node in model.graph.node
        if name in node.input
    )
