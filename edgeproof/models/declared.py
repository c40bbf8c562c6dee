"""What a model's file says of its classes and its preprocessing, and how the study file completes that."""

import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from edgeproof.errors import InputError
from edgeproof.models.conventions import BYTES, CONVENTIONS, UNIT, Convention, as_yaml
from edgeproof.models.labels import names_in
from edgeproof.study.model import OwnPreprocessing
from edgeproof.study.preprocessing import Preprocessing, as_size

# Ours, Ultralytics', and what people call it when they add it by hand.
LABEL_KEYS = ("classes", "names", "labels", "class_names", "id2label", "idx_to_class", "class_to_idx")

# The values of ONNX's own metadata for images.
_RANGES = {"nominalrange_0_255": BYTES, "normalized_0_1": UNIT, "normalized_1_1": CONVENTIONS[2]}
_FORMATS = {"rgb8": "rgb", "bgr8": "bgr"}


def declared_labels(facts: Mapping[str, Any]) -> list[str] | None:
    """From a graph's metadata, whose values are text, or from the entries of a checkpoint."""
    values = (facts.get(key) for key in LABEL_KEYS)
    return next(filter(None, (names_in(_parsed(v) if isinstance(v, str) else v) for v in values)), None)


def declared_preprocessing(metadata: Mapping[str, str]) -> dict[str, Any]:
    """The keys of a `Preprocessing` that a graph's metadata settles: all, some or none."""
    if "temperature" in metadata and '"application":' in metadata.get("preprocessing", ""):
        raise InputError(
            "This graph was exported for an application, so it does its own normalizing and gives "
            "probabilities. Use the checkpoint that `edgeproof export --weights` writes in its place."
        )
    with suppress(ValueError):
        return dict(Preprocessing.model_validate_json(metadata.get("preprocessing", "")))
    keys: dict[str, Any] = {}
    lower = {key.lower(): value.lower() for key, value in metadata.items()}
    if convention := _RANGES.get(lower.get("image.nominalpixelrange", "")):
        keys |= {"mean": convention.mean, "std": convention.std}
    if channels := _FORMATS.get(lower.get("image.bitmappixelformat", "")):
        keys["channels"] = channels
    size = _parsed(metadata.get("imgsz", ""))
    if isinstance(size, list) and len(size) == 2 and all(isinstance(n, int) and 0 < n <= 4096 for n in size):
        keys["image_size"] = as_size((size[0], size[1]))
    return keys


def complete_preprocessing(
    stated: OwnPreprocessing | None, declared: Mapping[str, Any], file: str, likely: Convention | None = None
) -> Preprocessing:
    """The study file's keys over the file's own. A size or a scale that neither gives is never guessed."""
    stated = stated or OwnPreprocessing()
    needed = ("image_size", "resize", "mean", "std")
    if all(declared.get(key) for key in needed):
        own = Preprocessing.model_validate({"interpolation": "bilinear", **declared})
        return stated.applied_to(own, own.crop_ratio)
    keys = {"interpolation": "bilinear", **declared, **stated.stated()}
    missing = [key for key in needed if not keys.get(key)]
    if not missing:
        return Preprocessing.model_validate(keys)
    size = keys.get("image_size") or 224
    example = dict.fromkeys((key for key in missing if key in needed[:2]), size)
    problem = (
        f"{file} does not say how its images are prepared. Give the model's `preprocessing` its "
        f"{', '.join(missing)}"
    )
    if len(example) == len(missing):
        raise InputError(f"{problem}, for example {{{as_yaml(example)}}}.")
    if likely:
        raise InputError(
            f"{problem}. {likely.users} takes pixels from {likely.name}, unless its training was changed:\n"
            f"  preprocessing: {{{as_yaml(example | likely.settings())}}}"
        )
    usual = (
        f"  {{{as_yaml(example | scale.settings())}}}  {scale.name}: {scale.users}" for scale in CONVENTIONS
    )
    raise InputError("\n".join([f"{problem}, as in its training. These are the usual ones:", *usual]))


def require_one_scale_for_grey(used: Preprocessing, file: str) -> None:
    if used.channels == "grey" and len(set(used.mean)) + len(set(used.std)) > 2:
        raise InputError(
            f"{file} takes one grey channel. In its `preprocessing`, write one number for `mean`, and "
            "one for `std`."
        )


def overridden(used: Preprocessing, declared: Mapping[str, Any]) -> dict[str, Any]:
    """The declared keys that decide the pixels' values, where the study uses other ones."""
    keys = {key: declared[key] for key in ("mean", "std", "channels") if key in declared}
    same = (
        getattr(used, key) == value
        if key == "channels"
        else np.allclose(getattr(used, key), value, rtol=0.01)
        for key, value in keys.items()
    )
    return {} if all(same) else keys


def _parsed(text: str) -> Any:
    """JSON, or a Python literal as Ultralytics writes it. Neither runs any code."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return None
