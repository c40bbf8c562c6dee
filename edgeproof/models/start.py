"""The network that a training starts from: published weights, the user's own, or random ones."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlparse

import torch
from torch import nn

from edgeproof.errors import InputError, StageError, first_line
from edgeproof.hashing import hash_file
from edgeproof.models.labels import outputs_for
from edgeproof.models.networks import NetworkSpec, State, head_layers, load_into
from edgeproof.models.own_checkpoint import read_checkpoint
from edgeproof.study.model import Weights

_HUB = "https://huggingface.co/"


@dataclass(frozen=True)
class Start:
    network: nn.Module
    sha256: str | None  # of the file that the weights came from
    new_head: bool


def starting_network(weights: Weights, spec: NetworkSpec, seed: int, *, will_train: bool) -> Start:
    """The last layer keeps the rows of the dataset's classes if it has them all, and is new otherwise."""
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
        state, sha256 = _own_state(weights) if weights.origin == "file" else _published_state(weights, spec)
    head = tuple(f"{name}." for name in head_layers(network))
    wanted = [name for name in network.state_dict() if name in state]
    taken = {name: state[name] for name in wanted if not name.startswith(head)}
    if rows:
        taken |= {name: state[name][rows] for name in wanted if name.startswith(head)}
    load_into(network, taken)
    return Start(network, sha256, new_head=not rows)


def _own_state(weights: Weights) -> tuple[State, str]:
    path = Path(str(weights.source))
    state = read_checkpoint(path)
    weights.require_unchanged(sha256 := hash_file(path))
    return state, sha256


def _published_state(weights: Weights, spec: NetworkSpec) -> tuple[State, str]:
    """The library loads the file, because it knows how to rename old keys and to fit position embeddings."""
    path = _download(weights)
    if weights.library == "timm":
        where = {"file": str(path)} | ({"custom_load": False} if str(weights.source).startswith(_HUB) else {})
        network = spec.build(weights.n_outputs, pretrained=True, pretrained_cfg_overlay=where)
    else:
        from torchvision.models import get_model

        network = get_model(weights.architecture, weights=weights.tag)
    return network.state_dict(), hash_file(path)


def _download(weights: Weights) -> Path:
    """Into the libraries' own caches. A file that is there already needs no network."""
    source = str(weights.source)
    try:
        if source.startswith(_HUB):
            return _from_hub(source.removeprefix(_HUB))
        path = Path(torch.hub.get_dir(), "checkpoints", Path(urlparse(source).path).name)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(source, str(path), progress=False)
        return path
    except Exception as error:  # urllib, the hub's client and its HTTP library share no base class
        raise StageError(
            f"Cannot download {weights.name} from {source}: {first_line(error)}\n"
            "Retry once this machine can reach it, or fetch the file elsewhere and name it as `checkpoint`."
        ) from None


def _from_hub(repository: str) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    repository, _, revision = repository.partition("@")

    def fetch(name: str, *, offline: bool) -> Path:
        return Path(hf_hub_download(repository, name, revision=revision or None, local_files_only=offline))

    for name in ("model.safetensors", "pytorch_model.bin"):
        with suppress(EntryNotFoundError):
            return fetch(name, offline=True)
    try:
        return fetch("model.safetensors", offline=False)
    except EntryNotFoundError as error:
        if isinstance(error, FileNotFoundError):  # the hub was not reached
            raise
        return fetch("pytorch_model.bin", offline=False)
