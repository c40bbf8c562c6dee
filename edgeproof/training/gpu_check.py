"""Whether this PyTorch can train on the GPUs that it sees, and if not, which one to install.

PyTorch counts GPUs that it cannot use: those whose driver is older than its CUDA, and those that it has no
kernels for. Only a real step tells.
"""

import torch
from torch import nn

from edgeproof.errors import StageError, first_line
from edgeproof.training import hardware

# PyTorch's builds for CUDA 13 start at Turing. Those for CUDA 12.6 go from Maxwell to Hopper.
OLDEST_IN_CUDA_13 = (7, 5)


def usable_gpus(is_jetson: bool) -> list[str]:
    """The name of each GPU, after training steps on it. Raises StageError, with the fix, where one fails."""
    names = []
    for index in range(torch.cuda.device_count()):
        name, capability = f"GPU {index}", None
        try:
            name, capability = torch.cuda.get_device_name(index), torch.cuda.get_device_capability(index)
            take_steps(torch.device("cuda", index))
        except (RuntimeError, AssertionError) as error:  # CUDA's start raises both
            if "out of memory" not in str(error):  # It is full for now, which says nothing about PyTorch.
                raise StageError(
                    f"PyTorch {torch.__version__} cannot train on {name}: {first_line(error)}\n"
                    f"{_fix(capability, is_jetson)}\n"
                    'To go on without this GPU, set CUDA_VISIBLE_DEVICES to the others\' numbers, or to "" '
                    "for the CPU."
                ) from None
        names.append(name)
    return names


def take_steps(device: torch.device) -> None:
    """Convolution, norms, a matrix product and fused AdamW, forward and backward, as a study runs them."""
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.SiLU(), nn.Flatten(), nn.LayerNorm(288)
    network = nn.Sequential(*layers, nn.Linear(288, 4)).to(device)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    images, labels = torch.randn(4, 3, 8, 8, device=device), torch.arange(4, device=device)
    dtype, losses = hardware.arithmetic(device, "auto"), []
    for _ in range(5):
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            loss = nn.functional.cross_entropy(network(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    if not losses[-1] < losses[0]:
        raise RuntimeError(f"the loss of a tiny network went from {losses[0]:.3g} to {losses[-1]:.3g}")


def _fix(capability: tuple[int, int] | None, is_jetson: bool) -> str:
    """`capability` is None where CUDA did not start."""
    remove = "pip uninstall --yes torch torchvision"
    install = f"{remove} && pip install torch torchvision --index-url https://download.pytorch.org/whl"
    if is_jetson:
        return f"A Jetson needs the build for its JetPack: `{remove} && deployments/jetson/setup.sh --torch`."
    if capability is None:
        return (
            f"Install a driver for CUDA {torch.version.cuda}; `nvidia-smi` shows which CUDA yours is for. "
            f"With any driver for CUDA 12, you can run `{install}/cu126` instead."
        )
    build = "cu126" if capability < OLDEST_IN_CUDA_13 else "cu130"
    return "Install a build for compute capability {}.{}: `{}/{}`.".format(*capability, install, build)
