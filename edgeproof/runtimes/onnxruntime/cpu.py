"""This machine's processor."""

import os
import platform
import re
import sys
from pathlib import Path

import psutil

from edgeproof.runtimes.jetson.board import read_text

# The instruction sets by which ONNX Runtime picks its kernels, and so its rounding and its speed.
KERNEL_FEATURES = (
    *("avx", "avx2", "avx_vnni", "avx512f", "avx512_vnni", "amx_int8"),
    *("asimdhp", "asimddp", "i8mm", "sve"),
)


def name() -> str:
    return _cpuinfo("model name") or platform.processor() or platform.machine()


def features() -> str:
    present = _cpuinfo("flags|Features").split()
    return " ".join(feature for feature in KERNEL_FEATURES if feature in present)


def cores() -> int:
    """The physical cores that this process may use."""
    physical = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    return min(physical, len(os.sched_getaffinity(0))) if sys.platform == "linux" else physical


def granted_threads() -> int:
    """The threads for work that is not timed. The scheduler grants them, since other stages run beside it."""
    granted = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(granted)) if granted.isdecimal() else cores()


def _cpuinfo(key: str) -> str:
    found = re.search(rf"^(?:{key})\s*: (.*)", read_text(Path("/proc/cpuinfo")) or "", re.MULTILINE)
    return found[1].strip() if found else ""
