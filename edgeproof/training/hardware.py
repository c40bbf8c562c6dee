"""Where training runs, and in which arithmetic."""

import os
from typing import Literal

import torch

MAX_LOADER_WORKERS = 16


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def device_name(device: torch.device) -> str | None:
    """None for this machine's CPU."""
    return torch.cuda.get_device_name(device) if device.type == "cuda" else None


def arithmetic(device: torch.device, mixed_precision: bool | Literal["auto"]) -> torch.dtype:
    """`auto` takes a 16-bit type only where the hardware has it: an emulated one is slower than float32."""
    if not mixed_precision:
        return torch.float32
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.bfloat16 if native or mixed_precision is True else torch.float32


def loader_workers(device: torch.device) -> int:
    """Processes that prepare batches. On a CPU they would only take cores from the network."""
    if device.type == "cpu":
        return 0
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min((cores - 1) // max(torch.cuda.device_count(), 1), MAX_LOADER_WORKERS)


def decoding_threads(device: torch.device) -> int:
    return max(torch.get_num_threads(), loader_workers(device))
