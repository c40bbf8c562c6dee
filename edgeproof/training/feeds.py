"""Batches of images for the training loop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader, Dataset

from edgeproof.study.recipe import Augmentation, Recipe
from edgeproof.training.augment import ImageAugmenter
from edgeproof.training.images import Images


@dataclass(frozen=True)
class Draw:
    """One batch. It carries its own seed, so its pixels are the same whichever process prepares it."""

    indices: list[int]
    seed: int = 0


class Feed(Protocol):
    labels: NDArray[np.int64]

    def batches(self, draws: Sequence[Draw]) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Inputs and labels, on the training device."""


def in_order(n_images: int, batch_size: int) -> list[Draw]:
    return [Draw(list(range(i, min(i + batch_size, n_images)))) for i in range(0, n_images, batch_size)]


def shuffled(labels: NDArray[np.int64], recipe: Recipe, rng: np.random.Generator) -> list[Draw]:
    """One epoch, in batches of nearly equal size: a last batch of one image would break batch norm."""
    if recipe.balance_classes:
        chances = 1 / np.bincount(labels)[labels]
        order = rng.choice(len(labels), len(labels), p=chances / chances.sum())
    else:
        order = rng.permutation(len(labels))
    order = order[: recipe.epoch_images]
    n_batches = min(-(-len(order) // recipe.batch_size), len(order) // 2)
    return [Draw(part.tolist(), int(rng.integers(2**63))) for part in np.array_split(order, n_batches)]


class ImageFeed(Dataset[tuple[torch.Tensor, torch.Tensor]]):
    """Pixels from 0 to 1. They cross to the device as bytes, a quarter of the traffic of floats."""

    def __init__(
        self, images: Images, augmentation: Augmentation, device: torch.device, workers: int
    ) -> None:
        self.images = images
        self.labels = images.labels
        self._augment = ImageAugmenter(augmentation, images.view)
        self._device = device
        self._workers = workers

    def __getitem__(self, draw: Draw) -> tuple[torch.Tensor, torch.Tensor]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(draw.seed)
            pixels = np.stack([self._augment(image) for image in self.images.read(draw.indices)])
        return torch.from_numpy(pixels), torch.from_numpy(self.labels[draw.indices])

    def batches(self, draws: Sequence[Draw]) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=draws,
            num_workers=min(self._workers, len(draws) // 4),  # a few batches do not repay starting a process
            pin_memory=self._device.type == "cuda",
            generator=torch.Generator(),  # or it would draw from the generator that dropout uses
        )
        for pixels, labels in loader:
            pixels = pixels.to(self._device, non_blocking=True).permute(0, 3, 1, 2)
            yield pixels.float().div_(255), labels.to(self._device, non_blocking=True)
