"""Where training runs, and in which arithmetic."""

import shutil
from pathlib import Path
from typing import Literal

import torch

from edgeproof.system.resources import cores

MAX_LOADER_WORKERS = 16
SHARED_MEMORY = Path("/dev/shm")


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
    return min((cores(logical=True) - 1) // max(torch.cuda.device_count(), 1), MAX_LOADER_WORKERS)


def workers_in_shared_memory(batch_bytes: int) -> int:
    """How many can hand their batches over. Docker gives 64 MB, and a worker that finds it full dies."""
    if not SHARED_MEMORY.is_dir():
        return MAX_LOADER_WORKERS
    # Each worker has two batches waiting, and one in hand. Half is left to validation and other trainings.
    return shutil.disk_usage(SHARED_MEMORY).free // (2 * 3 * batch_bytes)


def decoding_threads(device: torch.device) -> int:
    return max(torch.get_num_threads(), loader_workers(device))
