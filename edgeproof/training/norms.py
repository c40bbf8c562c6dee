"""Batch norm's statistics, measured again on images as inference will see them.

Training leaves statistics of its last few augmented batches, whose random crops show objects larger than the
central crop does.
"""

from collections.abc import Iterable

import torch
from torch import nn


def norm_layers(model: nn.Module) -> list[nn.BatchNorm2d]:
    return [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]


def is_frozen(layer: nn.BatchNorm2d) -> bool:
    """Such a layer keeps its statistics too."""
    return layer.affine and not layer.weight.requires_grad


@torch.no_grad()
def measure_norms(model: nn.Module, batches: Iterable[torch.Tensor]) -> None:
    """Unlike torch's `update_bn`, this leaves dropout off, as inference does."""
    layers = [layer for layer in norm_layers(model) if not is_frozen(layer)]
    momenta = [layer.momentum for layer in layers]
    model.eval()
    for layer in layers:
        layer.reset_running_stats()
        layer.momentum = None  # a plain mean over the batches
        layer.train()
    for batch in batches:
        model(batch)
    for layer, momentum in zip(layers, momenta, strict=True):
        layer.momentum = momentum
    model.eval()
