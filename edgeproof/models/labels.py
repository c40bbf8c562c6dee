"""Which output of a model stands for which class of the dataset: joined by name, never by order."""

import json
import re
import unicodedata
from collections import Counter
from pathlib import Path

from edgeproof.errors import InputError
from edgeproof.study.model import Weights

MAX_LABEL_FILE_BYTES = 16 << 20


def read_labels(labels: list[str] | Path, n_outputs: int) -> list[str]:
    """The study file's `labels`, checked against the number of the model's outputs."""
    where = labels.name if isinstance(labels, Path) else "`labels`"
    names = [name.strip() for name in (_read_file(labels) if isinstance(labels, Path) else labels)]
    if len(names) != n_outputs:
        raise InputError(
            f"{where} names {len(names)} classes, but the model has {n_outputs} outputs. "
            "List one class for each output, in their order, with no heading."
        )
    return names


def _read_file(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MAX_LABEL_FILE_BYTES:
            raise InputError(f"{path} is too large to be a list of classes. Check `labels`.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read the labels in {path}: {error.strerror}. Check `labels`.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if path.suffix.lower() != ".json":
        return [line for line in text.splitlines() if line.strip()]
    try:
        names = json.loads(text)
    except (ValueError, RecursionError):
        names = None
    if not isinstance(names, list) or not all(isinstance(name, str | int) for name in names):
        raise InputError(
            f'{path} is not a JSON list of names. Write ["cat", "dog"], in the order of the outputs.'
        )
    return [str(name) for name in names]


def output_names(weights: Weights) -> list[str]:
    """The user's labels, or else ImageNet's synsets where their number fits the weights' outputs."""
    if weights.labels:
        return weights.labels
    if weights.origin == "random":
        return []
    from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset

    subset = infer_imagenet_subset({"num_classes": weights.n_outputs})
    return list(ImageNetInfo(subset).label_names()) if subset else []


def outputs_for(classes: list[str], weights: Weights) -> list[int]:
    """For each class, the index of its output. Outputs for other classes are left out."""
    names = output_names(weights)
    if not names:
        raise InputError(
            f"Nothing says which classes the outputs of {weights.name} stand for. "
            f"Give the model `labels`{_or_train(weights)}."
        )
    # Loose spellings are keys only where they point to one output.
    spellings = Counter(_loose(name) for name in names)
    index = {_loose(name): i for i, name in enumerate(names) if spellings[_loose(name)] == 1}
    counts = Counter(names)
    exact = {name: i for i, name in enumerate(names) if counts[name] == 1}
    found = {name: exact.get(name, index.get(_loose(name))) for name in classes}
    uses = Counter(found.values())
    missing = [name for name, output in found.items() if output is None or uses[output] > 1]
    if missing:
        shown = ", ".join(f'"{name}"' for name in missing[:5]) + (" and more" if len(missing) > 5 else "")
        raise InputError(
            f"{weights.name} has no output of its own for {len(missing)} of the {len(classes)} classes: "
            f'{shown}. Name the classes as its outputs are named (the first is "{names[0]}")'
            f"{_or_train(weights)}."
        )
    return [output for output in found.values() if output is not None]


def _or_train(weights: Weights) -> str:
    return "" if weights.library == "onnx" else ", or set `epochs` above 0 to train a new last layer"


def _loose(name: str) -> str:
    """Letter case aside; and "n01440764 tench" is the synset n01440764."""
    name = unicodedata.normalize("NFC", name).casefold()
    synset = re.match(r"n\d{8}(?!\d)", name)
    return synset[0] if synset else name
