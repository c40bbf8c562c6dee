"""Temporary folders under the home, since /tmp may be small or held in memory."""

import atexit
import functools
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from edgeproof.system import settings
from edgeproof.system.processes import is_alive_here, is_dead, this_process

_STALE_SECONDS = 3 * 86400  # for a folder of an earlier boot, or of a container that shares the home


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder, removed afterwards. Those that killed processes left behind go too."""
    (root := settings.home() / "scratch").mkdir(exist_ok=True)
    remove_dead_scratch()
    with TemporaryDirectory(prefix=f"{this_process()}@", dir=root, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def scratch_folders() -> dict[Path, str]:
    """Each with the process that made it."""
    return {path: path.name.rpartition("@")[0] for path in (settings.home() / "scratch").glob("*_*_*@*")}


def remove_dead_scratch() -> None:
    for folder, owner in scratch_folders().items():
        with suppress(FileNotFoundError):  # another process is tidying too
            is_stale = not is_alive_here(owner) and folder.stat().st_mtime < time.time() - _STALE_SECONDS
            if is_dead(owner) or is_stale:
                shutil.rmtree(folder, ignore_errors=True)


def process_scratch() -> Path:
    """A folder that is removed when this process ends."""
    return _kept_open(settings.home())


@functools.cache
def _kept_open(home: Path) -> Path:
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(scratch_folder())
