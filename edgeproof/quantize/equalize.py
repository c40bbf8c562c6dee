"""Evens out the channels between two convolutions, without changing what the model computes.

An activation has one INT8 scale, so a few loud channels leave the others a level or two. ReLU and pooling
commute with a positive factor: the layer that writes a channel can make it quieter, and the layers that read
it can make up for that.
"""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import onnx

from edgeproof.quantize.graph import Array, Graph, attribute
from edgeproof.quantize.layers import Layer, find_layers
from edgeproof.quantize.session import open_session

WORTHWHILE = 2  # Halving the noise is worth half a bit. Smaller forecasts are lost in their own error.
_COMMUTE = ("Relu", "LeakyRelu", "MaxPool", "AveragePool")


@dataclass(frozen=True)
class _Link:
    writer: Layer
    readers: list[Layer]
    tensors: list[str]
    """What the readers read: one tensor for each copy of the layers."""


def equalize(graph: Graph, batches: Iterable[Array]) -> tuple[onnx.ModelProto, dict[str, float]]:
    """The model, and for each layer whose output was evened out, how many times less noise is expected."""
    links = _links(graph)
    even, gains = Graph(deepcopy(graph.model)), {}

    def rescale(name: str, factors: Array) -> None:
        array = even.array(name)
        array = array * factors.reshape(factors.shape + (1,) * (array.ndim - factors.ndim))
        even.initializers[name].CopyFrom(onnx.numpy_helper.from_array(array.astype(np.float32), name))

    for link, peaks in zip(links, _channel_peaks(graph, links, batches), strict=True):
        divisors, gain = _divisors(graph, link, peaks)
        if gain < WORTHWHILE:
            continue
        gains[link.writer.name] = gain
        for name in filter(None, (link.writer.weight, link.writer.bias)):
            rescale(name, 1 / divisors)
        for reader in link.readers:
            by_group = divisors.reshape(attribute(reader.node, "group", 1), -1)
            n_outputs = graph.initializers[reader.weight].dims[0]
            rescale(reader.weight, by_group.repeat(n_outputs // len(by_group), axis=0))
    return even.model, gains


def _links(graph: Graph) -> list[_Link]:
    """Convolutions whose output reaches other convolutions, and nothing else."""
    convs = {layer.output: layer for layer in find_layers(graph) if layer.is_conv}
    copies = defaultdict(list)
    for writer in convs.values():
        tensor = writer.output
        while (step := graph.only_reader(tensor)) and step.op_type in _COMMUTE:
            tensor = step.output[0]
        readers = [convs[node.output[0]] for node in graph.readers(tensor) if node.output[0] in convs]
        if len(readers) == len(graph.readers(tensor)) and tensor not in graph.outputs:
            parameters = (writer.weight, writer.bias, *(reader.weight for reader in readers))
            copies[tuple(filter(None, parameters))].append(_Link(writer, readers, [tensor]))
    return [
        _Link(links[0].writer, links[0].readers, [link.tensors[0] for link in links])
        for parameters, links in copies.items()
        # A node outside the link must not see its parameters change.
        if all(len(graph.readers(name)) == len(links) for name in parameters)
    ]


def _channel_peaks(graph: Graph, links: list[_Link], batches: Iterable[Array]) -> list[Array]:
    tensors = [tensor for link in links for tensor in link.tensors]
    if not tensors:
        return []
    probe = deepcopy(graph.model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=tensor) for tensor in tensors)
    session = open_session(probe)
    peaks = dict.fromkeys(tensors, np.zeros(1))
    for batch in batches:
        for tensor, values in zip(tensors, session.run(tensors, {graph.inputs[0]: batch}), strict=True):
            by_position = np.abs(values).reshape(*values.shape[:2], -1)
            peaks[tensor] = np.maximum(peaks[tensor], by_position.max(axis=(0, 2)))
    return [np.max([peaks[tensor] for tensor in link.tensors], axis=0) for link in links]


def _divisors(graph: Graph, link: _Link, peaks: Array) -> tuple[Array, float]:
    """What to divide each channel by, and how many times less noise the readers should then get."""
    energy, depthwise = np.zeros(len(peaks)), True
    for reader in link.readers:
        weights, groups = graph.array(reader.weight).astype(np.float64), attribute(reader.node, "group", 1)
        grouped = weights.reshape(groups, len(weights) // groups, weights.shape[1], -1)
        energy += np.square(grouped).sum(axis=(1, 3)).reshape(-1)
        depthwise &= weights.shape[1] == 1
    if not (peaks.any() and energy.any()):
        return np.ones(len(peaks)), 1.0
    # A channel that was silent on these images may not be on others.
    loudness = np.maximum(peaks, np.median(peaks[peaks > 0]) / 16)
    norms = np.sqrt(np.maximum(energy, energy.max() * 1e-12))
    # The readers' weights take on the unevenness, so the two meet halfway. Depthwise weights have a scale
    # for each input channel, and can take all of it.
    ideal = loudness if depthwise else np.sqrt(loudness / norms)
    divisors = ideal / np.median(ideal)
    before, after = (np.max(peaks / by) ** 2 * np.sum(energy * by**2) for by in (np.ones(1), divisors))
    return divisors, float(before / after)
