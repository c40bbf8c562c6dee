"""The child's side of `scheduler.child`: JSON lines in, JSON lines out."""

import json
import os
import queue
import signal
import sys
import threading
import time
import traceback
from typing import IO, Any

from edgeproof.errors import EdgeproofError, InputError
from edgeproof.scheduler import faults, work
from edgeproof.scheduler.child import Listener
from edgeproof.system.memory import return_freed_memory
from edgeproof.system.redact import redact


class Parent(Listener):
    def __init__(self, pipe: IO[str]) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()
        self._last_progress = 0.0

    def log(self, text: str) -> None:
        self.send(log=redact(text))

    def progress(self, fraction: float, text: str) -> None:
        if time.monotonic() - self._last_progress > 0.5:
            self._last_progress = time.monotonic()
            self.send(progress=[fraction, text])

    def send(self, **message: Any) -> None:
        with self._lock:
            print(json.dumps(message), file=self._pipe, flush=True)


def main() -> None:
    # The pipes move out of the way, because native libraries print to descriptor 1 as they please.
    source, parent = os.fdopen(os.dup(0)), Parent(os.fdopen(os.dup(1), "w"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.Queue[str] = queue.Queue()
    threading.Thread(target=_receive, args=(source, requests), daemon=True).start()
    while True:
        name, arguments = json.loads(requests.get())
        if name == "warm_up":  # it has no answer
            work.warm_up(*arguments)
            continue
        try:
            value = getattr(work, name)(parent, *arguments)
            work.release_gpu_memory()
            return_freed_memory()
            parent.send(value=value)
        except Exception as error:
            if not isinstance(error, EdgeproofError):
                traceback.print_exc()
            sys.stdout.flush()
            kind = "input" if isinstance(error, InputError) else "stage"
            parent.send(error=faults.cause(error), kind="passing" if faults.is_passing(error) else kind)


def _receive(source: IO[str], requests: queue.Queue[str]) -> None:
    for line in source:
        requests.put(line)
    os.killpg(0, signal.SIGKILL)  # the pipe closed, so the parent is dead: leave no orphan training
