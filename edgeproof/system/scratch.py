"""Temporary folders under the home, since /tmp may be small or held in memory."""

import atexit
import functools
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from edgeproof.system import settings
from edgeproof.system.processes import is_alive_here, is_dead, this_process

_STALE_SECONDS = 3 * 86400  # for a folder of an earlier boot, or of a container that shares the home


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder, removed afterwards. Those that killed processes left behind go too."""
    root = settings.home() / "scratch"
    root.mkdir(exist_ok=True)
    for other in root.glob("*_*_*@*"):
        owner = other.name.rpartition("@")[0]
        with suppress(FileNotFoundError):  # another process is tidying too
            is_stale = not is_alive_here(owner) and other.stat().st_mtime < time.time() - _STALE_SECONDS
            if is_dead(owner) or is_stale:
                shutil.rmtree(other, ignore_errors=True)
    with tempfile.TemporaryDirectory(
        prefix=f"{this_process()}@", dir=root, ignore_cleanup_errors=True
    ) as folder:
        yield Path(folder)


def process_scratch() -> Path:
    """A folder that is removed when this process ends."""
    return _kept_open(settings.home())


@functools.cache
def _kept_open(home: Path) -> Path:
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(scratch_folder())
