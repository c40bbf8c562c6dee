"""The two places that can hold an artifact's bytes: chunks in the database, or an object through fsspec."""

import contextlib
import secrets
import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sqlalchemy import Connection, delete, func, select
from sqlalchemy.dialects import postgresql, sqlite

from edgeproof.db.connect import Database
from edgeproof.db.tables.core import chunk
from edgeproof.errors import InputError, TransientError
from edgeproof.system import settings

CHUNK_BYTES = 4 << 20
_PART_BYTES = 16 << 20  # S3 takes 10,000 parts, so an artifact may reach 160 GB


class Chunks:
    def __init__(self, db: Database, sha256: str) -> None:
        self.db, self.sha256 = db, sha256
        self.mine = chunk.c.sha256 == sha256

    def write(self, path: Path) -> None:
        # Each chunk commits alone, outside the writers' lock. Two uploaders of one hash write the same bytes.
        add = (sqlite if self.db.is_sqlite else postgresql).insert(chunk).on_conflict_do_nothing()
        with path.open("rb") as file:
            for position, data in enumerate(iter(lambda: file.read(CHUNK_BYTES), b"")):
                with self.db.engine.begin() as connection:
                    connection.execute(add, {"sha256": self.sha256, "position": position, "data": data})

    def read(self) -> Iterator[bytes]:
        for position in count():
            with self.db.read() as connection:
                data = connection.scalar(select(chunk.c.data).where(self.mine, chunk.c.position == position))
            if data is None:
                return
            yield data

    def size(self, connection: Connection) -> int:
        return connection.scalar(select(func.sum(func.length(chunk.c.data))).where(self.mine)) or 0

    def delete(self, connection: Connection) -> None:
        connection.execute(delete(chunk).where(self.mine))


class StoredObject:
    """A missing object reads as empty, which its hash then exposes."""

    def __init__(self, url: str) -> None:
        self.url = url

    def write(self, path: Path) -> None:
        with self._system() as system, path.open("rb") as source:
            if not system.isdir(self.url.rpartition("/")[0]):
                system.makedirs(self.url.rpartition("/")[0], exist_ok=True)
            with system.open(self.url, "wb", block_size=_PART_BYTES) as target:
                shutil.copyfileobj(source, target, CHUNK_BYTES)

    def read(self) -> Iterator[bytes]:
        with self._system() as system:
            for start in range(0, self._size(system), _PART_BYTES):
                yield system.cat_file(self.url, start=start, end=start + _PART_BYTES)

    def size(self, connection: Connection) -> int:
        with self._system() as system:
            return self._size(system)

    def delete(self, connection: Connection) -> None:
        with self._system() as system, contextlib.suppress(FileNotFoundError):
            system.rm_file(self.url)

    def _size(self, system: Any) -> int:
        try:
            return int(system.size(self.url))
        except FileNotFoundError:
            return 0

    @contextlib.contextmanager
    def _system(self) -> Iterator[Any]:
        import fsspec

        folder = self.url.rpartition("/")[0]
        try:
            system = fsspec.filesystem(urlsplit(self.url).scheme, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InputError(
                f"Cannot use {folder}: {error}. For s3://, install edgeproof's s3 extra."
            ) from None
        try:
            yield system
        except Exception as error:  # each file system has exceptions of its own
            kind = InputError if isinstance(error, PermissionError) else TransientError
            raise kind(
                f"The artifact store {folder} failed: {error}\nCheck its address and the credentials."
            ) from None


def holder(db: Database, sha256: str, url: str | None) -> Chunks | StoredObject:
    return StoredObject(url) if url else Chunks(db, sha256)


def object_url(sha256: str) -> str | None:
    """Where new bytes go. It is stored with the artifact, so changing the setting strands nothing.

    It ends in random digits. So where two databases use one folder, `gc` frees only its own files.
    """
    folder = settings.artifacts_url()
    if folder is None:
        return None
    parts = urlsplit(folder)
    if not parts.scheme or parts.password or parts.query:
        raise InputError(
            "EDGEPROOF_ARTIFACTS must look like s3://bucket/folder. Put credentials in AWS_ACCESS_KEY_ID and"
            " AWS_SECRET_ACCESS_KEY, and a server other than Amazon's in AWS_ENDPOINT_URL."
        )
    return f"{folder.rstrip('/')}/{sha256}.{secrets.token_hex(4)}"
