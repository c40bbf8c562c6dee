"""The artifact store: files named by their SHA-256, streamed in chunks, with a file cache on each machine."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import Row, insert, select, update

from edgeproof.db.connect import Database, now
from edgeproof.db.holders import holder, object_url
from edgeproof.db.tables.core import blob
from edgeproof.errors import StageError, TransientError
from edgeproof.system import settings
from edgeproof.system.file_cache import FileCache
from edgeproof.system.hashing import hash_file
from edgeproof.system.scratch import process_scratch


class LostArtifactError(StageError):
    def __init__(self, sha256: str, state: str) -> None:
        cause = "was freed by `edgeproof gc`" if state == "freed" else "is damaged"
        super().__init__(f"Artifact {sha256[:12]} {cause}. Run the study again: that recomputes it.")


class Store:
    def __init__(self, db: Database, scratch: Path | None = None) -> None:
        """Where the bytes are in a SQLite file on this machine, a lasting cache would only double them.

        Fetched files then go to `scratch`, or else to a folder that lasts as long as this process.
        """
        self.db = db
        self._is_local = db.is_sqlite and settings.artifacts_url() is None
        folder = (scratch or process_scratch()) if self._is_local else settings.home()
        self.cache = FileCache(folder / "cache", settings.cache_bytes())

    def put(self, path: Path) -> str:
        """Store a file's bytes. They are unreferenced until a result or a checkpoint names them."""
        sha256, size = hash_file(path), path.stat().st_size
        found = self._announce(sha256, size)
        if found.state != "stored":
            place = holder(self.db, sha256, found.url)
            place.write(path)
            with self.db.write() as connection:
                if place.size(connection) != size:  # `gc` took this uploader for dead
                    raise TransientError(f"Artifact {sha256[:12]} was removed while it was being stored.")
                connection.execute(update(blob).where(blob.c.sha256 == sha256).values(state="stored"))
        if not self._is_local:
            self.cache.add(sha256, path)
        return sha256

    def fetch(self, sha256: str) -> Path:
        """The artifact as a local file whose hash has been checked. It is downloaded only once."""
        return self.cache.get(sha256) or self.cache.fill(sha256, self.stream(sha256))

    def stream(self, sha256: str) -> Iterator[bytes]:
        """The stored bytes. Wrong or missing ones mark the artifact as damaged; right ones clear the mark.

        An object store that was merely unmounted, or misnamed, looks just like one that lost its objects.
        """
        with self.db.read() as connection:
            found = connection.execute(select(blob).where(blob.c.sha256 == sha256)).one()
        if found.state not in ("stored", "damaged"):
            raise LostArtifactError(sha256, found.state)
        digest = hashlib.sha256()
        for block in holder(self.db, sha256, found.url).read():
            digest.update(block)
            yield block
        state = "stored" if digest.hexdigest() == sha256 else "damaged"
        if state != found.state:
            unchanged = (blob.c.sha256 == sha256) & (blob.c.state == found.state)
            with self.db.write() as connection:
                connection.execute(update(blob).where(unchanged).values(state=state))
        if state == "damaged":
            raise LostArtifactError(sha256, state)

    def _announce(self, sha256: str, size: int) -> Row[Any]:
        """Touch the blob's row, which keeps `gc` away from it while this attempt runs."""
        this = blob.c.sha256 == sha256
        fresh = {"state": "uploading", "url": object_url(sha256)}
        with self.db.write() as connection:
            found = connection.execute(select(blob).where(this)).one_or_none()
            touched = {"touched_at": now(connection)}
            if found is None:
                connection.execute(insert(blob).values(sha256=sha256, n_bytes=size, **fresh, **touched))
            elif found.state == "stored" or (
                found.state == "uploading" and _folder(found.url) == _folder(fresh["url"])
            ):
                connection.execute(update(blob).where(this).values(touched))
            else:
                holder(self.db, sha256, found.url).delete(connection)
                connection.execute(update(blob).where(this).values(fresh | touched))
            return connection.execute(select(blob).where(this)).one()


def _folder(url: str | None) -> str | None:
    return url and url.rpartition("/")[0]
