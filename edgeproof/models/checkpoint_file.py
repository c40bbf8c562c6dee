"""Reading a checkpoint without running any of its code."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from edgeproof.errors import InputError, first_line

MAX_DEPTH = 4  # of dicts within dicts
_FIX = "Save the weights alone: torch.save(model.state_dict(), path), or as a .safetensors file."
# torch cannot list what a file in its format from before 1.6 names, so the usual ones are assumed.
_USUAL_NAMES = (
    *("argparse.Namespace", "numpy.dtype", "numpy.ndarray", "pathlib.PosixPath", "pathlib.WindowsPath"),
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
)


@dataclass(frozen=True)
class Checkpoint:
    file: str
    tensors: dict[str, torch.Tensor]  # by their whole path, as in "state_dict.backbone.conv1.weight"
    entries: dict[Any, Any]  # its top level


def is_safetensors(path: Path) -> bool:
    return path.suffix.lower() == ".safetensors"


def read_checkpoint(path: Path) -> Checkpoint:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check `checkpoint`, which is relative to the study file.")
    not_tensors = InputError(f"{path.name} holds something other than tensors, so it is not loaded. {_FIX}")
    try:
        content = load_file(path) if is_safetensors(path) else _unpickle(path)
    except pickle.UnpicklingError:
        raise not_tensors from None
    except Exception as error:  # each way of being damaged raises another type
        cause = first_line(error).partition(". ")[0]
        raise InputError(f"Cannot read {path.name} as a checkpoint ({cause}). {_FIX}") from None
    tensors = dict(_tensors_in(content, "", set()))
    if not tensors:
        raise not_tensors
    return Checkpoint(path.name, tensors, content if isinstance(content, dict) else {})


def _unpickle(path: Path) -> Any:
    """torch's restricted loader, with an inert stand-in for each class or function that it would refuse.

    So a numpy number or a script's settings beside the weights is skipped, and nothing that it names is
    imported or called.
    """
    is_zip = zipfile.is_zipfile(path)
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_zip else _USUAL_NAMES
    stand_ins: list[Any] = [(_InertDict if _may_be_dict(name) else _Inert, name) for name in names]
    with torch.serialization.safe_globals(stand_ins):
        return torch.load(path, map_location="cpu", weights_only=True)


def _may_be_dict(name: str) -> bool:
    """The loader sets items only on real dicts, so the usual subclasses of dict are read as plain ones."""
    return name.lower().endswith(("dict", "cfgnode", "munch")) and not name.startswith("torch.nn")


class _Inert(list[Any]):
    """A list, so that the loader can append to it where it stands for one, such as a deque."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


class _InertDict:
    def __new__(cls, *_: Any) -> Any:
        return OrderedDict()


def _tensors_in(value: Any, name: str, seen: set[int], depth: int = 0) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        # torch.compile wraps a network, or any part of it, in `_orig_mod`.
        yield name.replace("_orig_mod.", ""), value
    elif isinstance(value, dict | list | tuple) and depth <= MAX_DEPTH and id(value) not in seen:
        seen.add(id(value))
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _tensors_in(inner, f"{name}.{key}" if name else str(key), seen, depth + 1)
