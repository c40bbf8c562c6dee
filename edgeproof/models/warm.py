"""A warm start: training goes on from the checkpoint of the file in production."""

from pathlib import Path

import torch
from torch import nn

from edgeproof.errors import InputError
from edgeproof.models.networks import NetworkSpec, head_layers, load_into, load_network
from edgeproof.models.start import Start
from edgeproof.system.hashing import hash_file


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
