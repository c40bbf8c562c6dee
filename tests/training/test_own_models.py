import argparse
import json
import pathlib

import numpy as np
import onnx
import pytest
import torch
from pydantic import ValidationError
from safetensors.torch import save_file

from edgeproof.errors import InputError, StageError
from edgeproof.hashing import hash_file
from edgeproof.models.graphs import open_session
from edgeproof.models.labels import read_labels
from edgeproof.models.networks import NetworkSpec, save_tensors
from edgeproof.models.own_graph import import_graph
from edgeproof.models.start import starting_network
from edgeproof.models.weights import resolve
from edgeproof.study.model import Model
from tests.training.helpers import CLASSES, exported, inputs, new_network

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
    with pytest.raises(InputError, match=r"does not fit timm:test_byobnet.*missing"):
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


class Wrapped(torch.nn.Module):
    def __init__(self, network, before=lambda x: x, after=lambda x: x):
        super().__init__()
        self.network, self.before, self.after = network, before, after
        self.eval()

    def forward(self, images):
        return self.after(self.network(self.before(images)))


def write_graph(network, path, shape=(1, 3, 32, 32), opset=13):
    torch.onnx.export(network, (torch.zeros(shape),), path, opset_version=opset, dynamo=False)
    return path


def imported(path):
    weights = own_graph(path, labels=LABELS, preprocessing=PREPROCESSING)
    model, _ = import_graph(weights, CLASSES, weights.preprocessing, inputs()[1])
    onnx.checker.check_model(model, full_check=True)
    return model


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("wrapping", "options"),
    [
        ({}, {"opset": 11}),
        ({}, {"opset": 20, "shape": (2, 3, 32, 32)}),
        ({"after": lambda x: x.softmax(1)}, {}),
        ({"after": lambda x: x.view(1, -1)}, {"opset": 17}),
        ({"after": lambda x: x[:, :, None, None]}, {}),
        ({"before": lambda x: x.permute(0, 3, 1, 2)}, {"shape": (1, 32, 32, 3)}),
    ],
)
def test_an_onnx_file_comes_out_as_ours_do(theirs, tmp_path, wrapping, options):
    model = imported(write_graph(Wrapped(theirs, **wrapping), tmp_path / "a.onnx", **options))
    found = open_session(model).run(["logits"], {"images": inputs()[1]})[0]
    np.testing.assert_allclose(found, logits(theirs)[:, COLUMNS], atol=1e-4)
    assert model.opset_import[0].version in (19, 20)
    assert json.loads(model.metadata_props[0].value) == CLASSES


def test_weights_beside_an_onnx_file_count_in_its_hash(tmp_path):
    hashes = []
    for seed in (0, 1):
        (folder := tmp_path / str(seed)).mkdir()
        model = exported(*new_network(seed=seed, classes=LABELS)).model
        onnx.save(model, folder / "a.onnx", save_as_external_data=True, location="a.data", size_threshold=0)
        hashes.append(own_graph(folder / "a.onnx").sha256)
        assert imported(folder / "a.onnx").ByteSize() > 1_000_000
    assert hash_file(tmp_path / "0/a.onnx") == hash_file(tmp_path / "1/a.onnx") and hashes[0] != hashes[1]


def test_a_graph_that_we_exported_needs_no_description(tmp_path):
    onnx.save(exported(*new_network(classes=LABELS)).model, tmp_path / "a.onnx")
    weights = own_graph(tmp_path / "a.onnx")
    assert (weights.labels, weights.preprocessing) == (LABELS, inputs()[0])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_nothing_about_an_onnx_file_is_guessed(theirs, tmp_path):
    path = write_graph(theirs, tmp_path / "a.onnx")
    with pytest.raises(InputError, match="its resize, mean, std"):
        own_graph(path, labels=LABELS)
    with pytest.raises(InputError, match="does not name its 4 classes"):
        own_graph(path, preprocessing=PREPROCESSING)
    with pytest.raises(InputError, match="takes 32 px, not 24"):
        own_graph(path, labels=LABELS, preprocessing=PREPROCESSING | {"image_size": 24})
    with pytest.raises(InputError, match="square RGB"):
        own_graph(write_graph(theirs, path, shape=(1, 3, 32, 48)))
    with pytest.raises(InputError, match="dynamic batch"):
        imported(write_graph(Wrapped(theirs, before=lambda x: x[:1]), path))


def test_labels_belong_to_the_users_own_files():
    with pytest.raises(ValidationError, match="your own checkpoint"):
        Model(name="m", weights="timm:resnet18.a1_in1k", labels=["a", "b"])
