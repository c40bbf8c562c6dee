"""This machine's processor."""

import platform
import re
from pathlib import Path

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


def _cpuinfo(key: str) -> str:
    found = re.search(rf"^(?:{key})\s*: (.*)", read_text(Path("/proc/cpuinfo")) or "", re.MULTILINE)
    return found[1].strip() if found else ""
