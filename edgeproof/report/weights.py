"""Where a model's weights come from, and what that means for its score."""

import math

from edgeproof.report import words
from edgeproof.study.config import Config
from edgeproof.study.model import Weights
from edgeproof.study.preprocessing import Preprocessing, in_pixels
from edgeproof.verdict.schema import WeightsUsed

FAR_RESOLUTION = 1.5
MUCH_SMALLER = 2
IMAGENET_VALIDATION = (50_000, 1000)  # images and classes


def subset_remark(weights: Weights, config: Config, n_classes: int) -> str | None:
    """What must stand beside the score of weights that choose among the dataset's classes only.

    That is so of a library's weights as they are. A user's model keeps its outputs until it is trained.
    """
    keeps_outputs = weights.is_users and not config.trains(weights)
    if keeps_outputs or config.epochs or weights.origin == "random" or n_classes >= weights.n_outputs:
        return None
    return f"among {n_classes:,} of its {weights.n_outputs:,} outputs"


def cautions(
    model: str, weights: Weights, config: Config, short_side: float | None, n_classes: int | None = None
) -> list[str]:
    """`short_side` is the median shorter side of the dataset's images, and `n_classes` the dataset's own."""
    used, own = config.preprocessing(weights), weights.preprocessing
    size, growth = in_pixels(used.image_size), math.sqrt(math.prod(used.shape) / math.prod(own.shape))
    found = []
    if n_classes and (remark := subset_remark(weights, config, n_classes)):
        found.append(
            f"{model} chooses {remark}, those of this dataset's classes, and is exported with those alone. "
            "With all of them it would score lower."
        )
    found += weights.notes
    if not weights.size_is_known:
        if not config.epochs:
            found.append(
                f"{weights.name} does not say what size it was trained at, and runs at {size}. "
                "If that is wrong, give the model `preprocessing`."
            )
    elif weights.origin != "random" and max(growth, 1 / growth) >= FAR_RESOLUTION:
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
    elif weights.origin in ("file", "hub"):
        found.append(
            f"{weights.name} was trained elsewhere. The audit cannot see whether it saw your test images."
        )
    if weights.library == "onnx" and config.epochs + config.qat_epochs:
        found.append(f"{model} is an ONNX file, so it is scored as it is: no recipe trains it.")
    if weights.precision != "fp32":
        found.append(
            f"{model} is already {weights.precision.upper()}, so it is scored in that precision alone."
        )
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


def origin(weights: WeightsUsed) -> str:
    """Empty for weights that were not pretrained."""
    scores = {"top-1": weights.published_top1, "top-5": weights.published_top5}
    published = ", ".join(f"{name} {words.percent(score, 3)}" for name, score in scores.items() if score)
    sentences = [f"Pretrained on {weights.pretrained_on}."] * bool(weights.pretrained_on)
    return " ".join([*sentences, *[f"Published on ImageNet-1K: {published}."] * bool(published)])
