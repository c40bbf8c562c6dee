"""Batches of images for the training loop."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader, Dataset

from edgeproof.study.recipe import Augmentation, Recipe
from edgeproof.training import hardware
from edgeproof.training.augment import ImageAugmenter, jitter_colours
from edgeproof.training.images import Images

Batch = tuple[torch.Tensor, torch.Tensor]
FEWEST_FOR_WORKERS = 8  # batches: fewer do not repay starting processes
# By `balance_classes`, the power of its class's size by which an image's chance to be drawn is divided.
DRAWING_POWERS = {False: 0.0, "sqrt": 0.5, "auto": 0.5, True: 1.0}


@dataclass(frozen=True)
class Draw:
    """One batch. It carries its own seed, so its pixels are the same whichever process prepares it."""

    indices: list[int]
    seed: int = 0


class Feed(Protocol):
    labels: NDArray[np.int64]

    def batches(self, draws: Sequence[Draw]) -> Iterator[Batch]:
        """Inputs and labels, on the training device."""


def in_order(n_images: int, batch_size: int) -> list[Draw]:
    return [Draw(list(range(i, min(i + batch_size, n_images)))) for i in range(0, n_images, batch_size)]


def shuffled(labels: NDArray[np.int64], recipe: Recipe, rng: np.random.Generator) -> list[Draw]:
    """One epoch, in batches of nearly equal size: a last batch of one image would break batch norm."""
    order = rng.permutation(len(labels))
    if power := DRAWING_POWERS[recipe.balance_classes]:
        # Evenly spaced marks on the summed chances. An image comes as often as it should, to within one,
        # where independent draws would leave out a third of the images even of a balanced dataset.
        ends = np.cumsum(np.bincount(labels)[labels[order]] ** -power)
        marks = (np.arange(len(order)) + rng.uniform(0.01, 0.99)) * ends[-1] / len(order)
        order = rng.permutation(order[np.searchsorted(ends, marks)])
    order = order[: recipe.epoch_images]
    n_batches = min(-(-len(order) // recipe.batch_size), len(order) // 2)
    return [Draw(part.tolist(), int(rng.integers(2**63))) for part in np.array_split(order, n_batches)]


def evenly(labels: NDArray[np.int64], count: int) -> list[int]:
    """At most `count` images, with the classes taking turns. It is the same choice every time."""
    order = np.random.default_rng(0).permutation(len(labels))
    turns = np.empty(len(labels))
    for label in np.unique(labels):
        members = labels[order] == label
        turns[members] = np.arange(members.sum())
    return sorted(order[np.argsort(turns, kind="stable")[:count]].tolist())


@dataclass
class _Batches(Dataset[Batch]):
    images: Images
    augment: ImageAugmenter

    def __getitem__(self, draw: Draw) -> Batch:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(draw.seed)
            pixels = np.stack([self.augment(image) for image in self.images.read(draw.indices)])
        return torch.from_numpy(pixels), torch.from_numpy(self.images.labels[draw.indices])


class ImageFeed:
    """Pixels from 0 to 1. They cross to the device as bytes, a quarter of the traffic of floats."""

    def __init__(
        self, images: Images, augmentation: Augmentation, device: torch.device, workers: int = 0
    ) -> None:
        self.images, self.labels = images, images.labels
        self._batches = _Batches(images, ImageAugmenter(augmentation, images.view))
        self._jitter, self._device, self._workers = augmentation.color_jitter, device, workers
        self._draws: list[Draw] = []

    @cached_property
    def _loader(self) -> DataLoader[Batch]:
        """Its processes last as long as the feed does. Each pass reads `_draws` afresh."""
        batch_bytes = 3 * math.prod(self.images.view.shape) * max(len(draw.indices) for draw in self._draws)
        workers = min(self._workers, len(self._draws) // 4, hardware.workers_in_shared_memory(batch_bytes))
        return DataLoader(
            self._batches,
            batch_size=None,
            sampler=self._draws,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=self._device.type == "cuda",
            generator=torch.Generator(),  # or it would draw from the generator that dropout uses
        )

    def batches(self, draws: Sequence[Draw]) -> Iterator[Batch]:
        prepared: Iterable[Batch] = map(self._batches.__getitem__, draws)
        if self._workers and len(draws) >= FEWEST_FOR_WORKERS:
            self._draws[:] = draws
            prepared = self._loader
        for (as_bytes, labels), draw in zip(prepared, draws, strict=True):
            pixels = as_bytes.to(self._device, non_blocking=True).float().div_(255)
            if self._jitter:
                pixels = jitter_colours(pixels, self._jitter, draw.seed + 1)
            yield pixels.permute(0, 3, 1, 2), labels.to(self._device, non_blocking=True)
