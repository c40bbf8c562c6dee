"""Puts a network, a recipe and a dataset together as a training loop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from edgeproof.errors import InputError
from edgeproof.images.manifest import Manifest
from edgeproof.models.networks import Normalize, new_layers
from edgeproof.models.spots import SpotHead
from edgeproof.study.preprocessing import Preprocessing, times
from edgeproof.study.recipe import Augmentation, Recipe
from edgeproof.training import hardware, optimize, symmetry
from edgeproof.training.drop_path import skip_blocks_at_random
from edgeproof.training.features import FeatureFeed, last_step
from edgeproof.training.feeds import Draw, Feed, ImageFeed, evenly, in_order, shuffled
from edgeproof.training.gradients import speed_up_gradients
from edgeproof.training.head import fit_head, head_input, pooled
from edgeproof.training.images import Images
from edgeproof.training.loop import Loop
from edgeproof.training.pasting import Paster
from edgeproof.training.qat import QuantizationAware
from edgeproof.training.spots import fit_spot_head

RANGE_BATCHES = 8
SYMMETRY_IMAGES = (320, 160)  # of train and of validation
SYMMETRY_SIDE = 96


@dataclass(frozen=True)
class TrainingData:
    dataset: Path
    train: Manifest
    val: Manifest
    view: Preprocessing
    takes_any_size: bool = False  # the network does


def training_loop(
    network: nn.Module,
    recipe: Recipe,
    data: TrainingData,
    seed: int,
    *,
    from_scratch: bool = False,
    new_head: bool = False,
    teacher: tuple[nn.Module, Preprocessing] | None = None,
    progress: Callable[[float, str], None] = lambda fraction, words: None,
    log: Callable[[str], None] = lambda words: None,
) -> Loop:
    """A loop that trains `network` in place, on CUDA where there is one."""
    if len(data.train.images) < 2:
        raise InputError("The dataset has too few training images. Add a train/ folder, or set `epochs: 0`.")
    device, started = hardware.training_device(), time.monotonic()
    dtype = hardware.arithmetic(device, recipe.mixed_precision)
    heads = new_layers(network)
    if recipe.freeze_backbone:
        network.requires_grad_(False)
        nn.ModuleList(heads).requires_grad_(True)
    elif not from_scratch:
        optimize.freeze_first_layers(network, recipe.frozen_layers)
    if recipe.drop_path:
        skip_blocks_at_random(network, recipe.drop_path)
    if device.type == "cpu" and not (recipe.freeze_backbone or recipe.quantization_aware):
        speed_up_gradients(network)

    lr = (
        optimize.automatic_lr(network, recipe, from_scratch=from_scratch)
        if recipe.lr == "auto"
        else recipe.lr
    )
    model: nn.Module = seeing(network, data.view, device)
    # A head for spots starts at random and learns fast. Fitting it first gave worse models.
    spots = heads[0] if isinstance(heads[0], SpotHead) and heads[0].is_untrained else None
    own_lr = {}
    if (spots or (recipe.lr == "auto" and new_head)) and not from_scratch:
        own_lr = dict.fromkeys(nn.ModuleList(heads).parameters(), max(lr, optimize.new_head_lr(recipe)))

    plain_images = image_feed(data, data.train, Augmentation(), device)
    val_images = image_feed(data, data.val, Augmentation(), device)
    if recipe.augmentation.changes_images:
        val_images.images.keep_decoded(hardware.decoding_threads(device))
        if recipe.augmentation.crop_area == 1:  # so training reads these same pixels
            plain_images.images.keep_decoded(hardware.decoding_threads(device))
    moves = _moves_that_keep_labels(network, recipe.augmentation, data, (plain_images, val_images), dtype)
    if moves:
        log(" ".join(f"`{name}` is {'on' if on else 'off'}." for name, on in moves.items()))
        recipe = recipe.model_copy(update={"augmentation": recipe.augmentation.model_copy(update=moves)})
    train_images = image_feed(data, data.train, recipe.augmentation, device)
    train: Feed = train_images
    val: Feed = val_images
    augmented = recipe.augmentation.changes_images
    same_each_epoch = not (augmented or recipe.quantization_aware or teacher)
    head = None
    if recipe.freeze_backbone and same_each_epoch:
        head = last_step(model, heads, next(train_images.batches(in_order(2, 2)))[0])
    if head:
        train = FeatureFeed(model, head, train_images)
        val = FeatureFeed(model, head, val_images) if data.val.images else val
        model = head
    else:
        for feed in (train_images, val_images):
            feed.images.keep_decoded(hardware.decoding_threads(device))

    fits_head = recipe.fit_head and new_head and not (from_scratch or head)
    is_uneven = len(set(np.bincount(train.labels))) > 1
    leans = recipe.balance_classes == "auto" and is_uneven and not recipe.quantization_aware
    linear = head
    if not head and (fits_head or leans):
        linear = last_step(model, heads, next(plain_images.batches(in_order(2, 2)))[0])
    if linear and fits_head:
        fit_head(model, linear, plain_images, dtype)
    elif spots and recipe.freeze_backbone:
        fit_spot_head(model, spots, plain_images, dtype)

    if recipe.quantization_aware:
        normalize = Normalize(data.view).to(device)
        draws = shuffled(train.labels, recipe, np.random.default_rng(seed))[:RANGE_BATCHES]
        aware = QuantizationAware(network, heads, (normalize(pixels) for pixels, _ in train.batches(draws)))
        model, own_lr = nn.Sequential(normalize, aware), {aware.log_amax: optimize.LOG_RANGE_LR}

    paster = None
    if recipe.paste_onto:
        assert isinstance(heads[0], SpotHead)
        paster = Paster(heads[0], data.train.classes.index(recipe.paste_onto))
    allowed = None
    if recipe.minutes:  # Getting ready counts too, but it never takes more than half.
        allowed = max(60 * recipe.minutes - (time.monotonic() - started), 30 * recipe.minutes)
    return Loop(
        model=model,
        optimizer=optimize.make_optimizer(model, recipe, lr, own_lr),
        recipe=recipe,
        train=train,
        val=val,
        unaugmented=plain_images if augmented else None,
        n_classes=len(data.train.classes),
        seed=seed,
        lr=lr,
        dtype=torch.float32 if isinstance(train, FeatureFeed) else dtype,
        teacher=seeing(*teacher, device).eval() if teacher else None,
        progress=progress,
        log=log,
        allowed_seconds=allowed,
        last_layer=linear if leans else None,
        paster=paster,
    )


def _moves_that_keep_labels(
    network: nn.Module,
    augmentation: Augmentation,
    data: TrainingData,
    feeds: tuple[ImageFeed, ImageFeed],
    dtype: torch.dtype,
) -> dict[str, bool]:
    """An answer for each flip or turn that is `auto`."""
    answers = {name: False for name in symmetry.MOVES if getattr(augmentation, name) == "auto"}
    height, width = data.view.shape
    wanted = [name for name in answers if name != "turns" or height == width]
    if not (wanted and data.val.images):
        return answers
    small = times(data.view.image_size, min(SYMMETRY_SIDE / math.sqrt(height * width), 1))
    view = data.view.model_copy(update={"image_size": small}) if data.takes_any_size else data.view
    model, head = seeing(network, view, hardware.training_device()), new_layers(network)[0]
    samples = []
    for feed, count in zip(feeds, SYMMETRY_IMAGES, strict=True):
        chosen = evenly(feed.labels, count)
        batches = feed.batches([Draw(chosen[at : at + 64]) for at in range(0, len(chosen), 64)])
        pixels = torch.cat([symmetry.reduced(pixels, view.shape) for pixels, _ in batches])
        samples.append((pixels, torch.from_numpy(feed.labels[chosen])))
    harmless = symmetry.harmless_moves(
        wanted, lambda batch: pooled([head_input(model, head, batch, dtype)]), *samples
    )
    return answers | dict.fromkeys(harmless, True)


def seeing(network: nn.Module, view: Preprocessing, device: torch.device) -> nn.Module:
    model: nn.Module = nn.Sequential(Normalize(view), network)
    return model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def image_feed(
    data: TrainingData, split: Manifest, augmentation: Augmentation, device: torch.device
) -> ImageFeed:
    images = Images(data.dataset, split, data.view, augmentation.crop_area)
    return ImageFeed(images, augmentation, device, hardware.loader_workers(device))
