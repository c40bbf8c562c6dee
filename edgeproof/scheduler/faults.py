"""Which faults are temporary ("passing"), how to word a fault, and retrying the temporary ones."""

import contextvars
import errno
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_delay, wait_exponential

from edgeproof.db import disk
from edgeproof.db.connect import UnreachableError
from edgeproof.errors import EdgeproofError, TransientError, first_line
from edgeproof.system import settings
from edgeproof.system.redact import redact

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
    elif _is_full_disk(error):
        text = disk.full_message()
    elif isinstance(error, DBAPIError):
        text = f"The database failed: {first_line(error.orig)}"
    elif isinstance(error, ModuleNotFoundError):
        text = (
            f"{error.name} is not installed on this machine. Install it, or send this stage to another pool."
        )
    else:
        text = f"{type(error).__name__}: {error}"
    return redact(text)


def _is_full_disk(error: BaseException) -> bool:
    if isinstance(error, DBAPIError):
        said = str(error.orig)
        return "disk is full" in said or ("disk I/O error" in said and disk.is_nearly_full(settings.home()))
    return isinstance(error, OSError) and error.errno in _FULL


def patiently(action: Callable[[], T]) -> T:
    """Repeat an idempotent action while the database is restarting, locked or out of space."""

    def explain(state: RetryCallState) -> None:
        if state.attempt_number == 3 and state.outcome and (error := state.outcome.exception()):
            print(
                f"{cause(error)}\nTrying again for up to {DATABASE_PATIENCE_SECONDS // 60} minutes.",
                file=sys.stderr,
            )

    return Retrying(
        retry=retry_if_exception(is_passing),
        wait=wait_exponential(0.5, max=10),
        stop=stop_after_delay(DATABASE_PATIENCE_SECONDS),
        before_sleep=explain,
        reraise=True,
    )(action)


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
