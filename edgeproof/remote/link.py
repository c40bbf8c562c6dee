"""One login to a board, through the user's own ssh program. `supervisor` describes the messages."""

import contextlib
import functools
import hashlib
import io
import json
import os
import re
import shlex
import subprocess
import tempfile
import threading
import time
import zipfile
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from edgeproof.errors import EdgeproofError, StageError, TransientError
from edgeproof.remote import failures, supervisor
from edgeproof.system import settings

# None of these touches the check of the host's key, or the choice of keys, agent and jump hosts.
SSH_OPTIONS = (
    "BatchMode=yes",  # Never ask for a password.
    "ConnectTimeout=10",
    "ServerAliveInterval=10",  # With the count, a dead link is noticed in a minute.
    "ServerAliveCountMax=5",
    "LogLevel=INFO",  # The causes of failures are read from ssh's messages.
    # What a Host entry sets up for interactive logins would break ours, or fail on a second one.
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "ForwardX11=no",
)
HEARTBEAT_S, SILENCE_S = 5.0, 60.0
LOGIN_S = 45.0
LATELY_S = 15 * 60  # A board that answered this recently and is now away may be restarting.
# It holds no single quote and no "!", so every shell reads it alike. No file in the home can shadow a module.
START = (
    "import sys; sys.path[:] = filter(None, sys.path); import json; sys.version_info < (3, 10) and "
    f"(sys.stderr.write(sys.version.split()[0]), sys.exit({supervisor.OLD_PYTHON})); "
    "exec(json.loads(input()))"
)
_LAST_BYTES = 20_000

Message = dict[str, Any]


class Link:
    """When ssh's input closes, for whatever reason, the board ends its work."""

    def __init__(self, host: str, fetch: Callable[[str], Path]) -> None:
        self._host, self._fetch = host, fetch
        self._said = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        options = [f"-o{option}" for option in SSH_OPTIONS]
        try:
            self._ssh = subprocess.Popen(
                ["ssh", "-T", *options, "--", host, f"exec python3 -c '{START}'"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._said,
            )
        except FileNotFoundError:
            self._said.close()
            raise StageError(
                "This machine has no ssh program. Run `sudo apt install openssh-client`."
            ) from None
        assert self._ssh.stdin and self._ssh.stdout
        self._out, self._in = self._ssh.stdin, self._ssh.stdout
        self._writing, self._closed = threading.Lock(), threading.Event()
        self._greeted = False
        self._last_answer = last_answer(host)

    def log_in(self, **opening: Any) -> None:
        timer = threading.Timer(LOGIN_S, self._ssh.kill)
        timer.start()
        try:
            with contextlib.suppress(BrokenPipeError):
                self._out.write(json.dumps(Path(supervisor.__file__).read_text("utf-8")).encode() + b"\n")
                self._out.flush()
            self._greeted = supervisor.GREETING in iter(self._in.readline, b"")
            status = None if self._greeted else self._ssh.wait()
        finally:
            timer.cancel()
        if status is not None:
            lately = self._last_answer.exists() and time.time() - self._last_answer.stat().st_mtime < LATELY_S
            raise failures.at_login(self._host, status, self.said(), answered_lately=lately)
        self.send({"code": _code()[0], "limit": settings.cache_bytes(), "silence_s": SILENCE_S, **opening})
        threading.Thread(target=self._beat, daemon=True).start()

    def send(self, message: Message, file: IO[bytes] | None = None) -> None:
        """A link that has ended is not noticed here, but by the `receive` that follows."""
        body: Iterator[bytes] = iter(())
        if file:
            message = message | {"size": file.seek(0, os.SEEK_END)}
            file.seek(0)
            body = supervisor.blocks(file, message["size"])
        with self._writing, contextlib.suppress(BrokenPipeError):
            supervisor.send(self._out, message, body)

    def receive(self) -> tuple[Message, bytes]:
        """The next message and its body. Files that the board asks for are sent on the way."""
        while True:
            try:
                if not (line := self._in.readline()).endswith(b"\n"):
                    raise EOFError
                message = json.loads(line)
                body = b"".join(supervisor.blocks(self._in, message.get("size", 0)))
            except EOFError:
                raise failures.at_work(self._host, self._ssh.wait(), self.said()) from None
            if "error" in message:
                raise self._error(message)
            if "need" not in message:
                return message, body
            self._supply(message["need"])

    def said(self) -> str:
        """The end of what ssh, and the libraries on the board, have printed."""
        start = max(0, os.fstat(self._said.fileno()).st_size - _LAST_BYTES)
        return os.pread(self._said.fileno(), _LAST_BYTES, start).decode(errors="replace")

    def close(self) -> None:
        self._closed.set()
        if self._greeted:
            self._last_answer.parent.mkdir(exist_ok=True)
            self._last_answer.touch()
        with self._writing, contextlib.suppress(BrokenPipeError):
            self._out.close()
        self._in.close()
        # Waiting lets the board free its lock before the next stage asks for it.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._ssh.wait(5)
        self._ssh.kill()
        self._ssh.wait()
        self._said.close()

    def _beat(self) -> None:
        while not self._closed.wait(HEARTBEAT_S):
            # ValueError: the link may have just been closed.
            with self._writing, contextlib.suppress(BrokenPipeError, ValueError):
                self._out.write(b"\n")
                self._out.flush()

    def _supply(self, name: str) -> None:
        if name == "pip":
            found = find_spec("pip")
            self.send(
                {}, io.BytesIO(_zipped(Path(found.origin).parent, "*")) if found and found.origin else None
            )
        elif name == _code()[0]:
            self.send({}, io.BytesIO(_code()[1]))
        elif re.fullmatch("[0-9a-f]{64}", name):
            with self._fetch(name).open("rb") as file:
                self.send({}, file)
        else:
            raise StageError(f"{self._host} asked for {name!r}, which is not an artifact's name.")

    def _error(self, message: Message) -> EdgeproofError:
        advice = f"`edgeproof doctor --ssh {shlex.quote(self._host)}`"
        text = message["error"].replace("`edgeproof doctor` on this device", advice)
        return (TransientError if message["passing"] else StageError)(f"On {self._host}: {text}")


def last_answer(host: str) -> Path:
    """An empty file that is touched after each login."""
    return settings.home() / "boards" / hashlib.sha256(host.encode()).hexdigest()[:16]


@functools.cache
def _code() -> tuple[str, bytes]:
    """A hash and a zip of this very edgeproof, so that the board never runs another version."""
    content = _zipped(Path(__file__).parents[1], "*.py")
    return hashlib.sha256(content).hexdigest(), content


def _zipped(package: Path, pattern: str) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in sorted(package.rglob(pattern)):
            if path.is_file() and path.suffix != ".pyc":
                # A bare ZipInfo has a fixed date, so equal files give equal bytes.
                entry = zipfile.ZipInfo(path.relative_to(package.parent).as_posix())
                archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED, compresslevel=1)
    return content.getvalue()
