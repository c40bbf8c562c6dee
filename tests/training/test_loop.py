import copy
import itertools
import random
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from timm.models._efficientnet_blocks import SqueezeExcite

from edgeproof.errors import InputError, StageError
from edgeproof.images.manifest import Manifest
from edgeproof.system.file_cache import training_cache
from edgeproof.training import hardware, images, trainer
from edgeproof.training.features import FeatureFeed
from edgeproof.training.feeds import ImageFeed, in_order, shuffled
from edgeproof.training.gradients import speed_up_gradients
from tests.training.helpers import CLASSES, as_bytes, finish, new_loop, new_network, small_config


def test_the_default_recipe_learns(colours):
    loop = finish(new_loop(colours, epochs=10, augment="light", mixed_precision="auto"))
    assert loop.history.best.val_top1 == 1


def test_the_seed_alone_decides_the_weights(colours):
    def trained(seed):
        torch.rand(seed + 1)
        return as_bytes(
            finish(new_loop(colours, seed=seed, network=new_network()[0], augment="strong")).model
        )

    assert trained(0) == trained(0) != trained(1)


@pytest.mark.parametrize(
    "keys",
    [
        {"augment": "strong", "ema": True, "mixed_precision": True},
        {"optimizer": "sgd", "balance_classes": True},
        {"freeze_backbone": True},
        {"qat": True, "qat_epochs": 3},
        {"lr": 0.3, "schedule": "constant"},
    ],
)
def test_resuming_after_every_epoch_gives_the_same_bytes(colours, tmp_path, keys):
    whole = finish(new_loop(colours, epochs=3, **keys))
    for number in range(3):
        loop = new_loop(colours, epochs=3, **keys)
        if number:
            loop.resume(tmp_path / "epoch")
        loop.run_epoch()
        loop.save(tmp_path / "epoch")
    assert as_bytes(finish(loop).model) == as_bytes(whole.model)
    assert [e.train_loss for e in loop.history.epochs] == [e.train_loss for e in whole.history.epochs]


def test_the_best_epoch_is_kept_through_a_resume(colours, tmp_path):
    root, train, val = colours
    # With the validation labels turned, the more the network learns, the worse it scores.
    turned = dict(zip(CLASSES, CLASSES[1:] + CLASSES[:1], strict=True))
    wrong = Manifest(
        classes=CLASSES, images=[i.model_copy(update={"label": turned[i.label]}) for i in val.images]
    )
    loop, states = new_loop((root, train, wrong), epochs=8), {}
    for _ in range(7):
        number = loop.run_epoch().epoch
        states[number] = as_bytes(loop.model)
    loop.save(tmp_path / "epoch")
    loop = new_loop((root, train, wrong), epochs=8)
    loop.resume(tmp_path / "epoch")
    best = finish(loop).history.best
    assert best.val_top1 == max(epoch.val_top1 for epoch in loop.history.epochs) and best.epoch < 7
    assert as_bytes(loop.model) == states[best.epoch]


@pytest.mark.parametrize("helps", [True, False])
def test_norms_are_measured_on_unaugmented_images_and_kept_if_validation_gains(colours, helps):
    network = new_network()[0]
    loop = new_loop(colours, network=network, augment="strong", epochs=1)
    loop.run_epoch().val_loss = 1e9 if helps else 1e-9
    trained = as_bytes(network)
    loop.finish()
    assert (as_bytes(network) != trained) == helps
    first = network.conv1[1]
    expected = network.conv1[0](loop.model[0](next(loop.unaugmented.batches(in_order(24, 24)))[0]))
    assert torch.allclose(first.running_mean, expected.mean((0, 2, 3)), atol=1e-4) == helps


def test_without_validation_images_the_last_epoch_is_kept(colours):
    loop = finish(new_loop((*colours[:2], Manifest(classes=CLASSES, images=[])), epochs=3, early_stopping=1))
    assert (loop.history.best.epoch, loop.history.best.val_top1) == (3, None)


def test_no_training_images_is_the_users_mistake(colours):
    with pytest.raises(InputError, match="epochs: 0"):
        new_loop((colours[0], Manifest(classes=CLASSES, images=[]), colours[2]))


def test_divergence_names_the_learning_rate(colours):
    with pytest.raises(StageError, match="`lr` below 1e"):
        finish(new_loop(colours, optimizer="sgd", lr=1e30))


def test_no_global_state_is_left_for_the_next_stage(colours):
    def state():
        generators = torch.get_rng_state().tolist(), random.getstate()
        return generators, torch.is_grad_enabled(), torch.backends.cudnn.benchmark, torch.get_num_threads()

    before = state()
    finish(new_loop(colours, augment="strong"))
    assert state() == before


@pytest.mark.parametrize("n_images", [2, 3, 9, 17, 33])
@pytest.mark.parametrize("batch_size", [2, 8, 32])
def test_an_epoch_has_every_image_once_and_no_batch_of_one(n_images, batch_size):
    draws = shuffled(
        np.zeros(n_images, int), small_config(batch_size=batch_size).recipe("m"), np.random.default_rng(0)
    )
    assert sorted(i for draw in draws for i in draw.indices) == list(range(n_images))
    assert all(2 <= len(draw.indices) <= max(batch_size, 3) for draw in draws)


@pytest.fixture
def decodes(monkeypatch):
    calls, real = [], images.open_image
    monkeypatch.setattr(images, "open_image", lambda dataset, item: calls.append(item) or real(dataset, item))
    return calls


def test_loader_processes_last_across_epochs_and_fit_in_shared_memory(colours, monkeypatch):
    monkeypatch.setattr(hardware, "loader_workers", lambda device: 2)
    monkeypatch.setattr(hardware.shutil, "disk_usage", lambda path: Mock(free=7 * 3 * (3 * 32 * 32)))
    loop, processes = new_loop(colours, batch_size=3), []
    while not loop.done:
        loop.run_epoch()
        processes.append([worker.pid for worker in loop.train._loader._iterator._workers])
    assert processes[0] == processes[1] and len(processes[0]) == 1


@pytest.mark.parametrize("room", [3, 1])
def test_a_batch_that_the_gpu_cannot_hold_goes_through_in_pieces(colours, room):
    def full(layer, arguments):
        if layer.training and len(arguments[0]) > room:
            raise torch.cuda.OutOfMemoryError

    keys = {"epochs": 1, "optimizer": "sgd", "lr": 0.01}
    whole, cut = (new_network("timm:test_convnext")[0] for _ in range(2))
    cut.register_forward_pre_hook(full)
    loop, said = new_loop(colours, network=cut, **keys), []
    loop.log = said.append
    if room == 1:
        with pytest.raises(StageError, match="Lower `image_size`"):
            finish(loop)
        return
    finish(loop), finish(new_loop(colours, network=whole, **keys))
    torch.testing.assert_close(cut.state_dict(), whole.state_dict())
    assert "`batch_size: 2`" in said[-1]


def test_a_training_by_the_clock_ends_on_time_at_the_end_of_its_schedule(colours, tmp_path, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr("edgeproof.training.loop.time", Mock(monotonic=lambda: next(ticks)))
    keys = {"epochs": 1000, "minutes": 1, "schedule": "cosine", "lr": 0.01, "batch_size": 12}
    loop = new_loop(colours, **keys)
    for _ in range(4):
        loop.run_epoch()
    loop.save(tmp_path / "epoch")
    loop = new_loop(colours, **keys)
    loop.resume(tmp_path / "epoch")
    history = finish(loop).history
    assert 59 < history.seconds < 68 and history.best is history.epochs[-1] and history.best.val_top1
    rates = [epoch.lr for epoch in history.epochs]
    assert max(rates) > 0.009 and rates[-1] < 0.0005


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1), (None, None)])
def test_the_fast_gradients_equal_torchs(side, stride):
    plain = (torch.nn.Conv2d(4, 4, side, stride, side // 2, groups=4) if side else SqueezeExcite(4)).double()
    fast, gradients = copy.deepcopy(plain), []
    speed_up_gradients(fast)
    images = torch.randn(3, 4, 9, 12, dtype=torch.double).to(memory_format=torch.channels_last)
    for layer in (plain, fast):
        loss = layer(images.requires_grad_()).square().sum()
        gradients.append(torch.autograd.grad(loss, [images, *layer.parameters()]))
    assert type(fast) is not type(plain)
    torch.testing.assert_close(*gradients)


def test_images_are_decoded_once_for_all_epochs_and_seeds(colours, decodes):
    for seed in (0, 1):
        loop = new_loop(colours, seed=seed, augment="light")
        while not loop.done:
            loop.run_epoch()
    assert len(decodes) == 24 + 9


def test_loader_processes_and_a_small_or_lost_cache_change_nothing(colours, monkeypatch, decodes):
    keys = {"augment": "strong", "batch_size": 3, "epochs": 1}
    expected = as_bytes(finish(new_loop(colours, **keys)).model)

    loop = new_loop(colours, **keys)
    shutil.rmtree(training_cache().folder)
    assert as_bytes(finish(loop).model) == expected

    monkeypatch.setenv("EDGEPROOF_CACHE_GB", "0.0001")
    monkeypatch.setattr(images, "DECODED_AT_ONCE", 2)
    monkeypatch.setattr(hardware, "loader_workers", lambda device: 2)
    assert as_bytes(finish(new_loop(colours, **keys)).model) == expected
    assert 0 < sum(path.lstat().st_size for path in training_cache().folder.iterdir()) <= 100_000


@pytest.mark.parametrize("frozen", [False, True])
def test_a_zeroed_or_emptied_cache_file_changes_nothing(colours, frozen):
    def trained():
        return as_bytes(finish(new_loop(colours, epochs=1, freeze_backbone=frozen)).model)

    expected = trained()
    for damage in (lambda data: bytes(len(data)), lambda data: b""):
        files = [path for path in training_cache().folder.iterdir() if not path.suffix]
        assert len(files) == (4 if frozen else 2)
        for path in files:
            path.write_bytes(damage(path.read_bytes()))
        assert trained() == expected


def test_an_epoch_can_be_short_and_balanced_where_a_class_has_no_image():
    labels = np.array([0] * 90 + [2] * 10)
    recipe = small_config(balance_classes=True, epoch_images=64).recipe("m")
    drawn = [labels[at] for draw in shuffled(labels, recipe, np.random.default_rng(0)) for at in draw.indices]
    assert len(drawn) == 64 and 20 < drawn.count(2) < 44


def test_a_share_of_the_images_has_every_class_and_lies_within_a_larger_share(colours):
    small, large = (images.share_of(colours[1], share).images for share in (0.01, 0.5))
    assert sorted(item.label for item in small) == CLASSES and len(large) == 12
    assert all(item in large for item in small)


def test_colour_jitter_and_wide_crops(colours):
    def batch(**keys):
        return next(new_loop(colours, **keys).train.batches(in_order(4, 4)))[0]

    assert 0.001 < (batch(color_jitter=0.3) - batch()).abs().mean() < 0.2
    for crop_mode in ("center", "squash"):
        assert batch(image_size=[24, 40], augment="strong", crop_mode=crop_mode).shape == (4, 3, 24, 40)


def test_the_cache_drops_what_was_used_longest_ago(monkeypatch):
    monkeypatch.setenv("EDGEPROOF_CACHE_GB", str(250e-9))
    paths = {
        key: training_cache().made_once(key, lambda path, key=key: path.write_text(100 * key))
        for key in "abac"
    }
    assert [key for key, path in paths.items() if path.exists()] == ["a", "c"]


def test_an_image_changed_since_the_audit_is_not_trained_on(colours, tmp_path):
    root = shutil.copytree(colours[0], tmp_path / "copy")
    shutil.copy(root / "train/red/1.png", root / "train/red/0.png")
    with pytest.raises(StageError, match=r"red/0.png changed"):
        new_loop((root, *colours[1:]))


def test_cached_features_train_the_head_as_the_whole_network_would(colours, monkeypatch, decodes):
    cached, whole = new_network()[0], new_network()[0]
    assert isinstance(finish(new_loop(colours, network=cached, freeze_backbone=True)).train, FeatureFeed)
    decodes.clear()
    finish(new_loop(colours, network=new_network()[0], seed=1, freeze_backbone=True))
    assert len(decodes) == 2  # only the look at the head

    monkeypatch.setattr(trainer, "last_step", lambda *_: None)
    assert isinstance(finish(new_loop(colours, network=whole, freeze_backbone=True)).train, ImageFeed)
    torch.testing.assert_close(cached.fc.weight, whole.fc.weight, atol=1e-3, rtol=0)


def test_features_are_not_shared_between_backbones(colours):
    feeds = [new_loop(colours, seed=seed, freeze_backbone=True).train for seed in (0, 1)]
    first, second = (next(feed.batches(in_order(4, 4)))[0] for feed in feeds)
    assert not torch.equal(first, second)


def test_a_head_that_is_not_the_last_step_trains_on_images(colours):
    network = new_network("torchvision:squeezenet1_1")[0]
    assert isinstance(
        finish(new_loop(colours, network=network, freeze_backbone=True, epochs=1)).train, ImageFeed
    )
