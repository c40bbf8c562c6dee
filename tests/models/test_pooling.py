"""`pooling: max` changes no tensor, so every way of loading such a network must remember it."""

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from edgeproof.errors import InputError
from edgeproof.explain.class_maps import grid_of, with_maps
from edgeproof.models.networks import NetworkSpec, load_network, save_tensors
from edgeproof.models.start import starting_network, warm_start
from edgeproof.models.weights import resolve
from edgeproof.study.model import Model
from tests.training.helpers import CLASSES, exported

NAME, SIZE = "timm:test_efficientnet", 64
IMAGES = torch.randn(3, 3, SIZE, SIZE, generator=torch.Generator().manual_seed(0))


def started(**keys):
    weights = resolve(Model(name="m", weights=NAME, **keys))
    spec = NetworkSpec.of(weights, SIZE, CLASSES)
    return starting_network(weights, spec, 0, will_train=True).network.eval(), spec


@torch.no_grad()
def test_the_last_layer_reads_each_features_maximum_however_the_network_is_loaded(tmp_path):
    network, spec = started(pretrained=False, pooling="max")
    features, path = network.forward_features(IMAGES), tmp_path / "weights.safetensors"
    expected = network.classifier(features.amax((2, 3)))
    assert not torch.equal(expected, network.classifier(features.mean((2, 3))))
    save_tensors(path, network.state_dict(), spec)
    as_checkpoint, its_spec = started(checkpoint=path)
    warm = warm_start(path, its_spec, 0, will_train=True).network.eval()
    for loaded in (network, load_network(path)[0], as_checkpoint, warm):
        np.testing.assert_array_equal(loaded(IMAGES), expected)


def test_it_is_part_of_a_trainings_key():
    plain, by_max = (resolve(Model(name="m", weights=NAME, pooling=pooling)) for pooling in (None, "max"))
    assert plain.identity() != by_max.identity()


def test_its_graph_still_gives_heat_maps():
    graph = exported(*started(pretrained=False, pooling="max"), size=SIZE).model
    assert "ReduceMax" in {node.op_type for node in graph.graph.node} and grid_of(with_maps(graph)) == (2, 2)


def test_a_model_that_cannot_take_it_is_refused():
    with pytest.raises(InputError, match="test_vit cannot pool by the maximum"):
        resolve(Model(name="m", weights="timm:test_vit", pooling="max"))
    with pytest.raises(ValidationError, match="only for timm's models"):
        Model(name="m", weights="torchvision:resnet18", pooling="max")
