"""Finding a network among a checkpoint's tensors, whatever they are called around it."""

import re
from collections import Counter
from dataclasses import dataclass

import torch

from edgeproof.errors import InputError
from edgeproof.models.checkpoint_file import Checkpoint
from edgeproof.models.labels import shown
from edgeproof.models.networks import NetworkSpec, State, head_layers

_SIDE_HEADS = ("AuxLogits.", "aux1.", "aux2.")
# Of several networks, the moving average is the one that training scripts evaluate, and then the plain one.
_PREFERRED = (
    r".*(?<![a-z])ema(?![a-z]).*",
    r"((state_dict|model_state_dict|model|module|net|network)\.)*",
)
_TRAINING_STATE = re.compile(r"optim|sched|scaler|callbacks|loops|rng|n_averaged|^opt\.")


@dataclass(frozen=True)
class Found:
    state: State  # under the architecture's own names
    n_outputs: int  # 0 without a last layer
    n_channels: int
    entry: str | None  # only where the file has several networks
    notes: list[str]


def find_network(checkpoint: Checkpoint, spec: NetworkSpec, architecture: str, entry: str | None) -> Found:
    """Every tensor must fit, so that none is silently left random. Only the last layer may be absent."""
    with torch.random.fork_rng(devices=[]):
        network = spec.build(2)
    wrapper = "model." if spec.library == "transformers" else ""  # ours, so a user's file need not have it
    expected = {name.removeprefix(wrapper): tensor for name, tensor in network.state_dict().items()}
    heads = [name.removeprefix(wrapper) for name in head_layers(network)]
    prefixes = _prefixes(checkpoint.tensors, expected)
    prefix = _choose(prefixes, entry, checkpoint)
    chosen = prefix.removesuffix(".") or "." if len(prefixes) > 1 else None
    notes = (
        [f"{checkpoint.file} holds {len(prefixes)} networks. `entry: {chosen}` is used."] if chosen else []
    )

    parts = {name.partition(".")[0] for name in expected}
    state, unknown, beside = {}, {}, {}
    for path, tensor in checkpoint.tensors.items():
        owner = max((other for other in prefixes if path.startswith(other)), key=len, default=None)
        name = path.removeprefix(prefix)
        if owner == prefix and name in expected:
            state[name] = tensor
        elif owner == prefix and name.partition(".")[0] in parts:
            unknown[name] = tensor
        elif owner in (None, prefix) and not (name.startswith(_SIDE_HEADS) or _TRAINING_STATE.search(path)):
            beside[path] = tensor

    head, last = heads[0], f"{heads[0]}.weight"
    if last not in state and len(heads) == 1 and (stored := _lone_layer(unknown | beside, expected[last])):
        for kind in ("weight", "bias"):
            found = unknown.pop(f"{stored}.{kind}", beside.pop(f"{stored}.{kind}", None))
            state |= {} if found is None else {f"{head}.{kind}": found}
        notes.append(
            f"{stored} of {checkpoint.file} is taken as the last layer, with only dropout around it."
        )
    if last in state and f"{head}.bias" in expected:
        state.setdefault(f"{head}.bias", torch.zeros(len(state[last])))
    n_outputs = len(state[last]) if last in state and state[last].ndim else 0
    # A layer that reads the last one's outputs would make them something other than the classes.
    unknown |= {name: t for name, t in beside.items() if t.ndim == 2 and _is_layer(name, t, n_outputs)}

    shapes = {name: list(t.shape) for name, t in expected.items() if "num_batches_tracked" not in name}
    for name in [name for name in shapes if name.rpartition(".")[0] in heads]:
        shapes[name][0] = n_outputs
        if not n_outputs:
            del shapes[name]
    first = next((name for name, shape in shapes.items() if len(shape) == 4 and shape[1] in (1, 3)), "")
    if first in state and state[first].ndim == 4 and state[first].shape[1] == 1:
        shapes[first][1] = 1
    _require_fit(state, shapes, list(unknown), list(beside), f"{checkpoint.file} does not fit {architecture}")

    if beside:
        notes.append(f"These tensors of {checkpoint.file} are left out: {shown(list(beside), 5)}.")
    if n_outputs == 1:  # one logit for two classes: the softmax of (0, z) is the sigmoid of z
        for name in [name for name in state if name.rpartition(".")[0] in heads]:
            state[name] = torch.cat([torch.zeros_like(state[name]), state[name]])
    state = {wrapper + name: tensor for name, tensor in state.items()}
    return Found(state, 2 if n_outputs == 1 else n_outputs, shapes[first][1] if first else 3, chosen, notes)


def _prefixes(tensors: State, expected: State) -> list[str]:
    """The prefix of each copy of the network in the file, such as `state_dict.model.` or `ema.`"""
    votes: Counter[str] = Counter()
    for path in tensors:
        for start in (0, *(dot.end() for dot in re.finditer(r"\.", path))):
            if path[start:] in expected:
                votes[path[:start]] += 1
    # A copy may lack a few tensors that another has, such as the last layer's or a norm's counters.
    most = max(votes.values(), default=0)
    return [prefix for prefix, count in votes.items() if count >= 0.75 * most] or [""]


def _choose(prefixes: list[str], entry: str | None, checkpoint: Checkpoint) -> str:
    entries = {prefix.removesuffix(".") or ".": prefix for prefix in prefixes}
    if entry:
        if entry not in entries:
            raise InputError(
                f'entry: {checkpoint.file} has no network "{entry}". It has: {", ".join(entries)}.'
            )
        return entries[entry]
    for pattern in (*_PREFERRED, ".*"):
        if len(matching := [prefix for prefix in prefixes if re.fullmatch(pattern, prefix, re.I)]) == 1:
            return matching[0]
    raise InputError(
        f"{checkpoint.file} holds several networks: {shown(list(entries))}. "
        f"Give the model the one to use, as in `entry: {next(iter(entries))}`."
    )


def _is_layer(name: str, tensor: torch.Tensor, n_inputs: int) -> bool:
    return name.endswith(".weight") and tensor.shape[1] == n_inputs


def _lone_layer(spare: State, head: torch.Tensor) -> str | None:
    """The name of the only layer among these tensors, if it reads what the last layer would."""
    layers = [name for name, t in spare.items() if name.endswith(".weight") and t.ndim > 1]
    norms = [name for name, t in spare.items() if t.shape == head.shape[1:2] and name.endswith(".weight")]
    if len(layers) != 1 or norms or spare[layers[0]].shape[1:] != head.shape[1:]:
        return None
    return layers[0].removesuffix(".weight")


def _require_fit(
    state: State, shapes: dict[str, list[int]], unknown: list[str], beside: list[str], headline: str
) -> None:
    faults = {
        "missing": [name for name in shapes if name not in state],
        "not in the architecture": unknown,
        "of another shape": [
            f"{name} is {list(state[name].shape)}, not {shape}"
            for name, shape in shapes.items()
            if name in state and list(state[name].shape) != shape
        ],
    }
    if any(faults.values()):
        faults["elsewhere in the file"] = beside
        lines = [f"  {len(names)} {fault}: {shown(names, 4)}" for fault, names in faults.items() if names]
        raise InputError(
            "\n".join([f"{headline}. Of its tensors:", *lines])
            + "\nIn `weights`, name the architecture that it was trained as. "
            "If you added or changed layers, export the model to ONNX and give that file."
        )
