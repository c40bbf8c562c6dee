"""What a reader should know before trusting a model's score. Pure functions, with no torch."""

import math

from edgeproof.study.config import Config
from edgeproof.study.model import Weights
from edgeproof.study.preprocessing import Preprocessing, in_pixels

FAR_RESOLUTION = 1.5
MUCH_SMALLER = 2
IMAGENET_VALIDATION = (50_000, 1000)  # images and classes


def cautions(model: str, weights: Weights, config: Config, short_side: float | None) -> list[str]:
    """`short_side` is the median shorter side of the dataset's images, in pixels."""
    used, own = config.preprocessing(weights), weights.preprocessing
    size, growth = in_pixels(used.image_size), math.sqrt(math.prod(used.shape) / math.prod(own.shape))
    found = []
    if weights.origin != "random" and max(growth, 1 / growth) >= FAR_RESOLUTION:
        found.append(
            f"{model} runs at {size}, but {weights.name} was made for {in_pixels(own.image_size)}. "
            "Models can rank differently at their own resolution."
        )
    if short_side and min(used.shape) >= MUCH_SMALLER * short_side:
        found.append(
            f"The images are about {short_side:.0f} px, enlarged to an input of {size}. "
            f"Scores on them say little about real {size} images."
        )
    if weights.origin == "library":
        found.append(
            f"{weights.name} was pretrained on {weights.pretrained_on}. "
            "The audit cannot see whether your test images overlap with that data."
        )
    elif weights.origin == "file":
        found.append(
            f"{weights.name} was trained elsewhere. The audit cannot see whether it saw your test images."
        )
    if weights.library == "onnx" and config.epochs + config.qat_epochs:
        found.append(f"{model} is an ONNX file, so it is scored as it is: no recipe trains it.")
    return found


def beside_published(
    weights: Weights, config: Config, *, top1: float, top5: float | None, n_images: int, n_classes: int
) -> str | None:
    """Our score and the library's, where both measure one thing: untouched weights on all of ImageNet."""
    untouched = weights.origin == "library" and not config.epochs + config.qat_epochs
    if not untouched or (n_images, n_classes) != IMAGENET_VALIDATION:
        return None
    ours = f"{weights.name} on ImageNet's validation set: {_scores(top1, top5)} here"
    if weights.published_top1 is None:
        return f"{ours}; {weights.library} ships no published score."
    used: Preprocessing = config.preprocessing(weights)
    same = used == weights.preprocessing and not config.test_flip and config.test_scales == [1]
    protocol = (
        "the same preprocessing" if same else f"other preprocessing ({weights.preprocessing.describe()})"
    )
    return f"{ours}; {_scores(weights.published_top1, weights.published_top5)} published, with {protocol}."


def _scores(top1: float, top5: float | None) -> str:
    return f"top-1 {100 * top1:.3f}" + ("" if top5 is None else f", top-5 {100 * top5:.3f}")
