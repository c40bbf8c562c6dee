"""Naming a process so that another can tell, later, whether it has died."""

import contextlib
import functools
import os
import socket
from pathlib import Path

import psutil


def this_process() -> str:
    return _name_of(os.getpid())


@functools.cache
def _name_of(pid: int) -> str:
    """Remembered, because the clock can move a birth by a second between two readings."""
    return f"{this_boot()}_{pid}_{_birth(psutil.Process(pid))}"


def is_dead(process: str) -> bool:
    """True only where that is certain: a process on another machine is judged by its lease instead."""
    machine, pid, birth = process.rsplit("_", 2)
    if machine != this_boot():
        return False
    try:
        found = psutil.Process(int(pid))
        return found.status() == psutil.STATUS_ZOMBIE or abs(_birth(found) - int(birth)) > 1
    except psutil.NoSuchProcess:
        return True


def is_alive_here(process: str) -> bool:
    """False too for a process of an earlier boot."""
    return process.rsplit("_", 2)[0] == this_boot() and not is_dead(process)


def _birth(process: psutil.Process) -> int:
    """Seconds after boot, which a clock correction leaves alone. It tells a reused id from its first use."""
    return round(process.create_time() - psutil.boot_time())


@functools.cache
def this_boot() -> str:
    """Boards flashed from one image share a host name, and containers do not share process ids."""
    name = socket.gethostname()
    with contextlib.suppress(OSError):
        name += "-" + Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        name += f"-{Path('/proc/self/ns/pid').stat().st_ino}"
    return name
