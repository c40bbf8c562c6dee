"""Augmentation. The loader moves pixels image by image, and the device recolours and mixes batches."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.nn import functional
from torchvision.transforms import InterpolationMode, v2

from edgeproof.images.conditions import at_random
from edgeproof.study.preprocessing import Preprocessing
from edgeproof.study.recipe import Augmentation

Pixels = NDArray[np.uint8]
MARGIN = 0.1  # of a side, at most, beyond each edge
STRETCH = 4 / 3
GREY = (0.299, 0.587, 0.114)


class ImageAugmenter:
    """uint8 HWC pixels to a uint8 HWC training image. It draws from torch's CPU generator."""

    def __init__(self, augmentation: Augmentation, view: Preprocessing) -> None:
        self._settings, self._view = augmentation, view
        mean_colour = list(view.mean_colour)
        self._pillow_steps = []
        if augmentation.trivial_augment:
            self._pillow_steps.append(
                v2.TrivialAugmentWide(interpolation=InterpolationMode.BILINEAR, fill=mean_colour)
            )
        if augmentation.random_erasing:
            erase = v2.RandomErasing(augmentation.random_erasing, value=mean_colour)
            self._pillow_steps += [v2.PILToTensor(), erase, v2.ToPILImage()]

    def __call__(self, pixels: Pixels) -> Pixels:
        settings = self._settings
        if settings.crop_area < 1:
            pixels = self._resized(self._cropped(pixels))
        elif settings.margins:
            pixels = self._resized(_with_margins(pixels))
        mirror, upend, turn = (torch.rand(3) < 0.5).tolist()
        if settings.turns and turn and pixels.shape[0] == pixels.shape[1]:
            pixels = np.asarray(Image.fromarray(pixels).transpose(Image.Transpose.ROTATE_90))
        if settings.flip and mirror:
            pixels = np.asarray(Image.fromarray(pixels).transpose(Image.Transpose.FLIP_LEFT_RIGHT))
        if settings.vertical_flip and upend:
            pixels = pixels[::-1]
        if settings.train_under:
            pixels = at_random(pixels, settings.train_under, int(torch.randint(2**31, ())))
        if self._pillow_steps:
            pixels = np.asarray(v2.Compose(self._pillow_steps)(Image.fromarray(pixels)))
        return pixels

    def _cropped(self, pixels: Pixels) -> Pixels:
        """A random part, of about the shape that evaluation resizes to the input."""
        height, width = pixels.shape[:2]
        shape = self._view.shape if self._view.crop_mode == "center" else (height, width)
        of_area, of_stretch, down, across = torch.rand(4).tolist()
        area = height * width * (1 - of_area * (1 - self._settings.crop_area))
        aspect = shape[1] / shape[0] * STRETCH ** (2 * of_stretch - 1)
        rows = min(max(round(math.sqrt(area / aspect)), 1), height)
        columns = min(max(round(math.sqrt(area * aspect)), 1), width)
        top, left = int(down * (height - rows + 1)), int(across * (width - columns + 1))
        return pixels[top : top + rows, left : left + columns]

    def _resized(self, pixels: Pixels) -> Pixels:
        view = self._view
        if view.application:  # by the scaler whose blur or aliasing the model will meet there
            return np.asarray(view.scale(Image.fromarray(pixels)))
        if view.interpolation not in ("bilinear", "bicubic"):
            resampling = Image.Resampling[view.interpolation.upper()]
            return np.asarray(Image.fromarray(pixels).resize(view.shape[::-1], resampling))
        # torch has Pillow's filters, and is several times as fast.
        image = torch.from_numpy(pixels.copy())[None].permute(0, 3, 1, 2)
        resized = functional.interpolate(image, view.shape, mode=view.interpolation, antialias=True)
        return resized[0].permute(1, 2, 0).numpy()


def _with_margins(pixels: Pixels) -> Pixels:
    """The whole picture, mirrored outwards at some edges. Once resized, it is shifted and nothing is lost."""
    top, bottom, left, right = (MARGIN * (2 * torch.rand(4) - 1).clamp(min=0)).tolist()
    height, width = pixels.shape[:2]
    margins = [(int(top * height), int(bottom * height)), (int(left * width), int(right * width)), (0, 0)]
    return np.pad(pixels, margins, mode="reflect")


def jitter_colours(pixels: torch.Tensor, share: float, seed: int) -> torch.Tensor:
    """Each image's brightness, contrast and saturation, changed by up to that share, in one matrix product.

    `pixels` run from 0 to 1, and are shaped (batch, height, width, 3).
    """
    drawn = torch.rand(3, len(pixels), 1, 1, generator=torch.Generator().manual_seed(seed))
    brightness, contrast, saturation = (1 + share * (2 * drawn - 1)).to(pixels.device)
    grey = torch.tensor(GREY, device=pixels.device)[:, None]
    mean = pixels[:, ::4, ::4].mean((1, 2))[:, None] @ grey
    colours = saturation * torch.eye(3, device=pixels.device) + (1 - saturation) * grey
    changed = torch.baddbmm(
        brightness * (1 - contrast) * mean, pixels.flatten(1, 2), brightness * contrast * colours
    )
    return changed.clamp_(0, 1).view_as(pixels)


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
