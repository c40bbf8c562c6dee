"""Augmentation. Pixels are moved image by image in the loader; batches are mixed on the device."""

from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torchvision.transforms import InterpolationMode, v2

from edgeproof.study.preprocessing import Preprocessing
from edgeproof.study.recipe import Augmentation


class ImageAugmenter:
    """uint8 HWC pixels to a uint8 HWC training image. It draws from torch's CPU generator."""

    def __init__(self, augmentation: Augmentation, view: Preprocessing) -> None:
        interpolation = InterpolationMode(view.interpolation)
        mean_colour = list(view.mean_colour)
        self._steps = []
        if augmentation.crop_area < 1:
            area = (augmentation.crop_area, 1.0)
            # Crops have about the input's own shape, or resizing would distort them.
            aspect = view.shape[1] / view.shape[0]
            aspects = (aspect * 3 / 4, aspect * 4 / 3)
            self._steps.append(
                partial(_applications_crop, view, area, aspects)
                if view.application
                else v2.RandomResizedCrop(view.shape, area, aspects, interpolation=interpolation)
            )
        if augmentation.flip:
            self._steps.append(v2.RandomHorizontalFlip())
        if jitter := augmentation.color_jitter:
            self._steps.append(v2.ColorJitter(brightness=jitter, contrast=jitter, saturation=jitter))
        if augmentation.trivial_augment:
            self._steps.append(
                v2.TrivialAugmentWide(interpolation=InterpolationMode.BILINEAR, fill=mean_colour)
            )
        if augmentation.random_erasing:
            erase = v2.RandomErasing(augmentation.random_erasing, value=mean_colour)
            self._steps += [v2.PILToTensor(), erase, v2.ToPILImage()]

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        if not self._steps:
            return pixels
        image = Image.fromarray(pixels)
        for step in self._steps:
            image = step(image)
        return np.asarray(image)


def _applications_crop(
    view: Preprocessing, area: tuple[float, float], aspects: tuple[float, float], image: Image.Image
) -> Image.Image:
    """A random crop, resized by the scaler whose blur or aliasing the model will meet in the application."""
    top, left, height, width = v2.RandomResizedCrop.get_params(image, area, aspects)
    return view.scale(image.crop((left, top, left + width, top + height)))


def mix(
    images: torch.Tensor, labels: torch.Tensor, augmentation: Augmentation, n_classes: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Mixup or cutmix, one of them for each batch. The labels of a mixed batch become probabilities."""
    alphas = ((v2.MixUp, augmentation.mixup), (v2.CutMix, augmentation.cutmix))
    mixers = [mixer(alpha=alpha, num_classes=n_classes) for mixer, alpha in alphas if alpha]
    if not mixers:
        return images, labels
    images, labels = v2.RandomChoice(mixers)(images, labels)
    return images, labels
