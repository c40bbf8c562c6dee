"""Telling a passing fault from a lasting one, and outlasting the first kind."""

import contextvars
import errno
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from edgeproof.db.connect import UnreachableError
from edgeproof.errors import EdgeproofError, TransientError, first_line
from edgeproof.redact import redact

T = TypeVar("T")

PAUSES = (2, 10, 30, 90)  # seconds before each further attempt at a stage
DATABASE_PATIENCE_SECONDS = 600
_FULL = (errno.ENOSPC, errno.EDQUOT)


def is_passing(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return isinstance(error, (ConnectionError, TimeoutError)) or error.errno in _FULL
    if isinstance(error, DBAPIError) and error.connection_invalidated:
        return True
    return isinstance(error, (TransientError, UnreachableError, OperationalError, InterfaceError))


def cause(error: BaseException) -> str:
    """One paragraph for a person, with no password in it."""
    if isinstance(error, EdgeproofError):
        text = str(error)
    elif isinstance(error, DBAPIError):
        text = f"The database failed: {first_line(error.orig)}"
    elif isinstance(error, OSError) and error.errno in _FULL:
        text = "The disk is full. Free some space (`edgeproof gc` helps), then retry."
    elif isinstance(error, ModuleNotFoundError):
        text = (
            f"{error.name} is not installed on this machine. Install it, or send this stage to another pool."
        )
    else:
        text = f"{type(error).__name__}: {error}"
    return redact(text)


def patiently(action: Callable[[], T]) -> T:
    """Repeat an idempotent action while the database is restarting, locked or out of space."""
    deadline, pause = time.monotonic() + DATABASE_PATIENCE_SECONDS, 0.5
    while True:
        try:
            return action()
        except Exception as error:
            if not is_passing(error) or time.monotonic() > deadline:
                raise
        time.sleep(pause)
        pause = min(2 * pause, 10)


@contextmanager
def every(seconds: float, action: Callable[[], object]) -> Iterator[None]:
    """Repeat an action in the background during the block. A passing fault only costs that one turn."""
    stopped = threading.Event()

    def repeat() -> None:
        while not stopped.wait(seconds):
            try:
                action()
            except Exception as error:
                if not is_passing(error):
                    raise

    thread = threading.Thread(target=contextvars.copy_context().run, args=[repeat], daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
