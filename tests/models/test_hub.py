"""Hugging Face models, as tiny folders with random weights, beside the libraries that wrote them."""

import functools
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
import transformers

from edgeproof.errors import InputError, StageError
from edgeproof.models import hub
from edgeproof.models.downloads import download
from edgeproof.models.graphs import logits_of
from edgeproof.models.labels import all_outputs
from edgeproof.models.networks import NetworkSpec, load_network, save_tensors
from edgeproof.models.start import starting_network
from edgeproof.models.weights import resolve
from edgeproof.study.model import Model
from edgeproof.training.export import export_network
from edgeproof.training.inference import Inference
from tests.training.helpers import CLASSES, finish, new_loop, photographs

LABELS = ["Red, crimson", "mauve", "blue", "green"]
PICTURES = list(photographs(6))
TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "patch_size": 16,
    "image_size": 32,
}
RESNET = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}


def saved(folder, kind, settings, processor, classifies=True):
    torch.manual_seed(0)
    names = {"id2label": dict(enumerate(LABELS))} if classifies else {}
    config = transformers.AutoConfig.for_model(kind, **settings, **names, initializer_range=0.2)
    maker = transformers.AutoModelForImageClassification if classifies else transformers.AutoModel
    model = maker.from_config(config).eval()
    model.save_pretrained(folder)
    if processor:
        processor.save_pretrained(folder)
    return model


def described(folder, **keys):
    return resolve(Model(name="m", weights=f"hf:{folder}", **keys))


def started(weights, classes, will_train=False):
    spec = NetworkSpec.of(weights, weights.preprocessing.image_size, classes)
    return starting_network(weights, spec, 0, will_train=will_train).network.eval(), spec


def prepared(weights):
    view = weights.preprocessing
    return view.normalize(np.stack([view.crop(picture) for picture in PICTURES]))


@pytest.mark.parametrize(
    ("kind", "settings", "processor", "keys"),
    [
        ("resnet", RESNET, "ConvNext", {"size": {"shortest_edge": 56}, "crop_pct": 0.875}),
        ("resnet", RESNET, "MobileViT", {"size": {"shortest_edge": 40}, "crop_size": 32}),
        ("vit", TINY | {"intermediate_size": 32}, "ViT", {"size": {"height": 32, "width": 48}}),
    ],
)
def test_a_transformers_model_scores_as_in_its_library(tmp_path, kind, settings, processor, keys):
    processor = getattr(transformers, f"{processor}ImageProcessor")(**keys)
    theirs = saved(tmp_path, kind, settings, processor)
    weights = described(tmp_path)
    images, pixels = prepared(weights), processor(PICTURES, return_tensors="pt")["pixel_values"]
    # Pillow and torch round a resized pixel differently. A crop shifted by one would be ten times as far.
    assert np.abs(images - pixels.numpy()).mean() * 255 * weights.preprocessing.std[0] < 0.5

    classes = all_outputs(CLASSES, weights)
    assert classes == ["red", "mauve", "blue", "green"]
    network, spec = started(weights, classes)
    save_tensors(tmp_path / "stored", network.state_dict(), spec)
    inference = Inference(load_network(tmp_path / "stored")[0], weights.preprocessing.image_size, False, [1])
    graph = export_network(inference, spec, weights.preprocessing, images).model
    assert "Resize" not in {node.op_type for node in graph.graph.node}
    options = {"interpolate_pos_encoding": True} if kind == "vit" else {}
    expected = theirs(torch.from_numpy(images), **options).logits.detach().numpy()
    np.testing.assert_allclose(logits_of(graph, images), expected, atol=1e-4)


@pytest.mark.parametrize("prefix", ["", "model.", "net.backbone."])
def test_a_transformers_models_own_state_dict_is_a_checkpoint(tmp_path, prefix):
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 56}, crop_pct=0.875)
    theirs = saved(tmp_path / "base", "resnet", RESNET, processor)
    torch.nn.init.normal_(theirs.classifier[1].weight)
    torch.save({prefix + name: tensor for name, tensor in theirs.state_dict().items()}, tmp_path / "best.pth")
    weights = described(tmp_path / "base", checkpoint=tmp_path / "best.pth", labels=["a", "b", "c", "d"])
    images = torch.from_numpy(prepared(weights))
    torch.testing.assert_close(started(weights, list("abcd"))[0](images), theirs(images).logits)


def test_a_backbone_without_a_last_layer_can_only_be_fine_tuned(tmp_path, colours):
    processor = transformers.BitImageProcessor(size={"shortest_edge": 36}, crop_size=32)
    theirs = saved(tmp_path / "dino", "dinov2", TINY | {"image_size": 64}, processor, classifies=False)
    weights = described(tmp_path / "dino")
    with pytest.raises(InputError, match="no last layer"):
        started(weights, CLASSES)
    network, _ = started(weights, CLASSES, will_train=True)
    images = torch.from_numpy(prepared(weights))
    torch.testing.assert_close(network.model.dinov2(images).pooler_output, theirs(images).pooler_output)
    assert (
        finish(new_loop(colours, network=network, freeze_backbone=True, epochs=8)).history.best.val_top1 == 1
    )


def test_a_timm_model_scores_as_in_its_library(tmp_path):
    options = {"act_layer": "gelu"}
    theirs = timm.create_model("test_resnet", num_classes=4, zero_init_last=False, **options).eval()
    theirs.pretrained_cfg |= {"input_size": (3, 32, 48), "crop_pct": 0.9}
    timm.models._hub.save_for_hf(theirs, tmp_path, {"label_names": LABELS}, options, safe_serialization=True)
    weights = described(tmp_path)
    transform = timm.data.create_transform(**timm.data.resolve_data_config({}, theirs.pretrained_cfg))
    expected = theirs(torch.stack([transform(picture) for picture in PICTURES]))
    network, _ = started(weights, all_outputs(CLASSES, weights))
    torch.testing.assert_close(network(torch.from_numpy(prepared(weights))), expected)

    (tmp_path / "model.safetensors").write_bytes(b"other weights")
    with pytest.raises(StageError, match="has changed"):
        started(weights, CLASSES)


def test_what_a_folder_lacks_is_named(tmp_path, monkeypatch):
    saved(tmp_path, "resnet", RESNET, None)
    with pytest.raises(InputError, match="its image_size, resize, mean, std"):
        described(tmp_path)
    keys = {"preprocessing": {"image_size": 32, "resize": 32, "mean": 0, "std": 1}}
    with pytest.raises(InputError, match="contradicts"):
        described(tmp_path, labels=LABELS[::-1], **keys)

    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"depths": [2, 1]}))
    with pytest.raises(InputError, match="lack 15 tensors"):
        started(described(tmp_path, **keys), CLASSES)

    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    custom = {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config | custom))
    with pytest.raises(InputError, match="no image classifier"):
        described(tmp_path)
    assert not (tmp_path / "ran").exists()

    monkeypatch.setattr(hub, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install transformers"):
        described(tmp_path)


@pytest.mark.parametrize("written", ["hf:mine", "HF: ./mine", "mine"])
def test_a_folder_is_relative_to_the_study_file(tmp_path, written):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/config.json").touch()

    def weights(text):
        return Model.model_validate({"name": "m", "weights": text}, context={"folder": tmp_path}).weights

    assert weights(written) == f"hf:{tmp_path / 'mine'}" and weights("hf:owner/name") == "hf:owner/name"


@pytest.mark.parametrize(
    ("status", "headers"),
    [
        (401, {"X-Error-Code": "GatedRepo"}),
        (
            403,
            {"X-Error-Message": "Please enable access to public gated repositories in your token settings"},
        ),
    ],
)
def test_a_gated_model_asks_for_a_login_and_is_not_blamed_on_the_network(
    tmp_path, monkeypatch, status, headers
):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        here = {"endpoint": f"http://127.0.0.1:{server.server_port}", "cache_dir": tmp_path, "token": False}
        monkeypatch.setattr(
            huggingface_hub, "hf_hub_download", functools.partial(huggingface_hub.hf_hub_download, **here)
        )
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        try:
            with pytest.raises(InputError, match=r"huggingface.co/owner/name is gated.*accept.*HF_TOKEN"):
                described("owner/name")
            with pytest.raises(InputError, match=r"timm/resnet18.a1_in1k is gated"):
                download(resolve(Model(name="m", weights="timm:resnet18.a1_in1k")))
        finally:
            server.shutdown()
