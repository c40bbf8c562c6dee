import argparse
import collections
import datetime
import pathlib

import numpy as np
import pytest
import timm
import torch
from pydantic import ValidationError
from safetensors.torch import save_file

from edgeproof.errors import InputError, StageError
from edgeproof.models.labels import agreed_labels, all_outputs, outputs_for
from edgeproof.models.networks import NetworkSpec, save_tensors
from edgeproof.models.start import starting_network
from edgeproof.models.weights import resolve
from edgeproof.report.weights import cautions, subset_remark
from edgeproof.study.config import Config
from edgeproof.study.model import Model
from edgeproof.system.hashing import hash_file
from tests.training.helpers import CLASSES, inputs, new_network

LABELS = ["Red", "mauve", "blue", "green"]
COLUMNS = [2, 3, 0]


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


class Settings:
    """A training script's own class."""

    def __init__(self):
        self.rates = [np.float32(0.1)]


def renamed(state, old, new):
    return {name.replace(old, new): tensor for name, tensor in state.items()}


def zeroed(state):
    return {name: torch.zeros_like(tensor) for name, tensor in state.items()}


HARMLESS = {
    "best": np.float64(0.9),
    "confusion": np.eye(3),
    "folder": pathlib.Path("runs"),
    "when": datetime.datetime(2020, 1, 1),
    "settings": Settings(),
    "history": collections.defaultdict(list, loss=[0.5]),
    "recent": collections.deque([0.5, 0.4]),
    "optimizer": {"state": {0: {"exp_avg": torch.zeros(4, 4)}}},
}
FORMS = {
    "any prefix": lambda state: {"state_dict": prefixed("a.backbone._orig_mod.", state)},
    "any entry": lambda state: {"run": {"best weights": state}},
    "among others": lambda state: prefixed("net.", state) | {"loss.weight": torch.ones(4)},
    "among others, bare": lambda state: state | {"loss.weight": torch.ones(4)},
    "dropout head": lambda state: renamed(state, "fc.", "fc.1."),
    "head outside": lambda state: renamed(prefixed("body.", state), "body.fc.", "head.1."),
    "average": lambda state: {"model": zeroed(state), "ema": prefixed("module.", state)},
    "teacher": lambda state: prefixed("teacher.", zeroed(state)) | prefixed("model.", state),
    "harmless values": lambda state: {"model": state, **HARMLESS},
}


@pytest.mark.parametrize("form", FORMS)
def test_the_network_is_found_however_it_was_saved_and_keeps_every_output(theirs, tmp_path, form):
    torch.save(FORMS[form](theirs.state_dict()), tmp_path / "a.pth")
    weights = own(tmp_path / "a.pth", labels=LABELS)
    spec = NetworkSpec.of(weights, 32, all_outputs(CLASSES, weights))
    assert spec.classes == ["red", "mauve", "blue", "green"]
    np.testing.assert_array_equal(
        logits(starting_network(weights, spec, 0, will_train=False).network), logits(theirs)
    )


def test_of_two_networks_with_no_usual_name_the_user_chooses(theirs, tmp_path):
    torch.save({"first": zeroed(theirs.state_dict()), "second": theirs.state_dict()}, tmp_path / "a.pth")
    with pytest.raises(InputError, match=r"first, second.*`entry: first`"):
        own(tmp_path / "a.pth")
    found = start(own(tmp_path / "a.pth", labels=LABELS, entry="second"))
    np.testing.assert_allclose(logits(found.network), logits(theirs)[:, COLUMNS], atol=1e-6)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (
            lambda state: state | {"layer1.7.conv1.weight": torch.ones(1)},
            "architecture: layer1.7.conv1.weight",
        ),
        (lambda state: state | {"bn1.bias": torch.ones(5)}, r"bn1.bias is \[5\], not \[\d+\]"),
        (
            lambda state: prefixed("net.", state) | {"top.weight": torch.ones(3, 4)},
            "architecture: top.weight",
        ),
        (
            lambda state: renamed(state, "fc.", "fc.0.") | {"fc.2.weight": torch.ones(3, 4)},
            "fc.0.weight.*fc.2",
        ),
    ],
)
def test_a_real_mismatch_names_its_tensors(theirs, tmp_path, change, named):
    torch.save(change(theirs.state_dict()), tmp_path / "a.pth")
    with pytest.raises(InputError, match=named):
        own(tmp_path / "a.pth", labels=LABELS)


def test_one_grey_channel_and_one_logit(tmp_path):
    network = timm.create_model("test_resnet", in_chans=1, num_classes=1).eval()
    torch.save(network.state_dict(), tmp_path / "a.pth")
    weights = own(tmp_path / "a.pth", labels=["ok", "bad"])
    assert weights.preprocessing.channels == "grey"
    ours = starting_network(weights, NetworkSpec.of(weights, 32, weights.labels), 0, will_train=False).network
    images = torch.from_numpy(inputs()[1][:, :1])
    torch.testing.assert_close(ours.eval()(images).softmax(1)[:, 1:], network(images).sigmoid())


def test_a_checkpoints_own_names_are_read_and_may_not_be_moved(theirs, tmp_path):
    names = {name: at for at, name in enumerate(LABELS)}
    torch.save({"model": theirs.state_dict(), "class_to_idx": names}, tmp_path / "a.pth")
    assert own(tmp_path / "a.pth").labels == LABELS
    with pytest.raises(InputError, match="contradicts"):
        own(tmp_path / "a.pth", labels=sorted(LABELS, key=str.lower))


def test_imagenets_classes_go_by_synset_or_synonym_in_a_users_model():
    library = resolve(Model(name="m", weights="timm:resnet18.a1_in1k"))
    users = library.model_copy(update={"origin": "hub"})
    assert outputs_for(["n01443537", "Tinca tinca", "granny_smith"], users) == [1, 0, 948]
    with pytest.raises(InputError, match='"crane"'):  # a bird and a machine
        outputs_for(["crane"], users)
    as_is = Config(name="c", epochs=0)
    assert subset_remark(library, as_is, 5) == "among 5 of its 1,000 outputs"
    assert "among 5 of its" in cautions("m", library, as_is, None, 5)[0]
    assert subset_remark(users, as_is, 5) is subset_remark(library, Config(name="c"), 5) is None


def test_without_labels_a_checkpoint_can_be_trained_on_but_not_scored(theirs, tmp_path):
    torch.save(theirs.state_dict(), tmp_path / "a.pth")
    with pytest.raises(InputError, match="Give the model `labels`"):
        start(own(tmp_path / "a.pth"))
    found = start(own(tmp_path / "a.pth"), will_train=True)
    assert found.new_head and torch.equal(found.network.conv1[0].weight, theirs.conv1[0].weight)


def test_our_own_checkpoint_brings_its_labels_and_its_size(tmp_path):
    network, spec = new_network(classes=LABELS)
    save_tensors(tmp_path / "old.safetensors", network.state_dict(), spec)
    spec.preprocessing = inputs(64)[0]
    save_tensors(tmp_path / "new.safetensors", network.state_dict(), spec)
    old, new = own(tmp_path / "old.safetensors"), own(tmp_path / "new.safetensors")
    assert old.labels == new.labels == LABELS and new.preprocessing == spec.preprocessing
    for weights in (old, new):
        assert "made for" not in " ".join(cautions("m", weights, Config(name="c", image_size=64), None))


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
        ("labels.txt", b"0 ice cream\n1 007\n"),
        ("labels.json", b'["ice cream", "007"]'),
        ("labels.json", b'{"1": "007", "0": "ice cream"}'),
        ("labels.json", b'{"007": 1, "ice cream": 0}'),
    ],
)
def test_label_files(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert agreed_labels(tmp_path / name, None, 2, "model") == ["ice cream", "007"]
    with pytest.raises(InputError, match="2 classes, but the model has 3"):
        agreed_labels(tmp_path / name, None, 3, "model")


def own_graph(path, **keys):
    return resolve(Model(name="m", weights=f"onnx:{path}", **keys))


def test_labels_belong_to_the_users_own_files():
    with pytest.raises(ValidationError, match="your own checkpoint"):
        Model(name="m", weights="timm:resnet18.a1_in1k", labels=["a", "b"])
