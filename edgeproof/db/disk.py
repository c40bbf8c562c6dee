"""The disk under the home: noticing that it is full, and making room without the database."""

import contextlib
import os
import shutil
import time
import uuid
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from edgeproof.system import settings
from edgeproof.system.processes import is_alive_here, this_process
from edgeproof.system.scratch import scratch_folders

# SQLite must write to its log before it can delete anything, so this much is set aside for `gc`.
RESERVE_BYTES = 2 << 20
NEARLY_FULL_BYTES = 16 << 20
_CACHES = ("cache", "training-cache")


def is_nearly_full(folder: Path) -> bool:
    return folder.is_dir() and shutil.disk_usage(folder).free < NEARLY_FULL_BYTES


def full_message(folder: Path | None = None) -> str:
    """What to tell a user whose write has failed for lack of space in `folder`, by default the home."""
    return (
        f"The disk that holds {folder or settings.home()} is full. Free some space, then try again."
        " `edgeproof gc --keep 1 --delete` frees the caches and the files of older runs."
    )


def keep_reserve(database: Path) -> None:
    reserve = _reserve(database)
    with contextlib.suppress(OSError):  # such as a folder that this user may only read
        if not reserve.exists() and not is_nearly_full(database.parent):
            reserve.write_bytes(os.urandom(RESERVE_BYTES))  # some file systems would compress zeros away


def use_reserve(database: Path) -> None:
    """The next command that finds room sets it aside again."""
    _reserve(database).unlink(missing_ok=True)


def idle_cache_files() -> dict[Path, int]:
    """The cached files that no running stage can be using, with their sizes. Each can be made again."""
    oldest_start = _oldest_stage_start() or time.time()
    found = {}
    for path in (path for name in _CACHES for path in (settings.home() / name).rglob("*")):
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            if path.is_file() and path.suffix not in (".link", ".lock") and status.st_mtime <= oldest_start:
                found[path] = status.st_size
    return found


def idle_dataset_caches() -> dict[Path, int]:
    """Unpacked or linked datasets, and the audit's thumbnails, with their sizes. None while a stage runs."""
    home, found = settings.home(), {}
    patterns = () if _oldest_stage_start() else ("unpacked/*/", "repeats/*/", "audit/*.db")
    for path in (path for pattern in patterns for path in home.glob(pattern)):
        with contextlib.suppress(FileNotFoundError):
            if path.suffix != ".lock":
                found[path] = sum(file.lstat().st_size for file in (path, *path.rglob("*")))
    return found


def remove_cached(path: Path) -> None:
    """One of the paths that the two functions above give. A dataset that is being audited is left alone."""
    if not path.is_dir() and path.suffix != ".db":
        path.unlink(missing_ok=True)
        return
    with contextlib.suppress(Timeout, FileNotFoundError), FileLock(path.with_suffix(".lock"), timeout=0):
        if path.is_dir():
            # Renamed first: half an unpacked dataset would pass for a whole one.
            shutil.rmtree(path.rename(path.with_name(f"removed-{uuid.uuid4().hex}")))
        for file in path.parent.glob(f"{path.name}*") if path.suffix else ():
            file.unlink()


def _oldest_stage_start() -> float | None:
    """A stage has a scratch folder while it runs, and sets the time of each cached file that it uses."""
    starts = []
    for owner in scratch_folders().values():
        with contextlib.suppress(psutil.NoSuchProcess):
            if owner != this_process() and is_alive_here(owner):
                starts.append(psutil.Process(int(owner.split("_")[-2])).create_time() - 1)
    return min(starts, default=None)


def _reserve(database: Path) -> Path:
    return database.with_name(f"{database.name}.reserve")
