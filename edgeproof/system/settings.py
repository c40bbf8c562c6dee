"""What the environment decides: where state lives on this machine."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from edgeproof.errors import InputError


def home() -> Path:
    """The folder of this machine's state, created on first use.

    It holds the user's images, models and server password, so no other user may enter it.
    """
    path = absolute(os.environ.get("EDGEPROOF_HOME") or "~/.edgeproof")
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        make_private(path)
    except OSError as error:
        raise InputError(
            f"Cannot use {path} as the home: {error.strerror}. Set EDGEPROOF_HOME to a writable folder."
        ) from None
    return path


def make_private(path: Path) -> None:
    """Shut other users out, unless the folder has the setgid bit: that is how a team shares one."""
    found = path.stat()
    folder = found if path.is_dir() else path.parent.stat()
    is_public_folder = found.st_mode & stat.S_ISVTX  # such as /tmp
    if found.st_mode & 0o077 and not (folder.st_mode & stat.S_ISGID or is_public_folder):
        with suppress(PermissionError):  # it belongs to another user, or its disk has no modes
            path.chmod(stat.S_IMODE(found.st_mode) & ~0o077)


def absolute(path: str) -> Path:
    return Path(path).expanduser().absolute()


def database_url() -> str | None:
    """The database that the user named, or None for the SQLite file in the home."""
    return os.environ.get("EDGEPROOF_DATABASE_URL") or None


def artifacts_url() -> str | None:
    """The object store for new artifacts' bytes, or None to keep them in the database."""
    return os.environ.get("EDGEPROOF_ARTIFACTS") or None


def cache_bytes() -> int:
    return int(_positive("EDGEPROOF_CACHE_GB", 20) * 1e9)


def lease_seconds() -> float:
    """How long an attempt may go without a sign of life before it is taken for dead."""
    return _positive("EDGEPROOF_LEASE_SECONDS", 90)


def _positive(name: str, default: float) -> float:
    text = os.environ.get(name) or str(default)
    try:
        if 0 < float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise InputError(f"{name} is {text!r}. Set it to a positive number, such as {default}.")
