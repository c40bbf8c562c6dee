"""Keeping our other stages, of any home or study, off the machine while one is being timed."""

import fcntl
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


@contextmanager
def machine_lock(exclusive: bool, check: Callable[[], None]) -> Iterator[None]:
    """Ordinary stages share the machine; a timing has it alone. The kernel frees a dead process's hold."""
    with ExitStack() as held:
        # A waiting timing holds the door, so that a stream of ordinary stages cannot starve it.
        with _locked("door", fcntl.LOCK_EX, check):
            held.enter_context(_locked("room", fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH, check))
        yield


@contextmanager
def _locked(name: str, mode: int, check: Callable[[], None]) -> Iterator[None]:
    # A folder, because any user can open and lock one that another user created in /tmp.
    folder = Path(tempfile.gettempdir()) / f"edgeproof-{name}.lock"
    folder.mkdir(exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        while not _try(descriptor, mode):
            check()
            time.sleep(0.25)
        yield
    finally:
        os.close(descriptor)


def _try(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
