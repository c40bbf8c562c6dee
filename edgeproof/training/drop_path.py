"""Stochastic depth (Huang et al., 2016). It keeps a large network from learning few images by heart."""

from timm.layers.drop import DropPath
from torch import nn
from torchvision.ops import StochasticDepth

from edgeproof.errors import InputError

# Where timm's blocks keep such a layer. Until there is one, they hold an identity or None.
TIMM_NAMES = ("drop_path", "drop_path1", "drop_path2")


def skip_blocks_at_random(network: nn.Module, chance: float) -> None:
    """Changes the network in place, for training mode only. The chance grows from block to block."""
    places = [
        (block, name)
        for block in network.modules()
        for name in (*TIMM_NAMES, "stochastic_depth")
        if isinstance(getattr(block, name, False), nn.Identity | DropPath | StochasticDepth | None)
    ]
    if not places:
        raise InputError("This network has no blocks that training can skip. Remove `drop_path`.")
    for number, (block, name) in enumerate(places, 1):
        setattr(block, name, DropPath(chance * number / len(places)))
