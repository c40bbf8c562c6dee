"""What an engineer would write in place of `find`. Neither peer is exported or timed.

Each takes the images as rows of path, label and split, learns from train and val, and returns its answers
for the test images.
"""

import math
import time
from pathlib import Path

import pandas as pd
import timm
import torch
from PIL import Image
from torch.nn import functional
from torchvision.transforms import v2

NORMALIZE = v2.Compose(
    [
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
    ]
)


def plain_script(root: Path, images: pd.DataFrame, minutes: float) -> list[str]:
    """EfficientNet-B0 on the whole frame at 192 px, partly balanced, on a cosine that ends with the clock."""
    deadline = time.monotonic() + 0.95 * 60 * minutes
    torch.manual_seed(0)
    classes, known, labels, unknown = _load(root, images, 192)
    network = timm.create_model("efficientnet_b0.ra_in1k", pretrained=True, num_classes=len(classes))
    torch.nn.init.zeros_(network.get_classifier().weight)
    network = network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.02)
    crop = v2.RandomResizedCrop(192, scale=(0.8, 1), ratio=(0.9, 1.1))
    augment = v2.Compose([crop, v2.RandomHorizontalFlip(), v2.ColorJitter(0.2, 0.2)])
    chances, started = labels.bincount()[labels] ** -0.5, time.monotonic()
    while (progress := (time.monotonic() - started) / (deadline - started)) < 1:
        warmup, cosine = min(20 * progress + 0.02, 1), (1 + math.cos(math.pi * progress)) / 2
        optimizer.param_groups[0]["lr"] = 1e-3 * warmup * cosine
        drawn = torch.multinomial(chances, 32)
        logits = _forward(network, torch.stack([augment(image) for image in known[drawn]]))
        functional.cross_entropy(logits, labels[drawn], label_smoothing=0.05).backward()
        optimizer.step()
        optimizer.zero_grad()
    return [classes[answer] for answer in _outputs(network, unknown).argmax(1)]


def frozen_dinov2(root: Path, images: pd.DataFrame, minutes: float) -> list[str]:
    """A balanced logistic regression on DINOv2-S's features at 168 px. It needs little of the time."""
    classes, known, labels, unknown = _load(root, images, 168)
    network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=168)
    features, test_features = _outputs(network, known), _outputs(network, unknown)
    standardize = v2.Lambda(lambda rows: (rows - features.mean(0)) / features.std(0))
    head, inputs = torch.nn.Linear(features.shape[1], len(classes)), standardize(features)
    solver = torch.optim.LBFGS(head.parameters(), max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:  # scikit-learn's, with C=0.1 and balanced class weights
        solver.zero_grad()
        total = functional.cross_entropy(head(inputs), labels, 1 / labels.bincount())
        total = total + head.weight.square().sum() / (2 * 0.1 * len(labels))
        total.backward()
        return total

    solver.step(loss)
    return [classes[answer] for answer in head(standardize(test_features)).argmax(1)]


def _load(root: Path, images: pd.DataFrame, side: int) -> tuple:
    """The classes, the pixels and labels to learn from, and the test split's pixels."""

    def pixels(paths: pd.Series) -> torch.Tensor:
        opened = (Image.open(root / path).convert("RGB") for path in paths)
        resized = (image.resize((side, side), Image.Resampling.BILINEAR) for image in opened)
        return torch.stack([v2.functional.pil_to_tensor(image) for image in resized])

    known, classes = images[images.split != "test"], sorted(set(images.label))
    labels = torch.tensor([classes.index(label) for label in known.label])
    return classes, pixels(known.path), labels, pixels(images.path[images.split == "test"])


def _forward(network: torch.nn.Module, pixels: torch.Tensor) -> torch.Tensor:
    with torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported()):
        return network(NORMALIZE(pixels).contiguous(memory_format=torch.channels_last)).float()


@torch.no_grad()
def _outputs(network: torch.nn.Module, pixels: torch.Tensor) -> torch.Tensor:
    return torch.cat([_forward(network.eval(), batch) for batch in pixels.split(32)])
