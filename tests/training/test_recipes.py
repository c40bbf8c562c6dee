"""Each option of a config changes what it claims to."""

import numpy as np
import pytest
import timm
import torch
from pydantic import ValidationError
from torchvision.models import get_model

from edgeproof.errors import InputError
from edgeproof.images.decode import open_image
from edgeproof.images.manifest import Manifest
from edgeproof.study.config import Config
from edgeproof.training.augment import ImageAugmenter
from edgeproof.training.drop_path import skip_blocks_at_random
from edgeproof.training.loop import adjusted_loss
from edgeproof.training.optimize import automatic_lr, follow_schedule, make_optimizer
from edgeproof.training.qat import QuantizationAware, fake_quantize
from edgeproof.training.symmetry import MOVES
from edgeproof.training.trainer import TrainingData, training_loop
from tests.training.helpers import (
    CLASSES,
    as_bytes,
    finish,
    inputs,
    new_loop,
    new_network,
    random_weights,
    small_config,
)


def seen_in_training(dataset, **keys):
    """The batches that reach the loss in one epoch, as pixels from 0 to 1 and their targets."""
    loop, seen = new_loop(dataset, **keys), []
    real = loop._loss
    loop._loss = lambda pixels, targets: seen.append((pixels, targets)) or real(pixels, targets)
    loop.run_epoch()
    return torch.cat([pixels for pixels, _ in seen]), torch.cat([targets for _, targets in seen])


@pytest.fixture
def plain(colours):
    return seen_in_training(colours)[0]


def same_images(a, b):
    return (a == b).flatten(1).all(1)


def test_none_shows_each_image_as_evaluation_would(colours, plain):
    view = small_config().preprocessing(random_weights())
    crops = {view.crop(open_image(colours[0], item)).tobytes() for item in colours[1].images}
    assert {(255 * image).round().byte().permute(1, 2, 0).numpy().tobytes() for image in plain} == crops


def test_flip_mirrors_some_images(colours, plain):
    pixels, _ = seen_in_training(colours, flip=True)
    mirrored = same_images(pixels, plain.flip(3))
    assert mirrored.any() and (mirrored != same_images(pixels, plain)).all()


@pytest.mark.parametrize("area", [0.2, 0.6])
def test_crop_area_is_the_smallest_share_that_a_crop_keeps(area):
    across, down = np.meshgrid(*[np.arange(256, dtype=np.uint8)] * 2)
    config = small_config(crop_area=area)
    augment = ImageAugmenter(config.recipe("m").augmentation, config.training_view(random_weights()))
    torch.manual_seed(0)
    spans = [np.ptp(augment(np.dstack([across, down, down])), axis=(0, 1)) / 248 for _ in range(60)]
    assert min(width * height for width, height, _ in spans) == pytest.approx(area, abs=0.04)


def test_trivial_augment_changes_most_images_and_no_label(colours, plain):
    pixels, targets = seen_in_training(colours, trivial_augment=True)
    assert same_images(pixels, plain).float().mean() < 0.5
    assert torch.equal(targets, seen_in_training(colours)[1])


def test_random_erasing_paints_one_patch(colours, plain):
    pixels, _ = seen_in_training(colours, random_erasing=1)
    for image, changed in zip(pixels, (pixels != plain).any(1), strict=True):
        assert 0 < changed.float().mean() < 0.4 and len(image[:, changed].unique(dim=1).T) == 1


def test_mixup_blends_images_and_labels_alike(colours, plain):
    pixels, targets = seen_in_training(colours, mixup=50, batch_size=24)
    share = targets.max(1).values.min()
    blends = [weight * plain + (1 - weight) * plain.roll(1, 0) for weight in (share, 1 - share)]
    assert share < 1 and any(torch.allclose(pixels, blend, atol=1e-5) for blend in blends)


def test_cutmix_pastes_a_patch_and_shares_the_label_by_area(colours, plain):
    pixels, targets = seen_in_training(colours, cutmix=50, batch_size=24)
    kept, pasted = (pixels == plain).all(1), (pixels == plain.roll(1, 0)).all(1)
    assert (kept | pasted).all()
    area = pasted.float().mean().item()
    assert targets.max(1).values.min().item() == pytest.approx(max(area, 1 - area), abs=0.01)


def test_presets_set_the_keys_that_are_left_out():
    def augmentation(**keys):
        return Config(name="c", **keys).recipe("m").augmentation.model_dump(exclude_defaults=True)

    assert augmentation(augment="none") == {}
    assert augmentation(augment="light") == {"margins": True} | dict.fromkeys(MOVES, "auto")
    assert augmentation(augment="light", flip=False) == {"margins": True}
    assert {"trivial_augment", "random_erasing", "mixup", "cutmix"} < augmentation(augment="strong").keys()
    assert "mixup" not in augmentation(augment="strong", mixup=False)
    assert augmentation(augment="none", mixup=True) == {"mixup": 0.2}


def test_label_smoothing_lowers_confidence(colours):
    sure, smooth = (finish(new_loop(colours, epochs=10, lr=0.02, label_smoothing=s)) for s in (0, 0.6))
    assert sure.history.epochs[-1].val_loss < 0.3 < smooth.history.epochs[-1].val_loss


def test_smoothing_never_makes_a_very_rare_class_the_answer():
    logits, common = torch.zeros(1, 2, requires_grad=True), torch.tensor([0])
    optimizer = torch.optim.Adam([logits], 0.1)
    for _ in range(200):
        optimizer.zero_grad()
        adjusted_loss(logits, common, torch.tensor([0, -4.0]), 0.1).backward()
        optimizer.step()
    assert logits.softmax(1)[0, 0] > 0.85
    plain = torch.nn.functional.cross_entropy(logits, common, label_smoothing=0.1)
    assert torch.allclose(adjusted_loss(logits, common, torch.zeros(2), 0.1), plain)


def test_balance_classes_draws_rare_ones_as_often(colours):
    root, train, val = colours
    skewed = (root, Manifest(classes=CLASSES, images=train.images[:8] * 10 + train.images[8:9]), val)
    shares = [
        (seen_in_training(skewed, balance_classes=on, batch_size=81)[1] == 1).float().mean()
        for on in (False, True, "auto")
    ]
    assert shares[0] < 0.02 and 0.45 < shares[1] < 0.55 and 0.08 < shares[2] < 0.12


def test_epochs_and_batch_size_set_the_number_of_steps(colours):
    for epochs, batch_size, steps in ((1, 8, 3), (2, 12, 4)):
        loop = finish(new_loop(colours, epochs=epochs, batch_size=batch_size))
        assert {state["step"].item() for state in loop.optimizer.state.values()} == {steps}


def first_step(colours, **keys):
    """How one step at the full rate moves the last layer's weights, and where they were."""
    network = new_network()[0]
    before = network.fc.weight.detach().clone()
    finish(new_loop(colours, network=network, epochs=1, batch_size=24, warmup_epochs=0, **keys))
    return network.fc.weight.detach() - before, before


def test_adamw_moves_every_weight_by_the_rate_and_sgd_by_its_gradient(colours):
    for lr in (0.01, 0.001):
        assert first_step(colours, lr=lr, weight_decay=0)[0].abs().median() == pytest.approx(lr, rel=0.01)
    moves = first_step(colours, lr=0.01, weight_decay=0, optimizer="sgd")[0].abs()
    assert moves.std() > 0.3 * moves.mean()


def test_weight_decay_shrinks_weights(colours):
    (free, before), (decayed, _) = (first_step(colours, lr=0.01, weight_decay=decay) for decay in (0, 2))
    torch.testing.assert_close(decayed - free, -0.02 * before)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"schedule": "constant"}, [1, 1, 1]),
        ({"schedule": "step"}, [1, 0.1, 0.01]),
        ({"schedule": "cosine"}, [1, 0.75, 0.25]),
        ({"schedule": "constant", "warmup_epochs": 2}, [0.5, 1, 1]),
    ],
)
def test_schedule_and_warm_up_set_the_optimizers_rate(colours, keys, expected):
    loop = new_loop(colours, **{"epochs": 3, "batch_size": 24, "lr": 0.01, "warmup_epochs": 0} | keys)
    for share in expected:
        assert loop.run_epoch().lr == loop.optimizer.param_groups[0]["lr"] == pytest.approx(0.01 * share)


def test_one_cycle_follows_torchs_own():
    recipe = small_config(schedule="one_cycle", epochs=10, warmup_epochs=3).recipe("m")
    ours = make_optimizer(torch.nn.Linear(1, 1), recipe, 1, {})
    theirs = torch.optim.AdamW(torch.nn.Linear(1, 1).parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(theirs, 1, total_steps=500)
    for step in range(500):
        follow_schedule(ours, recipe, step, 50)
        found, expected = ((*o.param_groups[0]["betas"], o.param_groups[0]["lr"]) for o in (ours, theirs))
        assert found == pytest.approx(expected, abs=0.01)
        theirs.step()
        schedule.step()


def test_the_automatic_rate_follows_the_size_of_the_weights():
    network, rates = new_network()[0], []
    for size in (0.02, 0.2):
        for parameter in network.parameters():
            torch.nn.init.constant_(parameter, size)
        rates.append(automatic_lr(network, small_config().recipe("m"), from_scratch=False))
    assert rates == [1.6e-4, 1.6e-3]


def test_early_stopping_ends_after_that_many_epochs_without_gain(colours):
    history = finish(new_loop(colours, epochs=50, early_stopping=2, freeze_backbone=True, lr=1e-30)).history
    assert (history.best.epoch, len(history.epochs)) == (1, 3)


@pytest.mark.parametrize("augment", ["none", "light"])
def test_a_frozen_backbone_changes_the_last_layer_alone(colours, augment):
    network = new_network()[0]
    before = as_bytes(network)
    finish(new_loop(colours, network=network, freeze_backbone=True, augment=augment))
    assert [name for name, data in as_bytes(network).items() if data != before[name]] == [
        "fc.weight",
        "fc.bias",
    ]


def test_frozen_layers_keep_their_weights_and_statistics_and_a_fitted_head_starts_right(colours):
    network, (root, train, val) = new_network()[0], colours
    before, config = as_bytes(network), small_config(frozen_layers=0.5, fit_head=True, flip=True)
    data = TrainingData(root, train, val, config.training_view(random_weights()))
    loop = training_loop(network, config.recipe("m"), data, 0, new_head=True)
    assert loop._validate(loop.model)[1] == 1
    finish(loop)
    changed = {name.split(".")[0] for name, data in as_bytes(network).items() if data != before[name]}
    assert {"layer4", "fc"} <= changed and not changed & {"conv1", "bn1", "layer1"}


@pytest.mark.parametrize(
    ("library", "name"),
    [
        *(("timm", name) for name in ("test_convnext", "test_resnet", "mobilenetv3_small_050", "test_vit")),
        ("torchvision", "efficientnet_b0"),
    ],
)
def test_drop_path_makes_training_vary_and_leaves_weights_and_inference_alone(library, name):
    torch.manual_seed(0)
    quiet = {"dropout": 0.0, "stochastic_depth_prob": 0.0}
    network = timm.create_model(name) if library == "timm" else get_model(name, **quiet)
    for parameter in network.parameters():  # some blocks start with an output of zero
        parameter.data += 0.05 * torch.randn_like(parameter)
    images = torch.randn(8, 3, 160, 160)
    assert torch.equal(network(images), network(images))
    weights, logits = as_bytes(network), network.eval()(images)
    skip_blocks_at_random(network, 0.5)
    assert as_bytes(network) == weights and torch.equal(network.eval()(images), logits)
    assert not torch.equal(network.train()(images), network(images))


def test_drop_path_is_refused_for_a_network_with_no_block_to_skip(colours):
    with pytest.raises(InputError, match="Remove `drop_path`"):
        new_loop(colours, network=get_model("squeezenet1_1", num_classes=len(CLASSES)), drop_path=True)


@pytest.mark.parametrize(("setting", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_mixed_precision_trains_in_16_bits_and_validates_in_32(colours, setting, dtype):
    network, types = new_network()[0], {}
    network.conv1[0].register_forward_hook(lambda layer, _, out: types.update({layer.training: out.dtype}))
    finish(new_loop(colours, network=network, epochs=1, mixed_precision=setting))
    assert types == {True: dtype, False: torch.float32}


def test_ema_keeps_an_average_of_the_steps(colours):
    move, averaged = (first_step(colours, lr=0.01, ema=ema)[0] for ema in (0, 0.05))
    torch.testing.assert_close(averaged, 0.95 * move)


def test_train_size_is_for_training_and_image_size_for_inference(colours):
    keys = {"train_size": 24, "image_size": 40, "augment": "light"}
    assert seen_in_training(colours, **keys)[0].shape[2:] == (24, 24)
    assert small_config(**keys).preprocessing(random_weights()).image_size == 40


@pytest.mark.parametrize("keys", [{"resize": 48}, {"interpolation": "nearest"}, {"crop_mode": "squash"}])
def test_resizing_keys_reach_training_and_inference(colours, plain, keys):
    assert not same_images(seen_in_training(colours, **keys)[0], plain).any()
    assert keys.items() <= small_config(**keys).preprocessing(random_weights()).model_dump().items()


def test_mean_and_std_normalize_training_as_they_do_inference(colours):
    keys, network, seen = {"mean": 0.25, "std": [0.5, 0.25, 0.1]}, new_network()[0], []
    network.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
    loop = finish(new_loop(colours, network=network, epochs=1, batch_size=24, **keys))
    crops = np.stack(loop.val.images.read(range(9)))
    np.testing.assert_allclose(
        seen[-1], small_config(**keys).preprocessing(random_weights()).normalize(crops), atol=1e-5
    )
    assert seen[-1][:, 2].max() > 5


class AlwaysGreen(torch.nn.Module):
    def forward(self, images):
        return torch.tensor([0.0, 8.0, 0.0]).expand(len(images), 3)


def test_distillation_follows_the_teacher_as_far_as_its_weight_says(colours):
    def top1(weight):
        keys = {"distill_from": "teacher", "distill_weight": weight, "epochs": 10, "lr": 0.02}
        return finish(new_loop(colours, teacher=AlwaysGreen(), **keys)).history.epochs[-1].val_top1

    assert (top1(0), top1(1)) == (1, 1 / 3)


@pytest.mark.parametrize("temperature", [1, 4])
def test_the_temperature_softens_both_sides(colours, temperature):
    keys = {"distill_from": "teacher", "distill_weight": 1, "distill_temperature": temperature}
    loop = new_loop(colours, teacher=AlwaysGreen(), **keys)
    loop.model = lambda pixels: torch.zeros(1, 3)
    taught = torch.tensor([0, 8 / temperature, 0]).softmax(0)
    expected = temperature**2 * (taught * (3 * taught).log()).sum()
    torch.testing.assert_close(loop._loss(torch.zeros(1, 3, 32, 32), torch.tensor([0])), expected)


def test_fake_quantization_equals_torchs():
    values = torch.linspace(-3, 3, 1000)
    expected = torch.fake_quantize_per_tensor_affine(values, 2.1 / 127, 0, -127, 127)
    torch.testing.assert_close(fake_quantize(values, torch.tensor(2.1)), expected)


def test_qat_rounds_inputs_and_learns_ranges_and_weights(colours):
    network, levels = new_network()[0], []
    loop = new_loop(colours, network=network, qat=True, qat_epochs=2)
    aware, before = loop.model[1], as_bytes(loop.model)
    assert isinstance(aware, QuantizationAware)
    finish(loop)
    changed = {name for name, data in as_bytes(loop.model).items() if data != before[name]}
    assert {"1.log_amax", "1.network.layer2.0.conv1.weight"} < changed

    def count(layer, arguments, _):
        levels.append((len(arguments[0].unique()), max(len(row.unique()) for row in layer.weight)))

    network.layer4[0].conv1.register_forward_hook(count)
    aware(images := torch.from_numpy(inputs()[1]))
    network(images)
    assert max(levels[0]) <= 255 < min(levels[1])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"mean": [123.7, 116.3, 103.5]}, r"Write \[0.4851"),
        ({"image_size": 256, "resize": 224}, "does not fit"),
        ({"std": 0}, "cannot be 0"),
        ({"mean": [0.5, 0.5]}, "three"),
        ({"epochs": 2, "warmup_epochs": 5}, "Shorten"),
        ({"epochs": 0, "distill_from": "other"}, "nothing learns"),
        ({"crop_area": 35}, "percentage"),
    ],
)
def test_a_mistaken_key_gets_the_fix(keys, message):
    with pytest.raises(ValidationError, match=message):
        Config(name="c", **keys)


@pytest.mark.parametrize(
    ("weights", "keys", "message"),
    [
        ("timm:test_resnet", {"distill_from": "nobody"}, "distill_from: .*one of: m"),
        ("timm:test_resnet", {"resize": 48}, "resize: 48 px is less"),
        ("timm:test_vit", {"image_size": 64, "train_size": 32}, "train_size: m takes 64 px only"),
        ("timm:test_vit", {"test_scales": [1, 1.5]}, "test_scales: m takes one size"),
        ("torchvision:vit_b_16", {"image_size": 128}, "image_size: m takes 224 px only"),
        ("torchvision:inception_v3", {"image_size": 64}, "at least 75 px"),
    ],
)
def test_a_config_that_does_not_fit_the_model_is_refused(weights, keys, message):
    with pytest.raises(InputError, match=message):
        Config(name="c", **keys).check("m", {"m": random_weights(weights)})
