"""A network with random weights, to learn what it costs before it is trained."""

import timeit
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from edgeproof.models.networks import NetworkSpec
from edgeproof.study.config import Config
from edgeproof.study.model import Weights
from edgeproof.training import hardware
from edgeproof.training.gradients import speed_up_gradients
from edgeproof.training.norms import measure_norms, norm_layers
from edgeproof.training.optimize import freeze_first_layers


@torch.no_grad()
def untrained_network(
    spec: NetworkSpec, photographs: NDArray[np.float32]
) -> tuple[nn.Module, NDArray[np.float32]]:
    """The network, and the random images that its norms were measured on, beside the photographs.

    On both, its activations are then of a trained network's size, so that it can be checked, quantized and
    timed. Otherwise an untrained EfficientNet's grow a thousandfold on photographs, and overflow in FP16.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = spec.build()
        for layer in norm_layers(network):
            # Some start at zero, and a builder may drop a branch that gives only zeros.
            layer.reset_parameters()
        noise = torch.randn(4, *photographs.shape[1:])
        if norm_layers(network):
            measure_norms(network, [torch.cat([noise, torch.from_numpy(photographs)])])
    return network.eval(), noise.numpy()


def profile(weights: Weights, config: Config) -> dict[str, float]:
    """The fields of a `NetworkProfile`."""
    view, device, threads = config.training_view(weights), hardware.training_device(), torch.get_num_threads()
    with torch.random.fork_rng(devices=[]):
        network = NetworkSpec.of(weights, view.image_size, ["one", "other"]).build()
        images = torch.randn(32 if device.type == "cuda" else 12, *view.input_shape)
    network = network.eval().to(memory_format=torch.channels_last)
    images = images.contiguous(memory_format=torch.channels_last)
    with FlopCounterMode(display=False) as counter:
        network(images[:1])
    with torch.no_grad(), threadpool_limits(1):
        infer = _best_seconds(lambda: network(images[:4]), 0.5) / 4

    freeze_first_layers(network, 1 if config.freeze_backbone else config.frozen_layers)
    if device.type == "cpu":
        speed_up_gradients(network)
    network, images = network.train().to(device), images.to(device)
    dtype = hardware.arithmetic(device, config.mixed_precision)

    def step() -> None:
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            loss = network(images).sum()
        loss.backward()
        loss.item()  # waits for a GPU, and so for the backward pass that was queued before it

    with torch.random.fork_rng(devices=[]):
        train = _best_seconds(step, 1.2) / len(images)
    return {
        "macs": counter.get_total_flops() // 2,
        "infer": infer,
        "train": train,
        "threads": threads,
        "is_on_gpu": device.type == "cuda",
        "weights_bytes": sum(4 * parameter.numel() for parameter in network.parameters()),
    }


def _best_seconds(work: Callable[[], object], patience: float) -> float:
    """The first calls prepare kernels and touch new memory, and may share the cores with a stage's start."""
    seconds = timeit.repeat(work, number=1, repeat=2)
    while sum(seconds[1:]) < patience and len(seconds) < 10:
        seconds.append(timeit.timeit(work, number=1))
    return min(seconds)
