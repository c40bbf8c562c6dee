"""Each file's hashes and thumbnails, kept between audits so that an unchanged file is decoded only once."""

import hashlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from PIL import Image

from edgeproof.data.copies.pictures import Pixels
from edgeproof.data.copies.thumbnail import thumbnail
from edgeproof.data.readers.listing import path_key, printable
from edgeproof.errors import StageError
from edgeproof.images import decode
from edgeproof.study.camera import Camera
from edgeproof.system import settings
from edgeproof.system.hashing import hash_json

Progress = Callable[[float, str], None]

CACHE_VERSION = 12
"""Raise it when decoding, the thumbnails or the search would give another answer."""
CACHE_DAYS = 60
"""The cache of a dataset that has not been audited for this long is deleted."""
MAX_THREADS = 8
FILES_AT_ONCE = 512
THREADS_FROM_BYTES = 8192
"""Smaller files spend their time in Python, where threads only get in one another's way."""
SETTLED_NS = 2 * 10**9
"""Some file systems keep times this coarsely, so a file this fresh could change and keep its stamp."""

PREVIEW_SIDE = 24

_SCHEMA = """
CREATE TABLE IF NOT EXISTS file (
    path TEXT PRIMARY KEY, stamp, sha256, problem, pixels, width, height, frame, format, deep, low, high,
    alpha, read_as
);
CREATE TABLE IF NOT EXISTS picture (pixels TEXT PRIMARY KEY, small, large, aspect, preview);
CREATE TABLE IF NOT EXISTS camera (only INTEGER PRIMARY KEY, settings TEXT);
CREATE TABLE IF NOT EXISTS answer (gallery TEXT, query TEXT, copies TEXT, PRIMARY KEY (gallery, query))
WITHOUT ROWID;
"""


class Fingerprint(NamedTuple):
    stamp: str = ""  # while it is the same, so is the file; empty if that cannot be trusted
    sha256: str = ""
    problem: str = ""  # why it cannot be decoded
    pixels: str = ""  # a hash of the picture, as the camera's settings make it
    width: int = 0  # of the picture
    height: int = 0
    frame: str = ""  # the size of the whole frame, as "1920 x 1080"
    format: str = ""
    deep: bool = False  # it has more than 8 bits, and nearly all its values lie from `low` to `high`
    low: int = 0
    high: int = 0
    alpha: str = ""  # what its alpha channel looks like: "cut-out", "band" or "clear"; empty if opaque
    read_as: str = ""  # those of the camera's settings that shaped `pixels`

    def settings(self, camera: Camera) -> str:
        levels, alpha = camera.levels if self.deep else "", camera.alpha if self.alpha else ""
        return f"{camera.region} {camera.pages} {levels} {alpha}"


_Picture = tuple[str, bytes, bytes | None, float, bytes]
"""A row of the table `picture`."""


class Fingerprints:
    """One dataset's cache. `CopyFinder` keeps its answers there too."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.db = connection
        self.db.executescript(_SCHEMA)

    def last_camera(self) -> Camera:
        """That of the last scan. It is the best guess for the next, and spares decoding any file twice."""
        row = self.db.execute("SELECT settings FROM camera").fetchone()
        return Camera.model_validate_json(row[0]) if row else Camera()

    def scan(
        self, root: Path, paths: Sequence[str], camera: Camera, progress: Progress
    ) -> dict[str, Fingerprint]:
        with self.db:
            self.db.execute("INSERT OR REPLACE INTO camera VALUES (0, ?)", (camera.model_dump_json(),))
        known = {path: Fingerprint(*row) for path, *row in self.db.execute("SELECT * FROM file")}
        found, pending = {}, []
        for path in dict.fromkeys(paths):
            stamp, size = _stamp(f"{root}/{decode.on_disk(path)}")
            before = known.pop(path, Fingerprint())
            if printable(path) != path:
                found[path] = Fingerprint(problem="its name is not UTF-8: rename it")
            # A problem's cause may have passed: too little memory, or an older Pillow.
            elif before.problem or before.read_as != before.settings(camera):
                pending.append((path, stamp, size, Fingerprint()))
            elif stamp and stamp == before.stamp:
                found[path] = before
            else:
                pending.append((path, stamp, size, before))

        def read(job: tuple[str, str, int, Fingerprint]) -> tuple[Fingerprint, _Picture | None]:
            path, stamp, _, before = job
            try:
                return _read(root / decode.on_disk(path), stamp, before, camera)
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
        if known or pending:  # `known` is left with the files that have gone
            with self.db:
                self.db.executemany("DELETE FROM file WHERE path = ?", [(path,) for path in known])
                self.db.execute("DELETE FROM picture WHERE pixels NOT IN (SELECT pixels FROM file)")
        return found

    def previews(self, pictures: Sequence[str]) -> Pixels:
        rows = (self.db.execute("SELECT preview FROM picture WHERE pixels = ?", (key,)) for key in pictures)
        data = b"".join(row.fetchone()[0] for row in rows)
        return np.frombuffer(data, np.uint8).reshape(-1, PREVIEW_SIDE, PREVIEW_SIDE, 3)

    def _store(self, files: dict[str, Fingerprint], pictures: list[_Picture]) -> None:
        with self.db:
            rows = [(path, *fingerprint) for path, fingerprint in files.items()]
            self.db.executemany(f"INSERT OR REPLACE INTO file VALUES (?{', ?' * len(Fingerprint())})", rows)
            self.db.executemany("INSERT OR IGNORE INTO picture VALUES (?, ?, ?, ?, ?)", pictures)


def preview(image: Image.Image) -> Pixels:
    """The whole picture in colour, squeezed into a small square."""
    return np.asarray(image.resize((PREVIEW_SIDE, PREVIEW_SIDE), Image.Resampling.BOX, reducing_gap=3))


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


def _read(path: Path, stamp: str, before: Fingerprint, camera: Camera) -> tuple[Fingerprint, _Picture | None]:
    try:
        data = decode.read_bytes(path)
    except decode.UnreadableImageError as error:
        return Fingerprint(problem=str(error)), None
    sha256 = hashlib.sha256(data).hexdigest()
    if sha256 == before.sha256:
        return before._replace(stamp=stamp), None
    try:
        frame = decode.decode_frame(data, camera)
    except decode.UnreadableImageError as error:
        return Fingerprint(stamp, sha256, problem=str(error)), None
    image = decode.as_picture(frame.region, camera)
    pixels = hashlib.sha256(b"%d " % image.width + image.tobytes()).hexdigest()[:32]
    size, values = "{} x {}".format(*frame.size), _values(frame.region)
    file = Fingerprint(stamp, sha256, "", pixels, image.width, image.height, size, frame.format, *values)
    picture = (pixels, *thumbnail(image), preview(image).tobytes())
    return file._replace(read_as=file.settings(camera)), picture


def _values(region: NDArray[Any]) -> tuple[bool, int, int, str]:
    """A fingerprint's `deep`, `low`, `high` and `alpha`."""
    deep, low, high, kind = region.dtype != np.uint8, 0, 0, ""
    if region.shape[2] in (2, 4):
        region, alpha = region[..., :-1], region[..., -1] >> (8 * deep)
        opaque, clear = (alpha == 255).mean(), (alpha == 0).mean()
        # A small spot that would hide a whole photograph is a defect's mask.
        hides_the_part = opaque < 0.2 < clear and region[alpha == 0].std(axis=0).max() > 4
        is_cut_out = opaque > 0 and opaque + clear > 0.5 and not hides_the_part
        kind = "" if opaque == 1 else "clear" if clear == 1 else "cut-out" if is_cut_out else "band"
    if deep:
        low, high = np.quantile(region, (0.001, 0.999), method="nearest")  # a sensor has dead and hot pixels
    return deep, int(low), int(high), kind


@contextmanager
def open_cache(dataset: Path, role: str = "") -> Iterator[Fingerprints]:
    """Its lock also guards the dataset's stored splits."""
    path = settings.home() / "audit" / f"{hash_json([path_key(dataset), CACHE_VERSION])[:16]}{role}.db"
    path.parent.mkdir(exist_ok=True)
    path.touch()
    for other in path.parent.glob("*.db"):
        with suppress(FileNotFoundError):  # Another audit may be tidying too.
            if time.time() - other.stat().st_mtime > CACHE_DAYS * 86_400:
                for file in path.parent.glob(f"{other.stem}.*"):
                    file.unlink()
    with (
        FileLock(path.with_suffix(".lock")),
        closing(sqlite3.connect(path, check_same_thread=False)) as connection,
    ):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            yield Fingerprints(connection)
        except sqlite3.DatabaseError as error:
            raise StageError(
                f"The audit's cache {path} cannot be used: {error}. It is safe to delete."
            ) from None
