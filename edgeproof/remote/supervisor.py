"""The first program on the board. It keeps the link and the files, and ends the worker when the link ends.

The workstation sends this file's text at each login, so it may use only the standard library. It is a process
apart from the worker because native code can crash, or hold Python's lock for minutes.

A message is one line of JSON. If it has a "size", that many bytes follow it. An empty line is a heartbeat.
"""

import contextlib
import fcntl
import hashlib
import io
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

FOLDER = ".edgeproof-board"  # in the user's home
GREETING = b"edgeproof is listening\n"
OLD_PYTHON, CANNOT_WRITE, LINK_LOST = 73, 74, 75  # exit statuses
BLOCK = 1 << 20
START_WORKER = (
    "import sys; sys.path[:] = [sys.argv[1], *filter(None, sys.path)]; "
    "from edgeproof.remote.worker import main; main()"
)
DISK_SHARE = 0.25  # of the space that would be free without our files


def send(pipe: IO[bytes], message: dict[str, Any], body: Iterable[bytes] = ()) -> None:
    pipe.write(json.dumps(message).encode() + b"\n")
    pipe.writelines(body)
    pipe.flush()


def blocks(pipe: IO[bytes], size: int) -> Iterator[bytes]:
    while size:
        if not (block := pipe.read(min(size, BLOCK))):
            raise EOFError
        size -= len(block)
        yield block


class BoardCache:
    """Graphs, engines and packs, named by their hashes. Those that were used longest ago make room."""

    def __init__(self, folder: Path, scratch: Path, limit: int) -> None:
        self.folder, self._scratch, self._limit = folder / "files", scratch, limit
        self.folder.mkdir(exist_ok=True)

    def get(self, sha256: str) -> Path | None:
        """None too for a file that a power cut or a worn SD card has damaged."""
        path, digest = self.folder / sha256, hashlib.sha256()
        try:
            os.utime(path)
            with path.open("rb") as file:
                while block := file.read(BLOCK):
                    digest.update(block)
        except FileNotFoundError:
            return None
        return path if digest.hexdigest() == sha256 else None

    def put(self, content: Iterable[bytes], size: int) -> str:
        self._make_room(size)
        partial, digest = self._scratch / f"partial-{os.getpid()}", hashlib.sha256()
        with partial.open("wb") as file:
            for block in content:
                digest.update(block)
                file.write(block)
        partial.replace(self.folder / digest.hexdigest())
        return digest.hexdigest()

    def _make_room(self, size: int) -> None:
        kept = {}
        for entry in os.scandir(self.folder):
            with contextlib.suppress(FileNotFoundError):  # Another login is making room too.
                kept[Path(entry)] = entry.stat()
        held = sum(status.st_size for status in kept.values())
        limit = min(self._limit, DISK_SHARE * (held + shutil.disk_usage(self.folder).free))
        for path in sorted(kept, key=lambda path: kept[path].st_mtime_ns):
            if held + size <= limit:
                break
            path.unlink(missing_ok=True)
            held -= kept[path].st_size


class _Input(io.RawIOBase):
    """What the workstation sends. It ends when the link closes or falls silent, or when the worker ends.

    After a pulled cable, sshd may take hours to close the link. Only the missing heartbeats tell.
    """

    def __init__(self) -> None:
        self.silence_s = 60.0
        self.worker_ended, self.held_by_worker = os.pipe()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        ready = select.select([0, self.worker_ended], [], [], self.silence_s)[0]
        return os.readv(0, [buffer]) if ready == [0] else 0


@contextlib.contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """A folder that is locked while it is in use. Those that a power cut left behind are removed."""
    root = folder / "scratch"
    root.mkdir(parents=True, exist_ok=True)
    for other in root.iterdir():
        with contextlib.suppress(OSError), locked(other, fcntl.LOCK_EX | fcntl.LOCK_NB):
            # A new one may not be locked yet. A board without a battery starts with its clock in the past.
            if abs(time.time() - other.stat().st_mtime) > 60:
                shutil.rmtree(other)
    with (
        tempfile.TemporaryDirectory(dir=root, ignore_cleanup_errors=True) as name,
        locked(Path(name), fcntl.LOCK_EX),
    ):
        yield Path(name)


@contextlib.contextmanager
def locked(folder: Path, mode: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)


def _supervise(folder: Path, scratch: Path) -> int:
    source = _Input()
    pipe = io.BufferedReader(source)
    opening = json.loads(pipe.readline() or "null")
    if not opening:
        return LINK_LOST
    source.silence_s = opening["silence_s"]
    files = BoardCache(folder, scratch, opening["limit"])

    def messages() -> Iterator[dict[str, Any]]:
        while (line := pipe.readline()).endswith(b"\n"):
            if line.strip():
                message = json.loads(line)
                if "size" in message:
                    message["file"] = files.put(blocks(pipe, message["size"]), message["size"])
                yield message
        raise EOFError

    received = messages()
    if not files.get(opening["code"]):
        send(sys.stdout.buffer, {"need": opening["code"]})
        next(received)
    code = shutil.copy(files.folder / opening["code"], scratch / "code.zip")  # The original may be evicted.
    worker = subprocess.Popen(
        [sys.executable, "-c", START_WORKER, code, folder, scratch, json.dumps(opening)],
        stdin=subprocess.PIPE,
        cwd=scratch,
        pass_fds=[source.held_by_worker],
        start_new_session=True,  # so that its own children, such as pip, can be ended with it
    )
    assert worker.stdin
    os.close(source.held_by_worker)
    try:
        with contextlib.suppress(EOFError, BrokenPipeError):
            for message in received:
                send(worker.stdin, message)
        if not select.select([source.worker_ended], [], [], 0)[0]:
            return LINK_LOST
        status = worker.wait()
        return status if status >= 0 else 128 - status
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)
        worker.wait()


def main() -> int:
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(LINK_LOST))
    folder = Path.home() / FOLDER
    try:
        # The user's shell may have printed something, with no newline after it.
        os.write(1, b"\n" + GREETING)
        folder.mkdir(mode=0o700, exist_ok=True)
        with _scratch(folder) as scratch:
            return _supervise(folder, scratch)
    except (EOFError, BrokenPipeError):
        return LINK_LOST
    except OSError as error:
        print(error.strerror, file=sys.stderr)
        return CANNOT_WRITE


if __name__ == "__main__":
    sys.exit(main())
