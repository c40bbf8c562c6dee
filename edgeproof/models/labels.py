"""The names of a model's outputs, and which class of the dataset each stands for: by name, never by order."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from edgeproof.errors import InputError
from edgeproof.study.model import Weights

SHOWN_NAMES = 10
MAX_LABEL_FILE_BYTES = 16 << 20


def given_labels(labels: list[str] | Path) -> list[str]:
    """The study file's `labels`."""
    return [name.strip() for name in (_read_file(labels) if isinstance(labels, Path) else labels)]


def names_in(value: Any) -> list[str] | None:
    """The names in a list, or in a mapping from number to name or from name to number. None for the rest."""
    if isinstance(value, dict):
        numbers = [str(number) for number in range(len(value))]
        for by_number in ({str(k): v for k, v in value.items()}, {str(v): k for k, v in value.items()}):
            # {"1": 0, "0": 1} could be read both ways, and is torchvision's class_to_idx.
            if by_number.keys() == set(numbers) and all(isinstance(n, str) for n in by_number.values()):
                return [by_number[number] for number in numbers]
    if isinstance(value, list | tuple) and value and all(isinstance(name, str | int) for name in value):
        return [str(name) for name in value]
    return None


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
        return _without_numbers([line.strip() for line in text.splitlines() if line.strip()])
    try:
        names = names_in(json.loads(text))
    except (ValueError, RecursionError):
        names = None
    if names is None:
        raise InputError(
            f'{path} is not a JSON list of names. Write ["cat", "dog"], in the order of the outputs.'
        )
    return names


def _without_numbers(lines: list[str]) -> list[str]:
    """Some tools put each output's number before its name, as in "0 cat" or "0: cat"."""
    found = [re.fullmatch(rf"{number}[\s:,;]+(\S.*)", line) for number, line in enumerate(lines)]
    return [match[1] for match in found if match] if all(found) else lines


def agreed_labels(
    labels: list[str] | Path | None, declared: list[str] | None, n_outputs: int, file: str
) -> list[str] | None:
    """`labels` may give other names to the outputs that a file names, but may not move a name."""
    if declared and len(declared) != n_outputs:
        declared = None
    if not labels:
        return declared
    if len(names := given_labels(labels)) != n_outputs:
        raise InputError(
            f"{labels.name if isinstance(labels, Path) else '`labels`'} names {len(names)} classes, but the "
            f"model has {n_outputs} outputs. List one class for each output, in their order, with no heading."
        )
    theirs = [_loose(name) for name in declared or ()]
    known = set(theirs)
    moved = [at for at, name in enumerate(map(_loose, names)) if name in known and name != theirs[at]]
    if declared and moved:
        start = moved[0] if moved[0] >= SHOWN_NAMES else 0
        raise InputError(
            f"`labels` contradicts the order in which {file} names its outputs"
            f"{f', from output {start} on' if start else ''}.\n"
            f"  the file: {shown(declared[start:])}\n  labels:   {shown(names[start:])}\n"
            "Remove `labels` to use the file's own names."
        )
    return names


def shown(names: Sequence[str], most: int = SHOWN_NAMES) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def output_names(weights: Weights) -> list[str]:
    """The user's labels, or else ImageNet's synsets where their number fits the weights' outputs.

    Outputs that share a name get their number after it, as in "crane #134".
    """
    if weights.labels:
        counts = Counter(weights.labels)
        return [name if counts[name] == 1 else f"{name} #{at}" for at, name in enumerate(weights.labels)]
    return [] if weights.origin == "random" else list(_imagenet(weights.n_outputs))


def outputs_for(classes: list[str], weights: Weights) -> list[int]:
    """For each class, the index of its output."""
    names = output_names(weights)
    or_train = "" if weights.library == "onnx" else ", or set `epochs` above 0 to train a new last layer"
    if not names:
        if not weights.n_outputs:
            raise InputError(f"{weights.name} has no last layer to classify with. Set `epochs` above 0.")
        fix = f"Give the model `labels`{or_train}."
        raise InputError(f"Nothing says which classes the outputs of {weights.name} stand for. {fix}")
    found: dict[str, int] = {}
    for spelling, index in _indexes(names, weights):
        found = {name: index[key] for name in classes if (key := spelling(name)) in index} | found
        if len(found) == len(classes):
            break
    uses = Counter(found.values())
    if missing := [f'"{name}"' for name in classes if name not in found or uses[found[name]] > 1]:
        raise InputError(
            f"{weights.name} has no output of its own for {len(missing)} of the {len(classes)} classes: "
            f'{shown(missing, 5)}. Name the classes as its outputs are named (the first is "{names[0]}")'
            f"{or_train}."
        )
    return [found[name] for name in classes]


def all_outputs(classes: list[str], weights: Weights) -> list[str]:
    """The name of every output, in the model's order. Those of the dataset's classes take its spelling."""
    spelled = dict(zip(outputs_for(classes, weights), classes, strict=True))
    return [spelled.get(at, name) for at, name in enumerate(output_names(weights))]


def _indexes(names: list[str], weights: Weights) -> Iterator[tuple[Callable[[str], str], dict[str, int]]]:
    """Ways to spell a class, the strictest first, each with the outputs that it finds."""
    yield str, _unique([name] for name in names)
    yield _loose, _unique([_loose(name)] for name in names)
    if not weights.is_users:
        return
    # ImageNet's classes go by a synset and by a list of synonyms: n01440764 is "tench, Tinca tinca".
    others = [name.split(",") for name in names]
    for at, (synset, words) in enumerate(_imagenet(len(names)).items()):
        if _loose(names[at]) == synset or _plain(others[at][0]) == _plain(words.split(",")[0]):
            others[at] += [synset, words, *words.split(",")]
    yield _plain, _unique(map(_plain, [name, *more]) for name, more in zip(names, others, strict=True))


def _unique(spellings: Iterable[Iterable[str]]) -> dict[str, int]:
    """From each output's spellings, those that point to that output alone."""
    pairs = [(spelling, at) for at, several in enumerate(spellings) for spelling in set(several)]
    counts = Counter(spelling for spelling, _ in pairs)
    return {spelling: at for spelling, at in pairs if counts[spelling] == 1}


def _imagenet(n_outputs: int) -> dict[str, str]:
    """Synsets and their descriptions, if an edition of ImageNet has this many classes."""
    if n_outputs < 1000:  # timm imports torch, which takes seconds
        return {}
    from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset

    subset = infer_imagenet_subset({"num_classes": n_outputs})
    if not subset:
        return {}
    info = ImageNetInfo(subset)
    return {synset: info.label_name_to_description(synset, detailed=False) for synset in info.label_names()}


def _loose(name: str) -> str:
    """Letter case aside; and "n01440764 tench" is the synset n01440764."""
    name = unicodedata.normalize("NFC", name).casefold()
    synset = re.match(r"n\d{8}(?!\d)", name)
    return synset[0] if synset else name


def _plain(name: str) -> str:
    """A folder's name often has "_" or "-" for a space."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", _loose(name.strip()))
