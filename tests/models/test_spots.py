"""`pooling: spots`, from the published weights to the graph that ships."""

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from edgeproof.errors import InputError
from edgeproof.explain.class_maps import MAPS, with_maps
from edgeproof.models import start
from edgeproof.models.networks import NetworkSpec, load_network, save_tensors
from edgeproof.models.start import starting_network, warm_start
from edgeproof.models.weights import resolve
from edgeproof.quantize.fp16 import to_fp16
from edgeproof.quantize.graph import element_types
from edgeproof.quantize.session import open_session
from edgeproof.study.model import Model
from edgeproof.study.recipe import Augmentation
from edgeproof.study.search import CATALOGUE, in_catalogue
from edgeproof.training import hardware
from edgeproof.training.feeds import Draw
from edgeproof.training.optimize import automatic_lr
from edgeproof.training.trainer import TrainingData, image_feed, training_loop
from tests.training.helpers import (
    CLASSES,
    as_bytes,
    exported,
    finish,
    inputs,
    new_network,
    random_weights,
    small_config,
    write_split,
)

pytestmark = pytest.mark.usefixtures("home")

NAME, SIZE = "timm:test_convnext", 64


def spotter():
    return new_network(NAME, SIZE, pooling="spots")


def spot_scores(network, images):
    seen = []
    with network.head.fc.register_forward_hook(lambda _, __, scores: seen.append(scores)), torch.no_grad():
        return network(torch.from_numpy(images)).numpy(), seen[0].numpy()


def test_it_starts_from_the_published_weights_of_the_layers_that_it_keeps(tmp_path, monkeypatch):
    published = timm.create_model("convnext_atto").state_dict()
    save_file(published, tmp_path / "model.safetensors")
    monkeypatch.setattr(start, "download", lambda weights: tmp_path / "model.safetensors")
    weights = resolve(Model(name="m", weights="timm:convnext_atto.d2_in1k", pooling="spots"))
    spec = NetworkSpec.of(weights, SIZE, ["n01440764", "n01443537"])  # which the whole network knows

    started = starting_network(weights, spec, 0, will_train=True)
    body = {name: t for name, t in started.network.state_dict().items() if not name.startswith("head.")}
    assert list(body)[-1] == "stages.2.blocks.5.mlp.fc2.bias" and started.new_head
    assert all(torch.equal(tensor, published[name]) for name, tensor in body.items())
    with pytest.raises(InputError, match="Set `epochs` above 0"):
        starting_network(weights, spec, 0, will_train=False)


@torch.no_grad()
def test_it_is_the_same_network_however_it_is_loaded(tmp_path):
    (network, spec), path = spotter(), tmp_path / "weights.safetensors"
    images = torch.from_numpy(inputs(SIZE)[1])
    save_tensors(path, network.state_dict(), spec)
    own = resolve(Model(name="m", weights=NAME, checkpoint=path))
    as_checkpoint = starting_network(own, NetworkSpec.of(own, SIZE, CLASSES), 0, will_train=False).network
    for loaded in (load_network(path)[0], as_checkpoint.eval()):
        np.testing.assert_array_equal(loaded(images), network(images))
    with_more = warm_start(path, spec.model_copy(update={"classes": ["amber", *CLASSES]}), 0, will_train=True)
    np.testing.assert_allclose(with_more.network.eval()(images)[:, 1:], network(images), atol=1e-6)


def test_the_graph_takes_a_soft_maximum_and_its_heat_maps_are_the_spots_scores():
    (network, spec), images = spotter(), inputs(SIZE)[1]
    scores = spot_scores(network, images)[1]
    graph = with_maps(exported(network, spec, SIZE).model)
    logits, maps = open_session(graph).run(["logits", MAPS], {"images": images})
    np.testing.assert_allclose(logits, np.log(np.exp(scores).mean((2, 3))), atol=1e-4)
    assert maps.shape == (len(images), len(CLASSES), SIZE // 16, SIZE // 16)
    centred = [values - values.mean((2, 3), keepdims=True) for values in (maps, scores)]
    np.testing.assert_allclose(*centred, atol=1e-3)


def test_no_score_overflows_where_exponentials_are_summed_as_they_are():
    network, spec = spotter()
    network.head.fc.bias.data[:2] = torch.tensor([500, -500])
    graph = to_fp16(exported(network, spec, SIZE).model)
    (pool,) = [node for node in graph.graph.node if node.op_type == "ReduceLogSumExp"]
    assert element_types(graph)[pool.input[0]] == graph.graph.output[0].type.tensor_type.elem_type
    (logits,) = open_session(graph).run(["logits"], {"images": inputs(SIZE)[1]})
    sums = np.exp(logits) * np.float32(10_000)  # over the spots of a very large input
    assert np.isfinite(np.log(sums)).all()


def test_training_drops_channels_from_whole_pictures_and_inference_drops_none():
    network, seen = spotter()[0], []
    network.head.hidden.register_forward_pre_hook(lambda _, given: seen.append((given[0] == 0).flatten(2)))
    torch.manual_seed(0)
    for is_training in (True, False):
        network.train(is_training)(torch.rand(16, 3, SIZE, SIZE))
    assert seen[0].all(2).float().mean() == pytest.approx(0.4, abs=0.06) and not seen[1].all(2).any()


def loop_of(root, network, **keys):
    config = small_config(image_size=SIZE, **keys)
    splits = write_split(root, "train", (20, 20, 4)), write_split(root, "val", (4, 4, 4))
    data = TrainingData(root, *splits, config.training_view(random_weights()))
    return training_loop(network, config.recipe("m"), data, 0, new_head=True), data


def test_on_a_frozen_backbone_its_head_is_fitted_first_and_only_once(tmp_path):
    network = spotter()[0]
    loop, data = loop_of(tmp_path / "first", network, freeze_backbone=True)
    val = image_feed(data, data.val, Augmentation(), hardware.training_device())
    ((pixels, labels),) = val.batches([Draw(list(range(len(val.labels))))])
    assert loop.model.eval()(pixels).argmax(1).tolist() == labels.tolist()

    fitted = as_bytes(finish(loop).model[1])
    loop_of(tmp_path / "second", network, freeze_backbone=True)
    assert as_bytes(network) == fitted


def test_only_a_new_head_learns_faster_than_the_layers_before_it(tmp_path):
    def rates(loop):
        return {id(p): group["peak_lr"] for group in loop.optimizer.param_groups for p in group["params"]}

    network = spotter()[0]
    first = finish(loop_of(tmp_path / "first", network, lr=1e-4)[0])
    fast = {parameter for parameter, rate in rates(first).items() if rate > 1e-4}
    assert fast == set(map(id, network.head.parameters()))
    assert set(rates(loop_of(tmp_path / "second", network, lr=1e-4)[0]).values()) == {1e-4}


def test_it_is_fine_tuned_as_gently_as_the_whole_network():
    rates = [
        automatic_lr(network, small_config().recipe("m"), from_scratch=False)
        for network, _ in (spotter(), new_network(NAME))
    ]
    assert rates[0] == rates[1]


def test_the_catalogue_tells_it_from_the_whole_network():
    for listed in CATALOGUE.values():
        assert (
            in_catalogue(resolve(Model(name="m", weights=listed.weights, pooling=listed.pooling))) is listed
        )


def test_another_kind_of_network_is_refused():
    with pytest.raises(InputError, match="needs a ConvNeXt, not test_resnet"):
        random_weights("timm:test_resnet", "spots")
