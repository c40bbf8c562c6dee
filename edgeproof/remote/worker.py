"""On the board: answers the workstation's requests by calling `Rig`. The supervisor starts it.

Only the standard library is imported until the installer has done its work.
"""

import ctypes
import errno
import io
import json
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from edgeproof.errors import EdgeproofError, TransientError
from edgeproof.remote.libraries import Installer
from edgeproof.remote.supervisor import CANNOT_WRITE, BoardCache, send
from edgeproof.system.machine_lock import machine_lock

PR_SET_PDEATHSIG = 1
ONLY_LOOKING = ("describe", "survey")  # These do not wait for the board, so that planning is not held up.


class Workstation:
    def __init__(self, files: BoardCache) -> None:
        # The pipes move out of the way, because native libraries print to descriptor 1 as they please.
        self._source, self._pipe = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.files = files
        self._said_waiting = 0.0

    def receive(self) -> dict[str, Any]:
        message: dict[str, Any] = json.loads(self._source.readline())
        return message

    def send(self, body: bytes | None = None, **message: Any) -> None:
        send(self._pipe, message if body is None else message | {"size": len(body)}, [body or b""])

    def fetch(self, sha256: str) -> Path:
        if not (path := self.files.get(sha256)):
            path = self.ask_for(sha256)
        if path is None or path.name != sha256:
            raise TransientError(f"File {sha256[:12]} did not arrive intact.")
        return path

    def ask_for(self, name: str) -> Path | None:
        self.send(need=name)
        stored = self.receive().get("file")
        return self.files.folder / stored if stored else None

    def log(self, text: str) -> None:
        self.send(log=text)

    def progress(self, fraction: float, text: str) -> None:
        self.send(progress=[fraction, text])

    def waiting(self, what: str) -> None:
        if time.monotonic() > self._said_waiting + 2:
            self._said_waiting = time.monotonic()
            self.send(waiting=what)


def main() -> None:
    folder, scratch, text = sys.argv[2:]
    if sys.platform == "linux":  # If the supervisor itself is killed, the kernel ends this process.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    opening = json.loads(text)
    workstation = Workstation(BoardCache(Path(folder), Path(scratch), opening["limit"]))
    try:
        _serve(workstation, opening, Path(folder), Path(scratch))
    except EdgeproofError as error:
        workstation.send(error=str(error), passing=isinstance(error, TransientError))
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            print(error.strerror, file=sys.stderr)
            sys.exit(CANNOT_WRITE)
        workstation.log(traceback.format_exc())
        # Another login may have evicted a file just before it was opened.
        workstation.send(
            error=f"{type(error).__name__}: {error}", passing=isinstance(error, FileNotFoundError)
        )


def _serve(workstation: Workstation, opening: dict[str, Any], folder: Path, scratch: Path) -> None:
    runtime = opening["runtime"]
    os.environ.setdefault("CUDA_CACHE_PATH", str(folder / "cuda"))
    Installer(
        folder,
        scratch,
        workstation.log,
        lambda: workstation.ask_for("pip"),
        lambda: machine_lock(False, workstation.waiting),
    ).prepare(runtime)
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # for the process that reads the sensors
    from edgeproof.runtimes.rig import Rig

    rig = Rig(runtime, workstation.fetch, folder / runtime, workstation.progress)
    workstation.send(value="ready")
    with ExitStack() as held:
        has_turn = False
        while True:
            request = workstation.receive()
            if not has_turn and request["call"] not in ONLY_LOOKING:
                held.enter_context(_turn(workstation, opening["alone"]))
                has_turn = True
                # Only now, because the lock is in the temporary folder that all of the board's users share.
                tempfile.tempdir = os.environ["TMPDIR"] = str(scratch)
            _answer(workstation, rig, request)


@contextmanager
def _turn(workstation: Workstation, alone: bool) -> Iterator[None]:
    """Holds the board's lock, which its other users and a pool's worker on it take too."""
    from edgeproof.runtimes.jetson.board import Board

    settings = Board().state() if alone else None
    with machine_lock(alone, workstation.waiting):
        if alone and Board().state() != settings:  # The stage's key holds the earlier ones.
            raise TransientError("The power mode or clocks changed while this stage waited for the board.")
        yield


def _answer(workstation: Workstation, rig: Any, request: dict[str, Any]) -> None:
    import numpy as np
    from pydantic import TypeAdapter

    from edgeproof.runtimes.interface import Built
    from edgeproof.study.target import Target

    arguments = request["arguments"]
    for name, sha256 in request["files"].items():
        # A link of its own keeps the file while its parts arrive, however little room there is.
        arguments[name] = Path(tempfile.mkdtemp(), sha256)
        os.link(workstation.fetch(sha256), arguments[name])
    if "target" in arguments:
        arguments["target"] = Target.model_validate(arguments["target"])
    answer = getattr(rig, request["call"])(**arguments)

    if isinstance(answer, Iterator):
        for array in answer:
            np.save(saved := io.BytesIO(), array)
            workstation.send(saved.getvalue(), array=True)
        workstation.send(value=None)
    elif isinstance(answer, Built):
        facts = TypeAdapter(Built).dump_python(answer, mode="json", exclude={"payload"})
        if answer.payload == arguments["graph"].read_bytes():
            workstation.send(value=facts)
        else:
            workstation.files.put([answer.payload], len(answer.payload))  # The next stages will ask for it.
            workstation.send(answer.payload, value=facts)
    else:
        workstation.send(value=TypeAdapter(Any).dump_python(answer, mode="json"))
