"""A network with random weights, to learn what it costs before it is trained."""

import time

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from edgeproof.models.networks import NetworkSpec
from edgeproof.training.norms import measure_norms, norm_layers


@torch.no_grad()
def untrained_network(spec: NetworkSpec, images: NDArray[np.float32]) -> nn.Module:
    """Its activations are of a trained network's size, so that it can be quantized and run in FP16."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = spec.build()
        for layer in norm_layers(network):
            # Some start at zero, and a builder may drop a branch that gives only zeros.
            layer.reset_parameters()
        measure_norms(network, [torch.randn(16, *images.shape[1:])])
    return network


@torch.no_grad()
def cost_of(network: nn.Module, images: NDArray[np.float32]) -> tuple[int, float]:
    """The multiply-accumulates and the seconds that one image takes."""
    batch = torch.from_numpy(images)
    with FlopCounterMode(display=False) as counter:
        network(batch)
    start = time.thread_time()
    network(batch)
    return counter.get_total_flops() // (2 * len(batch)), (time.thread_time() - start) / len(batch)
