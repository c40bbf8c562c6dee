"""Puts a network, a recipe and a dataset together as a training loop."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from edgeproof.errors import InputError
from edgeproof.images.manifest import Manifest
from edgeproof.models.networks import Normalize, head_layers
from edgeproof.study.preprocessing import Preprocessing
from edgeproof.study.recipe import Augmentation, Recipe
from edgeproof.training import hardware, optimize
from edgeproof.training.features import FeatureFeed, last_step
from edgeproof.training.feeds import Feed, ImageFeed, in_order, shuffled
from edgeproof.training.images import Images
from edgeproof.training.loop import Loop
from edgeproof.training.qat import QuantizationAware

RANGE_BATCHES = 8


@dataclass(frozen=True)
class TrainingData:
    dataset: Path
    train: Manifest
    val: Manifest
    view: Preprocessing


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
) -> Loop:
    """A loop that trains `network` in place, on CUDA where there is one."""
    if len(data.train.images) < 2:
        raise InputError("The dataset has too few training images. Add a train/ folder, or set `epochs: 0`.")
    device = hardware.training_device()
    heads = list(head_layers(network).values())
    if recipe.freeze_backbone:
        network.requires_grad_(False)
        nn.ModuleList(heads).requires_grad_(True)

    lr = (
        optimize.automatic_lr(network, recipe, from_scratch=from_scratch)
        if recipe.lr == "auto"
        else recipe.lr
    )
    model: nn.Module = _seeing(network, data.view, device)
    own_lr = {}
    if recipe.lr == "auto" and new_head and not from_scratch:
        own_lr = dict.fromkeys(nn.ModuleList(heads).parameters(), max(lr, optimize.new_head_lr(recipe)))

    train_images = _image_feed(data, data.train, recipe.augmentation, device)
    val_images = _image_feed(data, data.val, Augmentation(), device)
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

    if recipe.quantization_aware:
        normalize = Normalize(data.view).to(device)
        draws = shuffled(train.labels, recipe, np.random.default_rng(seed))[:RANGE_BATCHES]
        aware = QuantizationAware(network, heads, (normalize(pixels) for pixels, _ in train.batches(draws)))
        model, own_lr = nn.Sequential(normalize, aware), {aware.log_amax: optimize.LOG_RANGE_LR}

    return Loop(
        model=model,
        optimizer=optimize.make_optimizer(model, recipe, lr, own_lr),
        recipe=recipe,
        train=train,
        val=val,
        unaugmented=_image_feed(data, data.train, Augmentation(), device) if augmented else None,
        n_classes=len(data.train.classes),
        seed=seed,
        lr=lr,
        dtype=torch.float32
        if isinstance(train, FeatureFeed)
        else hardware.arithmetic(device, recipe.mixed_precision),
        teacher=_seeing(*teacher, device).eval() if teacher else None,
        progress=progress,
    )


def _seeing(network: nn.Module, view: Preprocessing, device: torch.device) -> nn.Module:
    model: nn.Module = nn.Sequential(Normalize(view), network)
    return model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def _image_feed(
    data: TrainingData, split: Manifest, augmentation: Augmentation, device: torch.device
) -> ImageFeed:
    images = Images(data.dataset, split, data.view, whole=augmentation.crop_area < 1)
    return ImageFeed(images, augmentation, device, hardware.loader_workers(device))
