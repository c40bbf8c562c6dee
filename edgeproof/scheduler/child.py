"""The child process that does all native work, so that a crash, a hang or lack of memory fails one stage."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import Any

from edgeproof.errors import InputError, StageError, TransientError
from edgeproof.system.memory import huge_pages
from edgeproof.system.redact import redact

_ERRORS = {"input": InputError, "stage": StageError, "passing": TransientError}
_LOG_BYTES = 20_000


def python_command(module: str) -> list[str]:
    """Runs `module.main()`. Unlike `-m`, it lets no file in the user's folder shadow a library."""
    return [
        sys.executable,
        "-c",
        f"import sys; sys.path[:] = filter(None, sys.path); import {module} as m; m.main()",
    ]


class Listener:
    """Hears a stage while it runs. This one ignores it."""

    def log(self, text: str) -> None: ...

    def progress(self, fraction: float, text: str) -> None: ...

    def notice(self, text: str) -> None:
        """Something that a person who is waiting should see, such as why nothing moves."""
        self.log(text)


class Child:
    """Serves one call after another, and so imports torch once. It ends itself when its parent is gone."""

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._log_start = 0
        self._process = subprocess.Popen(
            python_command("edgeproof.scheduler.child_main"),
            # OpenMP's threads spin while they wait for each other. Beside a busy program, one of them is
            # often off its core, and long spinning would make a training many times slower.
            env={"GOMP_SPINCOUNT": "3000", **huge_pages(), **os.environ},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,  # Ctrl-C goes to the parent alone, which then ends the whole group
        )
        self._messages: queue.Queue[dict[str, Any]] = queue.Queue()
        threading.Thread(target=self._receive, daemon=True).start()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(
        self,
        name: str,
        *arguments: Any,
        listener: Listener | None = None,
        check: Callable[[], None] = lambda: None,
    ) -> Any:
        """Call a function of `work.py` with JSON arguments. `check` runs often, and raises to give up."""
        listener = listener or Listener()
        self._log_start = os.fstat(self._log.fileno()).st_size
        self.send(name, *arguments)
        while True:
            check()
            try:
                message = self._messages.get(timeout=0.25)
            except queue.Empty:
                if self.is_alive:
                    continue
                raise self._death() from None
            if "log" in message:
                listener.log(message["log"])
            elif "progress" in message:
                listener.progress(*message["progress"])
            elif "error" in message:
                raise _ERRORS[message["kind"]](message["error"])
            else:
                return message["value"]

    def output(self) -> str:
        """The end of what libraries printed during the last call, tracebacks included."""
        start = max(self._log_start, os.fstat(self._log.fileno()).st_size - _LOG_BYTES)
        text = os.pread(self._log.fileno(), _LOG_BYTES, start).decode(errors="replace")
        return redact(text.replace("\0", "").strip())

    def close(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()
        self._log.close()

    def send(self, name: str, *arguments: Any) -> None:
        """Start a call, and do not wait for it."""
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps([name, arguments]).encode() + b"\n")
            self._process.stdin.flush()

    def _receive(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                if line.endswith(b"\n"):
                    self._messages.put(json.loads(line))

    def _death(self) -> Exception:
        status = self._process.returncode
        if status == -signal.SIGKILL:
            return TransientError(
                "Its process was killed (SIGKILL), most often for lack of memory. Try a smaller batch size."
            )
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        last_words = self.output().rpartition("\n")[2][:300]
        return StageError(f"Its process crashed ({how}). {last_words}".strip())
