"""The checks before a run starts: mistakes in a study that would otherwise fail one of its stages."""

from collections.abc import Iterator
from itertools import product

from edgeproof.data.readers import Outline
from edgeproof.errors import InputError
from edgeproof.models.labels import outputs_for
from edgeproof.study.config import Config
from edgeproof.study.model import Weights
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.runtimes import RUNTIMES
from edgeproof.study.search import is_open
from edgeproof.study.target import Target


def find_mistakes(protocol: ResolvedStudy, dataset: Outline | None) -> list[str]:
    """Each message starts with its key in the study. `dataset` is None where this machine cannot see it."""
    found = list(_of_baseline(protocol))
    trainable = dataset is None or bool(dataset.counts.get("train"))
    for (at_model, model), (at_config, config) in product(
        enumerate(protocol.models), enumerate(protocol.configs)
    ):
        if protocol.only is not None and f"{model.name}/{config.name}" not in protocol.only:
            continue
        weights = protocol.weights[model.name]
        if dataset and (weights.library == "onnx" or (not config.epochs and weights.origin != "random")):
            try:
                outputs_for(dataset.classes, weights)
            except InputError as error:
                found.append(f"models[{at_model}]: {error}")
        found += (
            f"configs[{at_config}].{text}" for text in _of_config(protocol, model.name, config, trainable)
        )
        for at_target, target in enumerate(protocol.targets):
            found += (f"targets[{at_target}].{text}" for text in _of_target(target, weights, trainable))
    return list(dict.fromkeys(found))


def _of_baseline(protocol: ResolvedStudy) -> Iterator[str]:
    """A search trains its baseline outside the budget, so it needs a recipe that ends."""
    weights = protocol.weights.get((protocol.baseline or "").partition("/")[0])
    if protocol.search and weights and weights.library != "onnx" and is_open(protocol.configs[0]):
        yield (
            "baseline: a search judges its baseline under the first of `configs`, and there is none. Add "
            "one, such as {name: as-is, epochs: 0}, and then one for the search, such as "
            "{name: tune, epochs: 40}. Or write `baseline: production`."
        )


def _of_config(protocol: ResolvedStudy, model: str, config: Config, trainable: bool) -> Iterator[str]:
    weights = protocol.weights[model]
    if config.trains(weights) and not trainable:
        key = "epochs" if config.epochs else "qat_epochs"
        yield f"{key}: the dataset has no training images. Add a train split, or write `{key}: 0`."
    for key in ("continue_from", "distill_from"):
        if protocol.search and getattr(config, key):
            yield f"{key}: a search trains each model from its own weights. Remove the key, or `search`."
    if config.continue_from and weights.sizes == "built":
        earlier = protocol.config(config.continue_from)
        if earlier.training_view(weights).image_size != config.training_view(weights).image_size:
            yield (
                f"continue_from: {model} is built for one size, so it cannot go on at another. "
                f"Give this config the `image_size` of {earlier.name}."
            )


def _of_target(target: Target, weights: Weights, trainable: bool) -> Iterator[str]:
    if "int8" in target.precisions and weights.precision == "fp32" and not trainable:
        yield (
            "precisions: INT8 is calibrated on training images, never on test images, and this dataset has "
            "none. Add a train split, or leave int8 out of the list."
        )
    if weights.one_at_a_time and set(target.batch_sizes) != {1}:
        yield (
            f"batch_sizes: {weights.name} takes one image at a time. "
            "Remove the key, or export the model again with a dynamic batch."
        )
    if weights.tensorrt_fault and RUNTIMES[target.runtime].int8_style == "tensorrt":
        yield (
            f"runtime: TensorRT cannot build {weights.name}, because {weights.tensorrt_fault}. "
            "Give the FP32 model: the study then quantizes it for TensorRT."
        )
