import argparse
import pathlib

import numpy as np
import pytest
import torch
from pydantic import ValidationError
from safetensors.torch import save_file

from edgeproof.errors import InputError, StageError
from edgeproof.hashing import hash_file
from edgeproof.models.labels import read_labels
from edgeproof.models.networks import NetworkSpec, save_tensors
from edgeproof.models.start import starting_network
from edgeproof.models.weights import resolve
from edgeproof.study.model import Model
from tests.training.helpers import CLASSES, inputs, new_network

LABELS = ["Red", "mauve", "blue", "green"]
COLUMNS = [2, 3, 0]
PREPROCESSING = {"resize": 36, "mean": 0.5, "std": 0.5}


@pytest.fixture(scope="module")
def theirs():
    return new_network(seed=5, classes=LABELS)[0]


def logits(network):
    return network.eval()(torch.from_numpy(inputs()[1])).detach().numpy()


def own(path, weights="timm:test_resnet", **keys):
    return resolve(Model(name="m", weights=weights, checkpoint=path, **keys))


def start(weights, will_train=False):
    return starting_network(weights, NetworkSpec.of(weights, 32, CLASSES), 0, will_train=will_train)


def prefixed(prefix, state):
    return {prefix + name: tensor for name, tensor in state.items()}


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.safetensors", save_file),
        ("a.SAFETENSORS", save_file),
        ("a.pth", torch.save),
        ("ddp.pt", lambda state, path: torch.save({"model": prefixed("module.", state), "epoch": 3}, path)),
        ("lightning.ckpt", lambda state, path: torch.save({"state_dict": prefixed("model.", state)}, path)),
        (
            "timm.pth.tar",
            lambda state, path: torch.save({"state_dict": state, "args": argparse.Namespace()}, path),
        ),
    ],
)
def test_a_checkpoint_is_joined_to_the_classes_by_name(theirs, tmp_path, name, save):
    save(theirs.state_dict(), tmp_path / name)
    found = start(own(tmp_path / name, labels=LABELS))
    np.testing.assert_allclose(logits(found.network), logits(theirs)[:, COLUMNS], atol=1e-6)
    assert found.sha256 == hash_file(tmp_path / name)


def test_without_labels_a_checkpoint_can_be_trained_on_but_not_scored(theirs, tmp_path):
    torch.save(theirs.state_dict(), tmp_path / "a.pth")
    with pytest.raises(InputError, match="Give the model `labels`"):
        start(own(tmp_path / "a.pth"))
    found = start(own(tmp_path / "a.pth"), will_train=True)
    assert found.new_head and torch.equal(found.network.conv1[0].weight, theirs.conv1[0].weight)


def test_our_own_checkpoint_brings_its_labels(tmp_path):
    network, spec = new_network(classes=LABELS)
    save_tensors(tmp_path / "a.safetensors", network.state_dict(), spec)
    assert own(tmp_path / "a.safetensors").labels == LABELS


def test_a_checkpoint_for_another_architecture_is_refused(theirs, tmp_path):
    torch.save(theirs.state_dict(), tmp_path / "a.pth")
    with pytest.raises(InputError, match=r"(?s)does not fit timm:test_byobnet.*missing: stem.conv.*conv1"):
        own(tmp_path / "a.pth", "timm:test_byobnet")


def test_a_checkpoint_must_say_which_preprocessing_where_there_are_several(tmp_path):
    with pytest.raises(InputError, match=r"(?s)preprocessed.*IMAGENET1K_V1.*IMAGENET1K_V2"):
        own(tmp_path / "a.pth", "torchvision:resnet50")


def test_a_checkpoint_changed_during_the_run_is_not_used(theirs, tmp_path):
    torch.save(theirs.state_dict(), tmp_path / "a.pth")
    weights = own(tmp_path / "a.pth", labels=LABELS)
    torch.save(new_network(classes=LABELS)[0].state_dict(), tmp_path / "a.pth")
    with pytest.raises(StageError, match="has changed"):
        start(weights)
    assert own(tmp_path / "a.pth", labels=LABELS).identity() != weights.identity()


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return pathlib.Path.touch, (self.path,)


def test_pickled_objects_are_refused_and_not_run(tmp_path):
    torch.save({"state_dict": Touch(tmp_path / "ran")}, tmp_path / "a.pth")
    with pytest.raises(InputError, match="other than tensors"):
        own(tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["a.pth", "a.safetensors", "a.onnx"])
@pytest.mark.parametrize("content", [None, b"", b"PK\x03\x04 cut short", b"<html>Not found</html>"])
def test_a_missing_or_damaged_file_is_named(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        own_graph(tmp_path / name) if name == "a.onnx" else own(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("labels.txt", b"ice cream\n007\n"),
        ("labels.txt", b"\xef\xbb\xbfice cream \r\n\r\n007"),
        ("labels.json", b'["ice cream", "007"]'),
    ],
)
def test_label_files(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert read_labels(tmp_path / name, 2) == ["ice cream", "007"]
    with pytest.raises(InputError, match="2 classes, but the model has 3"):
        read_labels(tmp_path / name, 3)


def own_graph(path, **keys):
    return resolve(Model(name="m", weights=f"onnx:{path}", **keys))


def test_labels_belong_to_the_users_own_files():
    with pytest.raises(ValidationError, match="your own checkpoint"):
        Model(name="m", weights="timm:resnet18.a1_in1k", labels=["a", "b"])
