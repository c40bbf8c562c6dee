"""Takes training steps as a study does: in bfloat16, with a backward pass and fused AdamW.

A PyTorch that was built for another GPU imports, reports CUDA, and may even run a convolution. PyTorch's own
CUDA 13 wheels are reported to leave out Orin's architecture, so only running these kernels tells.
"""

import sys

import torch
from torch import nn


def learns(device: str) -> bool:
    torch.manual_seed(0)
    layers = (
        nn.Conv2d(3, 8, 3),
        nn.BatchNorm2d(8),
        nn.SiLU(),
        nn.Flatten(),
        nn.LayerNorm(288),
        nn.Linear(288, 4),
    )
    network = nn.Sequential(*layers).to(device)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    images, labels = torch.randn(4, 3, 8, 8, device=device), torch.arange(4, device=device)
    losses = []
    for _ in range(5):
        with torch.autocast(device, torch.bfloat16):
            loss = nn.functional.cross_entropy(network(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses[-1] < losses[0]


if __name__ == "__main__":
    sys.exit(0 if learns(sys.argv[1]) else "The loss did not fall.")
