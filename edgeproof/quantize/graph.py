"""Look-ups over an ONNX graph, and the means to write a changed copy of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]


class Graph:
    """An index of a model's graph. It never changes the model."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        self.nodes = list(model.graph.node)
        self.initializers = {tensor.name: tensor for tensor in model.graph.initializer}
        self.inputs = [value.name for value in model.graph.input if value.name not in self.initializers]
        self.outputs = [value.name for value in model.graph.output]
        self.producer = {name: node for node in self.nodes for name in node.output if name}
        self._readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in reads(node):
                self._readers[name].append(node)

    def readers(self, tensor: str) -> list[onnx.NodeProto]:
        return self._readers.get(tensor, [])

    def only_reader(self, tensor: str) -> onnx.NodeProto | None:
        """The node that alone uses this tensor, which is what lets a runtime fuse the two."""
        readers = self.readers(tensor)
        return readers[0] if len(readers) == 1 and tensor not in self.outputs else None

    def made_by(self, tensor: str) -> str | None:
        """The operator that computes this tensor."""
        return self.producer[tensor].op_type if tensor in self.producer else None

    def array(self, name: str) -> Array:
        return numpy_helper.to_array(self.initializers[name])

    def activations(self) -> set[str]:
        """The tensors that depend on the pixels. Constants and arithmetic on shapes are left out."""
        found = set(self.inputs)
        for node in self.nodes:
            if node.op_type not in ("Shape", "Size") and not found.isdisjoint(reads(node)):
                found.update(filter(None, node.output))
        return found


class Rewrite:
    """A new graph under construction. Nodes must be added in an order in which they can run."""

    def __init__(self, source: Graph) -> None:
        self._source = source
        self._nodes: list[onnx.NodeProto] = []
        self._constants = dict(source.initializers)
        self._taken = {*source.inputs, *source.initializers, *source.producer}
        self._taken.update(node.name for node in source.nodes)

    def fresh_name(self, wanted: str) -> str:
        name, count = wanted, 1
        while name in self._taken:
            count += 1
            name = f"{wanted}_{count}"
        self._taken.add(name)
        return name

    def constant(self, wanted: str, value: Array) -> str:
        name = self.fresh_name(wanted)
        self.define(name, value)
        return name

    def define(self, name: str, value: Array) -> None:
        self._constants[name] = numpy_helper.from_array(np.asarray(value), name)

    def add(self, op_type: str, inputs: list[str], output: str, **attributes: Any) -> str:
        name = self.fresh_name(f"{output}/{op_type}")
        self._nodes.append(helper.make_node(op_type, inputs, [output], name=name, **attributes))
        return output

    def copy(
        self, node: onnx.NodeProto, inputs: Iterable[str] | None = None, outputs: Iterable[str] | None = None
    ) -> None:
        inputs = node.input if inputs is None else inputs
        outputs = node.output if outputs is None else outputs
        twin = helper.make_node(node.op_type, list(inputs), list(outputs), node.name, domain=node.domain)
        twin.attribute.extend(node.attribute)
        self._nodes.append(twin)

    def model(self) -> onnx.ModelProto:
        """The result, with the source's interface and metadata, less whatever no output needs."""
        source, needed, nodes = self._source.model, set(self._source.outputs), []
        for node in reversed(self._nodes):
            if not needed.isdisjoint(node.output):
                nodes.append(node)
                needed.update(reads(node))
        model = onnx.ModelProto(
            ir_version=max(source.ir_version, 4),  # From 4 on, an initializer need not be an input too.
            opset_import=source.opset_import,
            producer_name="edgeproof",
            metadata_props=source.metadata_props,
            functions=source.functions,
        )
        model.graph.name = source.graph.name
        model.graph.node.extend(reversed(nodes))
        model.graph.input.extend(value for value in source.graph.input if value.name in self._source.inputs)
        model.graph.output.extend(source.graph.output)
        model.graph.initializer.extend(tensor for name, tensor in self._constants.items() if name in needed)
        return model


def attribute(node: onnx.NodeProto, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def optional_input(node: onnx.NodeProto, position: int) -> str:
    """ONNX leaves an input out by ending the list early or by giving an empty name."""
    return str(node.input[position]) if position < len(node.input) else ""


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [a.g for a in node.attribute if a.type == onnx.AttributeProto.GRAPH]


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """A node's inputs, and the names that the bodies of an If or a Loop may take from outside."""
    yield from filter(None, node.input)
    for body in subgraphs(node):
        for inner in body.node:
            yield from reads(inner)


def element_types(model: onnx.ModelProto) -> dict[str, int]:
    """The ONNX type of every tensor whose type can be inferred."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = (*graph.input, *graph.value_info, *graph.output)
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    types.update((tensor.name, tensor.data_type) for tensor in graph.initializer)
    return {name: kind for name, kind in types.items() if kind}
