import json

import numpy as np
import onnx
import pytest
import torch
from torch.nn.functional import interpolate

from edgeproof.errors import StageError
from edgeproof.models.graphs import open_session
from edgeproof.models.networks import NetworkSpec, head_layers, load_network, save_tensors
from edgeproof.models.weights import resolve
from edgeproof.study.model import Model
from edgeproof.study.preprocessing import Preprocessing
from edgeproof.training.qat import QuantizationAware
from edgeproof.training.untrained import untrained_network
from tests.training.helpers import CLASSES, as_bytes, exported, inputs, new_network


def run(model, images):
    return open_session(model).run(["logits"], {"images": images})[0]


def metadata(model):
    return {entry.key: entry.value for entry in model.metadata_props}


@pytest.mark.parametrize(
    "name",
    [
        "timm:test_resnet",
        "timm:test_efficientnet",
        "timm:test_vit",
        "timm:test_convnext",
        "torchvision:mnasnet0_5",
    ],
)
def test_a_stored_network_exports_with_a_free_batch_and_its_metadata(name, tmp_path):
    original, spec = new_network(name)
    save_tensors(tmp_path / "weights", original.state_dict(), spec)
    network, spec = load_network(tmp_path / "weights")
    assert as_bytes(network) == as_bytes(original)

    model = exported(network, spec).model
    onnx.checker.check_model(model, full_check=True)
    preprocessing, images = inputs(count=7)
    np.testing.assert_allclose(run(model, images), original(torch.from_numpy(images)).detach(), atol=1e-4)
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 19)]
    assert json.loads(metadata(model)["classes"]) == CLASSES
    assert Preprocessing.model_validate_json(metadata(model)["preprocessing"]) == preprocessing
    assert not {"Constant", "Identity"} & {node.op_type for node in model.graph.node}


def test_weights_keep_the_names_of_their_layers():
    network, spec = new_network()
    model = exported(network, spec, scales=[1, 1.5]).model
    names = {node.input[1] for node in model.graph.node if node.op_type in ("Conv", "Gemm")}
    assert names == {name for name, parameter in network.named_parameters() if parameter.ndim > 1}


def test_the_same_weights_give_the_same_bytes():
    first, _, second = (exported(*new_network(seed=seed)).model.SerializeToString() for seed in (0, 1, 0))
    assert first == second


@pytest.mark.parametrize(("flip", "sizes"), [(True, [32]), (False, [32, 48]), (True, [24, 32])])
def test_test_time_views_are_averaged_inside_the_graph(flip, sizes):
    network, spec = new_network()
    images = torch.from_numpy(inputs(count=5)[1])
    views = [
        interpolate(v, size, mode="bilinear") for size in sizes for v in [images, images.flip(3)][: 1 + flip]
    ]
    expected = torch.stack([network(view) for view in views]).mean(0).detach()
    model = exported(network, spec, flip=flip, scales=[size / 32 for size in sizes]).model
    np.testing.assert_allclose(run(model, images.numpy()), expected, atol=1e-4)
    assert not np.allclose(expected, network(images).detach(), atol=1e-3)


class Untraceable(torch.nn.Module):
    """A trace records the batch size of its example here."""

    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, images):
        return images.mean((2, 3)) * self.factor(images)


def test_torch_export_takes_over_where_the_trace_is_wrong():
    network = Untraceable(lambda images: 2.0 if torch.jit.is_tracing() else 1.0)
    result = exported(network, new_network()[1])
    assert result.exporter == "torch.export"
    np.testing.assert_allclose(run(result.model, inputs()[1]), inputs()[1].mean((2, 3)), atol=1e-5)
    assert b"test_export.py" not in result.model.SerializeToString()


def test_a_graph_that_differs_from_pytorch_is_never_published():
    network = Untraceable(lambda images: 2.0 if torch.onnx.is_in_onnx_export() else 1.0)
    with pytest.raises(StageError, match="differ from PyTorch's"):
        exported(network, new_network()[1])


@pytest.mark.parametrize("scales", [[1], [1, 1.5]])
def test_learned_ranges_name_the_inputs_of_the_convolutions(scales):
    network, spec = new_network()
    ranges = QuantizationAware(
        network, list(head_layers(network).values()), [torch.from_numpy(inputs()[1])]
    ).ranges()
    plain = exported(network, spec, scales=scales).model
    model = exported(network, spec.model_copy(update={"learned_ranges": ranges}), scales=scales).model
    assert [node.op_type for node in model.graph.node] == [node.op_type for node in plain.graph.node]
    learned = json.loads(metadata(model)["learned_ranges"])
    assert learned.keys() == {node.input[0] for node in model.graph.node if node.op_type == "Conv"}
    assert learned["images"] == [-ranges[0].high, ranges[0].high]
    assert {tuple(pair) for pair in learned.values()} == {(found.low, found.high) for found in ranges}


def test_an_untrained_efficientnet_stays_far_from_overflowing_fp16_on_photographs():
    weights, photographs = (
        resolve(Model(name="m", weights="timm:efficientnet_b0", pretrained=False)),
        inputs(64)[1],
    )
    network, noise = untrained_network(NetworkSpec.of(weights, 64, CLASSES), photographs)
    largest = []
    for layer in network.modules():
        layer.register_forward_hook(lambda layer, given, output: largest.append(output.abs().max().item()))
    for images in (noise, photographs):
        assert 0.01 < network(torch.from_numpy(images)).abs().max() < 20
    assert max(largest) < 1000
