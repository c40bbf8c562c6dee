"""Keeping our other stages, of any home or study, off the machine while one is being timed.

A board that is reached over ssh runs this file too, so it uses only the standard library.
"""

import fcntl
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

# A waiting timing keeps new stages from starting for this long, so that short ones cannot starve it. After
# that it is evidently behind long work, and lets other work go on.
PRIORITY_SECONDS = 30.0
_POLL_SECONDS = 0.1


@contextmanager
def machine_lock(exclusive: bool, waiting: Callable[[str], None]) -> Iterator[None]:
    """Ordinary stages share the machine, and a timing has it alone. The kernel frees a dead process's hold.

    While it waits, `waiting` is called often with what it waits for, and may raise to give up.
    """
    with ExitStack() as held:
        queue, machine = (held.enter_context(_opened(name)) for name in ("door", "room"))
        while not _try(queue, fcntl.LOCK_EX):
            if _is_stopped(queue):  # a suspended process must not keep its place at the head of the queue
                break
            waiting(f"a timing that is next in line{_holders(queue)}")
            time.sleep(_POLL_SECONDS)
        priority_ends = time.monotonic() + PRIORITY_SECONDS
        while not _try(machine, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH):
            if not exclusive or time.monotonic() > priority_ends:
                fcntl.flock(queue, fcntl.LOCK_UN)
            waiting(f"{'other stages' if exclusive else 'a timing'} to end{_holders(machine)}")
            time.sleep(_POLL_SECONDS)
        fcntl.flock(queue, fcntl.LOCK_UN)
        yield


@contextmanager
def _opened(name: str) -> Iterator[int]:
    # A folder, because any user can open and lock one that another user created in /tmp.
    folder = Path(tempfile.gettempdir()) / f"edgeproof-{name}.lock"
    folder.mkdir(exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _try(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _holders(descriptor: int) -> str:
    """For example " (process 4242, suspended)". It is empty where the system does not say."""
    found = [f"process {pid}{', suspended' * stopped}" for pid, stopped in _holding(descriptor).items()]
    return f" ({'; '.join(found)})" if found else ""


def _is_stopped(descriptor: int) -> bool:
    return any(_holding(descriptor).values())


def _holding(descriptor: int) -> dict[int, bool]:
    """The processes that hold the lock, and whether each is suspended."""
    inode = f":{os.fstat(descriptor).st_ino}"
    try:
        # A line reads "1: FLOCK ADVISORY READ 4242 fe:00:1234 0 EOF".
        locks = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
        pids = sorted({int(lock[4]) for lock in locks if lock[1] == "FLOCK" and lock[5].endswith(inode)})
        return {pid: "State:\tT" in Path(f"/proc/{pid}/status").read_text(errors="replace") for pid in pids}
    except OSError:
        return {}
