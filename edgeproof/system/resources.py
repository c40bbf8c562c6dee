"""The cores and memory that this process may use. A container sees the whole machine's, and gets fewer."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")


def cores(*, logical: bool = False) -> int:
    """Physical cores, or with `logical` their hardware threads."""
    counts = [psutil.cpu_count(logical=logical) or os.cpu_count() or 1]
    if sys.platform == "linux":
        counts.append(len(os.sched_getaffinity(0)))
    # `docker run --cpus`, in versions 2 and 1 of cgroups. Threads beyond the quota are paused by the kernel.
    quota = _limit("cpu.max") or _limit("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    if quota:
        counts.append(max(1, quota[0] // quota[1]))
    return min(counts)


def granted_threads() -> int:
    """The threads for work that is not timed. The scheduler grants them through OMP_NUM_THREADS."""
    granted = os.environ.get("OMP_NUM_THREADS", "")
    return int(granted) if granted.isdecimal() and int(granted) else cores()


def memory_bytes() -> int:
    limit = _limit("memory.max") or _limit("memory/memory.limit_in_bytes")
    return min([int(psutil.virtual_memory().total), *limit])


def _limit(*files: str) -> list[int]:
    """The numbers in a cgroup's files. There are none where it sets no limit, which reads "max" or -1."""
    with suppress(OSError):
        words = [word for name in files for word in (CGROUP / name).read_text().split()]
        if all(word.isdecimal() for word in words):
            return [int(word) for word in words]
    return []
