"""The network that a training starts from: published weights, the user's, production's or random ones."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from edgeproof.errors import InputError
from edgeproof.models.checkpoint_file import read_checkpoint
from edgeproof.models.checkpoint_fit import find_network
from edgeproof.models.downloads import HUB, download
from edgeproof.models.labels import outputs_for
from edgeproof.models.networks import NetworkSpec, State, head_layers, load_into, load_network
from edgeproof.study.model import Weights
from edgeproof.system.hashing import hash_file


@dataclass(frozen=True)
class Start:
    network: nn.Module
    sha256: str | None  # of the file that the weights came from
    new_head: bool


def starting_network(weights: Weights, spec: NetworkSpec, seed: int, *, will_train: bool) -> Start:
    """The last layer keeps the rows of the spec's classes if it has them all, and is new otherwise."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = spec.build()
        for layer in head_layers(network).values():
            if isinstance(layer, nn.Linear):
                # With few classes, timm's MobileNets and EfficientNets would start it far too large.
                layer.reset_parameters()
        if weights.origin == "random":
            return Start(network, None, new_head=True)
        try:
            rows = outputs_for(spec.classes, weights)
        except InputError:
            if not will_train:
                raise
            rows = None
        state, sha256 = (_own_state if weights.origin == "file" else _published_state)(weights, spec)
    head = tuple(f"{name}." for name in head_layers(network))
    wanted = [name for name in network.state_dict() if name in state]
    taken = {name: state[name] for name in wanted if not name.startswith(head)}
    if rows:
        taken |= {name: state[name][rows] for name in wanted if name.startswith(head)}
    load_into(network, taken)
    return Start(network, sha256, new_head=not rows)


def warm_start(checkpoint: Path, spec: NetworkSpec, seed: int, *, will_train: bool) -> Start:
    """Each class that production knows keeps its row of the last layer. Only the new classes' are drawn."""
    earlier, earlier_spec = load_network(checkpoint)
    place = {name: at for at, name in enumerate(earlier_spec.classes)}
    new = [name for name in spec.classes if name not in place]
    if new and not will_train:
        raise InputError(
            f"Production has no output for {', '.join(new[:10])}. Set `epochs` above 0 to add them."
        )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = spec.build()
        for layer in head_layers(network).values():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                layer.reset_parameters()
    ours = [at for at, name in enumerate(spec.classes) if name in place]
    theirs = [place[spec.classes[at]] for at in ours]
    head, state = tuple(f"{name}." for name in head_layers(network)), earlier.state_dict()
    for name, tensor in network.state_dict().items():
        if name.startswith(head):
            tensor[ours] = state[name][theirs]
            state[name] = tensor
    load_into(network, state)
    return Start(network, hash_file(checkpoint), new_head=bool(new))


def _own_state(weights: Weights, spec: NetworkSpec) -> tuple[State, str]:
    path = Path(str(weights.source))
    weights.require_unchanged(sha256 := hash_file(path))
    return find_network(read_checkpoint(path), spec, weights.name, weights.entry).state, sha256


def _published_state(weights: Weights, spec: NetworkSpec) -> tuple[State, str]:
    """The library loads the file, because it knows how to rename old keys and to fit position embeddings."""
    path = download(weights)
    sha256 = hash_file(path)
    if weights.sha256:
        weights.require_unchanged(sha256)
    if weights.library == "transformers":
        from edgeproof.models.transformer import stored_state

        return stored_state(path.parent, weights), sha256
    if weights.library == "timm":
        where: dict[str, Any] = {"file": str(path)}
        if weights.origin == "hub":
            where |= {"num_classes": weights.n_outputs, "label_offset": None}
        if weights.origin == "hub" or str(weights.source).startswith(HUB):
            where["custom_load"] = False
        try:
            network = spec.build(weights.n_outputs, pretrained=True, pretrained_cfg_overlay=where)
        except RuntimeError as error:
            causes = " ".join(str(error).split())[:400]
            raise InputError(
                f"{path.name} of {weights.name} does not fit its architecture: {causes}"
            ) from None
    else:
        from torchvision.models import get_model

        network = get_model(weights.architecture, weights=weights.tag)
    return network.state_dict(), sha256
