import json

import numpy as np
import pytest
import timm
import torch
from torchvision.models import get_model, get_weight

from edgeproof.cli.weights import weights as weights_command
from edgeproof.errors import InputError, StageError
from edgeproof.models.graphs import open_session
from edgeproof.models.networks import NetworkSpec
from edgeproof.models.start import starting_network
from edgeproof.models.weights import resolve
from edgeproof.report.weights import beside_published, cautions
from edgeproof.study.config import Config
from edgeproof.study.model import Model
from edgeproof.system.hashing import hash_file
from edgeproof.training.export import export_network
from edgeproof.training.inference import Inference
from tests.training.helpers import CLASSES, photographs, random_weights

SYNSETS = timm.data.ImageNetInfo().label_names()


def named(name):
    return resolve(Model(name="m", weights=name))


def test_a_name_with_two_meanings_lists_both():
    with pytest.raises(InputError) as error:
        named("torchvision:resnet50")
    _, first, second, fix = str(error.value).splitlines()
    assert first.split()[:5] == ["IMAGENET1K_V1", "top-1", "76.130", "resize", "256"]
    assert second.split()[:5] == ["IMAGENET1K_V2", "top-1", "80.858", "resize", "232"]
    assert "DEFAULT" in second and "torchvision:resnet50/IMAGENET1K_V2" in fix


@pytest.mark.parametrize(
    ("written", "exact"),
    [
        ("torchvision:resnet50/DEFAULT", "torchvision:resnet50/IMAGENET1K_V2"),
        ("TorchVision: ResNet50.imagenet1k_v1 ", "torchvision:resnet50/IMAGENET1K_V1"),
        ("torchvision:resnet18", "torchvision:resnet18/IMAGENET1K_V1"),
        ("timm:resnet50/DEFAULT", "timm:resnet50.a1_in1k"),
        ("timm:mobilenetv2_100", "timm:mobilenetv2_100.ra_in1k"),
    ],
)
def test_a_name_with_one_meaning_is_made_exact(written, exact):
    assert named(written).name == exact


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("timm:resnet50", "(?s)could mean.*a1_in1k.*a2_in1k.*a3_in1k"),
        ("timm:resnet50.a9", '(?s)no weights called "a9".*a1_in1k'),
        ("timm:resnt50", "Did you mean resnet50"),
        ("torchvision:fcn_resnet50", "no classifier"),
        ("resnet50", "which library"),
        ("mine.onnx", "onnx:mine.onnx"),
        ("mine.pth", "checkpoint: mine.pth"),
        ("timm:resnet34d.untrained", "no weights called"),
        ("timm:resnet200", "pretrained: false"),
    ],
)
def test_a_wrong_name_gets_the_fix(name, message):
    with pytest.raises(InputError, match=message):
        named(name)


def test_the_command_shows_scores_and_preprocessing(capsys):
    weights_command("torchvision:resnet50/IMAGENET1K_V1", json=True)
    facts = json.loads(capsys.readouterr().out)
    assert (facts["published_top1"], facts["published_top5"]) == (0.7613, 0.92862)
    assert facts["preprocessing"]["resize"] == 256
    weights_command("timm:vit_base_patch16_224.augreg_in21k_ft_in1k")
    assert "ImageNet-21K, then ImageNet-1K" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "resnet50.a1_in1k"])
def test_untouched_weights_predict_as_timm_does_on_a_subset_of_imagenet(name):
    columns = list(range(999, 0, -7))
    weights = named(f"timm:{name}")
    spec = NetworkSpec.of(weights, 224, [SYNSETS[i] for i in columns])
    ours, pictures = weights.preprocessing, list(photographs(4))
    images = ours.normalize(np.stack([ours.crop(picture) for picture in pictures]))
    network = starting_network(weights, spec, 0, will_train=False).network
    graph = export_network(Inference(network, 224, False, [1]), spec, ours, images[:2]).model

    theirs = timm.create_model(name, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    with torch.no_grad():
        expected = theirs(torch.stack([transform(picture) for picture in pictures]))[:, columns]
    np.testing.assert_allclose(open_session(graph).run(None, {"images": images})[0], expected, atol=1e-3)


def test_a_new_last_layer_starts_small_however_few_the_classes():
    weights = random_weights("timm:test_efficientnet")
    network = starting_network(weights, NetworkSpec.of(weights, 32, CLASSES), 0, will_train=True).network
    assert network.classifier.weight.abs().max() <= network.classifier.in_features**-0.5


def test_untouched_weights_refuse_classes_that_they_never_learned():
    weights = named("timm:resnet18.a1_in1k")
    with pytest.raises(InputError, match=r'"blue".*n01440764.*epochs'):
        starting_network(weights, NetworkSpec.of(weights, 224, CLASSES), 0, will_train=False)


def test_torchvision_weights_come_from_its_own_cache_and_their_file_is_hashed(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    path = tmp_path / "hub/checkpoints" / get_weight("SqueezeNet1_1_Weights.DEFAULT").url.rpartition("/")[2]
    path.parent.mkdir(parents=True)
    torch.save(state := get_model("squeezenet1_1").state_dict(), path)
    weights = named("torchvision:squeezenet1_1")
    start = starting_network(weights, NetworkSpec.of(weights, 64, CLASSES), 0, will_train=True)
    assert start.sha256 == hash_file(path) and start.new_head
    assert torch.equal(start.network.features[0].weight, state["features.0.weight"])
    assert start.network.classifier[1].out_channels == 3


def test_a_failed_download_names_the_source_and_the_way_out(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    weights = named("torchvision:squeezenet1_1").model_copy(
        update={"source": (tmp_path / "gone.pth").as_uri()}
    )
    with pytest.raises(StageError, match=r"(?s)Cannot download.*gone.pth.*`checkpoint`"):
        starting_network(weights, NetworkSpec.of(weights, 64, CLASSES), 0, will_train=True)


def test_cautions_come_only_where_they_apply():
    weights = named("timm:resnet18.a1_in1k")
    (overlap,) = cautions("m", weights, Config(name="c", image_size=176), short_side=348)
    assert "ImageNet-1K" in overlap and "audit cannot see" in overlap
    assert "made for 224 px" in cautions("m", weights, Config(name="c", image_size=96), 348)[0]
    assert "about 32 px" in cautions("m", weights, Config(name="c"), 32)[0]
    assert cautions("m", random_weights(), Config(name="c", image_size=32), 32) == []


def test_the_published_score_is_shown_only_beside_one_that_measures_the_same():
    weights, untouched = named("torchvision:resnet50/IMAGENET1K_V2"), Config(name="c", epochs=0)
    scores = {"top1": 0.8, "top5": 0.95, "n_images": 50_000, "n_classes": 1000}
    line = beside_published(weights, untouched, **scores)
    assert "80.000" in line and "80.858" in line and "the same preprocessing" in line
    assert "other preprocessing" in beside_published(
        weights, Config(name="c", epochs=0, resize=256), **scores
    )
    assert beside_published(weights, Config(name="c"), **scores) is None
    assert beside_published(weights, untouched, **scores | {"n_images": 5000}) is None
