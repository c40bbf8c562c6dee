"""A network with random weights, to learn what it costs before it is trained."""

import time
import timeit
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from edgeproof.models.networks import NetworkSpec
from edgeproof.training import hardware
from edgeproof.training.norms import measure_norms, norm_layers


@torch.no_grad()
def untrained_network(
    spec: NetworkSpec, shape: tuple[int, int, int]
) -> tuple[nn.Module, NDArray[np.float32]]:
    """The network, and the random images that its norms were measured on.

    On those, its activations are of a trained network's size, so that it can be checked and quantized. On
    photographs, an untrained EfficientNet's grow a thousandfold, and their rounding errors with them.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = spec.build()
        for layer in norm_layers(network):
            # Some start at zero, and a builder may drop a branch that gives only zeros.
            layer.reset_parameters()
        noise = torch.randn(16, *shape)
        measure_norms(network, [noise])
    return network, noise.numpy()


@torch.no_grad()
def cost_of(network: nn.Module, images: NDArray[np.float32]) -> tuple[int, float]:
    """The multiply-accumulates and the seconds that one image takes."""
    batch = torch.from_numpy(images)
    with FlopCounterMode(display=False) as counter:
        network(batch)
    start = time.thread_time()
    network(batch)
    return counter.get_total_flops() // (2 * len(batch)), (time.thread_time() - start) / len(batch)


def probe(
    spec: NetworkSpec, shape: tuple[int, int, int], mixed_precision: bool | Literal["auto"]
) -> dict[str, float]:
    """The seconds for one image on one core, to infer and to train, and the size of the weights."""
    torch.set_num_threads(1)
    device, batch = (
        hardware.training_device(),
        torch.randn(8, *shape).contiguous(memory_format=torch.channels_last),
    )
    network = spec.build().to(memory_format=torch.channels_last)
    with torch.no_grad():
        infer = min(timeit.repeat(lambda: network.eval()(batch), number=1, repeat=2)) / len(batch)
    network, batch, dtype = (
        network.train().to(device),
        batch.to(device),
        hardware.arithmetic(device, mixed_precision),
    )

    def step() -> None:
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            loss = network(batch).sum()
        loss.backward()
        loss.item()  # waits for a GPU, and so for the backward pass that was queued before it

    train = min(timeit.repeat(step, number=1, repeat=2)) / len(batch)
    return {
        "infer": infer,
        "train": train,
        "weights_bytes": sum(4 * one.numel() for one in network.parameters()),
    }
