"""A folder of files that can be made again: bounded in size, and checked against their hashes before use."""

import contextlib
import json
import os
import time
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock

from edgeproof.system import settings
from edgeproof.system.hashing import hash_file, hash_json
from edgeproof.version import __version__


class FileCache:
    """Each file is named by its SHA-256, so damage shows. The machine's processes share the folder."""

    def __init__(self, folder: Path, max_bytes: int, in_use_seconds: float = 300) -> None:
        """A file stays for `in_use_seconds` after its last use, as a stage may not have opened it yet."""
        self.folder, self.max_bytes, self._in_use_seconds = folder, max_bytes, in_use_seconds
        self._checked: set[str] = set()
        folder.mkdir(exist_ok=True)

    def get(self, sha256: str) -> Path | None:
        path = self.folder / sha256
        try:
            os.utime(path, ns=(time.time_ns(),) * 2)  # finer than the file system's own clock
            if sha256 not in self._checked and hash_file(path) != sha256:
                return None
        except FileNotFoundError:
            return None
        self._checked.add(sha256)
        return path

    def add(self, sha256: str, source: Path) -> None:
        if not self.get(sha256):
            with source.open("rb") as file:
                self.fill(sha256, iter(lambda: file.read(1 << 20), b""))

    def fill(self, sha256: str, blocks: Iterable[bytes]) -> Path:
        """The file appears whole or not at all. `blocks` must raise where the bytes are wrong."""

        def write(path: Path) -> None:
            with path.open("wb") as file:
                file.writelines(blocks)

        return self._keep(write, sha256)

    def made_once(self, identity: object, write: Callable[[Path], object]) -> Path:
        """The file for `identity` (JSON data), written on first use and whenever it is lost or damaged.

        A process that asks while another is writing it waits.
        """
        link = self.folder / f"{hash_json(identity)}.link"
        with FileLock(link.with_suffix(".lock")):
            if not (path := link.is_symlink() and self.get(link.readlink().name)):
                path = self._keep(write, None)
                link.unlink(missing_ok=True)
                link.symlink_to(path.name)
        return path

    def discard(self, sha256: str) -> None:
        (self.folder / sha256).unlink(missing_ok=True)

    def _keep(self, write: Callable[[Path], object], sha256: str | None) -> Path:
        partial = self.folder / f"partial-{uuid.uuid4().hex}"
        try:
            write(partial)
            path = partial.replace(self.folder / (sha256 or hash_file(partial)))
        finally:
            partial.unlink(missing_ok=True)
        self._checked.add(path.name)
        self._trim(path)
        return path

    def _trim(self, newest: Path) -> None:
        """Remove the least recently used files beyond the limit."""
        files = []
        for path in self.folder.iterdir():
            with contextlib.suppress(FileNotFoundError):  # another process is trimming too
                if path.suffix not in (".link", ".lock"):
                    status = path.stat()
                    files.append((status.st_mtime, status.st_size, path))
        excess = sum(size for _, size, _ in files) - self.max_bytes
        for used, size, path in sorted(files):
            if excess <= 0 or path == newest or used > time.time() - self._in_use_seconds:
                break
            if not path.name.startswith("partial-") or used < time.time() - 3600:  # or it is being written
                path.unlink(missing_ok=True)
                excess -= size


def training_cache() -> FileCache:
    """Decoded images and frozen features, which trainings share. Losing them costs time, and nothing else."""
    return FileCache(settings.home() / "training-cache", settings.cache_bytes(), in_use_seconds=0)


def remembered(question: object, answer: Callable[[], Any]) -> Any:
    """A small JSON answer that is slow to find, kept in the home. `question` holds all that it depends on."""
    memo = FileCache(settings.home() / "memos", max_bytes=1 << 20)
    return json.loads(
        memo.made_once(
            [__version__, question], lambda path: path.write_text(json.dumps(answer()))
        ).read_bytes()
    )
