"""A user's own checkpoint for a named architecture."""

import argparse
import pickle
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from edgeproof.errors import InputError, first_line
from edgeproof.hashing import hash_file
from edgeproof.models.labels import read_labels
from edgeproof.models.networks import NetworkSpec, State, head_layers, read_facts
from edgeproof.study.model import Model, PreprocessingKeys, Weights

# Where training scripts put the weights, beside the optimizer's state. An average is what they evaluate.
_NESTS = ("state_dict_ema", "model_ema", "state_dict", "model_state_dict", "model")
_WRAPPERS = ("module.", "_orig_mod.", "model.")
_SIDE_HEADS = ("AuxLogits.", "aux1.", "aux2.")


def describe_checkpoint(architecture: Weights, model: Model) -> Weights:
    """Check now that every tensor fits, so that none is left random without a word."""
    assert model.checkpoint
    path = model.checkpoint
    state = read_checkpoint(path)
    stated = model.preprocessing or PreprocessingKeys()
    preprocessing = stated.applied_to(architecture.preprocessing, architecture.crop_ratio)
    spec = NetworkSpec.of(architecture, preprocessing.image_size, [])
    with torch.random.fork_rng(devices=[]):
        head = list(head_layers(spec.build(1)))
        last = state.get(f"{head[0]}.weight")
        n_outputs = 0 if last is None else len(last)
        expected = spec.build(n_outputs or 1).state_dict()
    optional = () if n_outputs else tuple(f"{name}." for name in head)
    _check_fit(state, expected, optional, f"{path.name} does not fit {architecture.name}")

    labels = None
    if model.labels:
        labels = read_labels(model.labels, n_outputs)
    elif _is_safetensors(path) and (facts := read_facts(path)):
        labels = NetworkSpec.model_validate_json(facts).classes
    changes = {
        "name": f"{architecture.name} ({path.name})",
        "origin": "file",
        "source": str(path),
        "sha256": hash_file(path),
        "n_outputs": n_outputs,
        "labels": labels,
        "preprocessing": preprocessing,
        "sizes": "any" if architecture.sizes == "any" else "fixed",
    }
    if stated.resize:
        changes["crop_ratio"] = preprocessing.crop_ratio
    return architecture.model_copy(update=changes)


def _check_fit(state: State, expected: State, optional: tuple[str, ...], headline: str) -> None:
    needed = [
        name for name in expected if not name.startswith(optional) and "num_batches_tracked" not in name
    ]
    faults = {
        "missing": [name for name in needed if name not in state],
        "unknown": [name for name in state if name not in expected and not name.startswith(_SIDE_HEADS)],
        "of another shape": [
            name for name in needed if name in state and state[name].shape != expected[name].shape
        ],
    }
    found = [f"{len(names)} {fault} (such as {names[0]})" for fault, names in faults.items() if names]
    if found:
        raise InputError(
            f"{headline}. Of its tensors: {'; '.join(found)}. "
            "In `weights`, name the architecture it was trained as."
        )


def _is_safetensors(path: Path) -> bool:
    return path.suffix.lower() == ".safetensors"


def read_checkpoint(path: Path) -> State:
    """Tensors only. A file that holds pickled objects could run code, so it is refused."""
    fix = "Save the weights alone: torch.save(model.state_dict(), path), or as a .safetensors file."
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check `checkpoint`, which is relative to the study file.")
    state: Any
    try:
        if _is_safetensors(path):
            state = load_file(path)
        else:
            with torch.serialization.safe_globals([argparse.Namespace]):
                state = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path.name} holds something other than tensors, so it is not loaded. {fix}"
        ) from None
    except Exception as error:  # each way of being damaged raises another type
        cause = first_line(error).partition(". ")[0]
        raise InputError(f"Cannot read {path.name} as a checkpoint ({cause}). {fix}") from None
    if isinstance(state, dict):
        state = next((state[key] for key in _NESTS if isinstance(state.get(key), dict)), state)
    tensors = isinstance(state, dict) and all(
        isinstance(k, str) and torch.is_tensor(v) for k, v in state.items()
    )
    if not tensors or not state:
        raise InputError(f"{path.name} is not a state dict. {fix}")
    state.pop("n_averaged", None)  # the counter of torch's AveragedModel
    while prefix := next((p for p in _WRAPPERS if state and all(name.startswith(p) for name in state)), None):
        state = {name.removeprefix(prefix): tensor for name, tensor in state.items()}
    return dict(state)
