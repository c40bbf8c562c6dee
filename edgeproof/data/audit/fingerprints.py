"""Each file's hashes and thumbnails, kept between audits so that an unchanged file is decoded only once."""

import hashlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgeproof.data.copies.pictures import SIDE, Floats, Pixels
from edgeproof.data.copies.thumbnail import thumbnail
from edgeproof.data.readers.listing import printable
from edgeproof.errors import StageError
from edgeproof.images import decode

Progress = Callable[[float, str], None]

MAX_THREADS = 8
FILES_AT_ONCE = 512
THREADS_FROM_BYTES = 8192
"""Smaller files spend their time in Python, where threads only get in one another's way."""
SETTLED_NS = 2 * 10**9
"""Some file systems keep times this coarsely, so a file this fresh could change and keep its stamp."""

_SCHEMA = """
CREATE TABLE IF NOT EXISTS file (
    path TEXT PRIMARY KEY, stamp TEXT, sha256 TEXT, pixels TEXT, short_side INTEGER, problem TEXT
);
CREATE TABLE IF NOT EXISTS picture (pixels TEXT PRIMARY KEY, small BLOB, large BLOB, aspect REAL);
"""


class Fingerprint(NamedTuple):
    stamp: str = ""  # while it is the same, so is the file; empty if that cannot be trusted
    sha256: str = ""
    pixels: str = ""  # a hash of the decoded picture
    short_side: int = 0
    problem: str = ""  # why it cannot be decoded


_Picture = tuple[str, bytes, bytes | None, float]


class Fingerprints:
    """One dataset's cache."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection
        self._lock = threading.Lock()
        self._db.executescript(_SCHEMA)

    def scan(self, root: Path, paths: Sequence[str], progress: Progress) -> dict[str, Fingerprint]:
        known = {path: Fingerprint(*row) for path, *row in self._db.execute("SELECT * FROM file")}
        found, pending = {}, []
        for path in dict.fromkeys(paths):
            stamp, size = _stamp(f"{root}/{decode.on_disk(path)}")
            before = known.pop(path, Fingerprint())
            if printable(path) != path:
                found[path] = Fingerprint(problem="its name is not UTF-8: rename it")
            elif before.problem:  # The cause may have passed: too little memory, or an older Pillow.
                pending.append((path, stamp, size, Fingerprint()))
            elif stamp and stamp == before.stamp:
                found[path] = before
            else:
                pending.append((path, stamp, size, before))

        def read(job: tuple[str, str, int, Fingerprint]) -> tuple[Fingerprint, _Picture | None]:
            path, stamp, _, before = job
            try:
                return _read(root / decode.on_disk(path), stamp, before)
            except MemoryError:
                raise StageError(
                    f"Out of memory while reading {path} in {root}. Free some memory, or make the largest "
                    "images smaller, and run it again."
                ) from None

        with ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1)) as pool:
            for start in range(0, len(pending), FILES_AT_ONCE):
                progress(start / len(pending), f"reading image {start + 1:,} of {len(pending):,}")
                jobs = pending[start : start + FILES_AT_ONCE]
                heavy = sum(size for _, _, size, _ in jobs) > THREADS_FROM_BYTES * len(jobs)
                results = list(pool.map(read, jobs) if heavy else map(read, jobs))
                fresh = {job[0]: fingerprint for job, (fingerprint, _) in zip(jobs, results, strict=True)}
                self._store(fresh, [picture for _, picture in results if picture])
                found |= fresh
        if known or pending:
            self._forget(list(known))
        return found

    def small(self, pictures: Sequence[str]) -> tuple[Pixels, Floats]:
        """The 32 px thumbnails of these pixel hashes, and their aspects."""
        places = {pixels: place for place, pixels in enumerate(pictures)}
        stack = np.zeros((len(pictures), SIDE * SIDE), np.uint8)
        aspects = np.ones(len(pictures), np.float32)
        for pixels, data, aspect in self._db.execute("SELECT pixels, small, aspect FROM picture"):
            if pixels in places:
                stack[places[pixels]] = np.frombuffer(data, np.uint8)
                aspects[places[pixels]] = aspect
        return stack.reshape(-1, SIDE, SIDE), aspects

    def large(self, pixels: str) -> Pixels | None:
        with self._lock:
            (data,) = self._db.execute("SELECT large FROM picture WHERE pixels = ?", (pixels,)).fetchone()
        return None if data is None else np.frombuffer(data, np.uint8).reshape(2 * SIDE, 2 * SIDE)

    def _store(self, files: dict[str, Fingerprint], pictures: list[_Picture]) -> None:
        with self._db:
            rows = [(path, *fingerprint) for path, fingerprint in files.items()]
            self._db.executemany("INSERT OR REPLACE INTO file VALUES (?, ?, ?, ?, ?, ?)", rows)
            self._db.executemany("INSERT OR IGNORE INTO picture VALUES (?, ?, ?, ?)", pictures)

    def _forget(self, paths: list[str]) -> None:
        with self._db:
            self._db.executemany("DELETE FROM file WHERE path = ?", [(path,) for path in paths])
            self._db.execute("DELETE FROM picture WHERE pixels NOT IN (SELECT pixels FROM file)")


def _stamp(path: str) -> tuple[str, int]:
    try:
        stat = os.stat(path)  # noqa: PTH116 (a Path for each of a million files doubles a repeat's time)
    except (OSError, ValueError):
        return "", 0
    # Unlike the modification time, the change time cannot be set back by a copy that preserves times.
    settled = time.time_ns() - stat.st_ctime_ns > SETTLED_NS
    return (
        f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}" if settled else "",
        stat.st_size,
    )


def _read(path: Path, stamp: str, before: Fingerprint) -> tuple[Fingerprint, _Picture | None]:
    try:
        data = decode.read_bytes(path)
    except decode.UnreadableImageError as error:
        return Fingerprint(problem=str(error)), None
    sha256 = hashlib.sha256(data).hexdigest()
    if sha256 == before.sha256:
        return before._replace(stamp=stamp), None
    try:
        image = decode.decode(data)
    except decode.UnreadableImageError as error:
        return Fingerprint(stamp, sha256, problem=str(error)), None
    pixels = hashlib.sha256(b"%d " % image.width + image.tobytes()).hexdigest()[:32]
    return Fingerprint(stamp, sha256, pixels, min(image.size)), (pixels, *thumbnail(image))
