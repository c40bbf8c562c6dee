"""The one way to write a file or a folder where the user asked for it.

We replace only what we wrote and nobody has changed since, and we replace it whole: a reader, a kill or a
full disk sees the old content or the new.
"""

import ctypes
import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from edgeproof.errors import InputError
from edgeproof.system import settings
from edgeproof.system.hashing import hash_file

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # from Linux's fcntl.h and fs.h


def check_file(path: Path, option: str | None = None) -> None:
    """Raise now what `write_file` would raise for a file of the user's, before any long work."""
    with _explained(path, option):
        if path.is_dir():
            raise InputError(f"{path} is a folder. {_advice(option)}")
        if path.is_file() and path.stat().st_size and not _receipt(hash_file(path), option).exists():
            raise InputError(
                f"{path} was edited, or is no {_kind(option)} that edgeproof wrote from this home, so it is"
                f" left as it is. {_advice(option, 'Move or delete it')}"
            )
        nearest = next(parent for parent in path.resolve().parents if parent.exists())
        if not _is_stream(path) and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"Cannot write {path}: {nearest} is not a writable folder. {_advice(option)}")


def write_file(path: Path, content: str | bytes, option: str | None = None) -> None:
    """`option` is the flag that named the file, such as --html, for the advice in an error."""
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    with _explained(path, option):
        if _is_stream(path):
            path.write_bytes(data)
            return
        if not (path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data):
            check_file(path, option)
        _receipt(hashlib.sha256(data).hexdigest(), option).touch()
        replace_file(path.resolve(), data)


def write_page(page: str, named: Path | None, own: Path) -> None:
    """To the file that --html has `named`, or else over our `own` page in the home."""
    if named:
        write_file(named, page, "--html")
    else:
        replace_file(own, page.encode("utf-8", "backslashreplace"))


def replace_file(path: Path, content: bytes) -> None:
    """Whole or not at all, whatever was there. By itself it is for our own files, in the home."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _locked(path.parent):
        partial = _beside(path, "new")
        try:
            partial.unlink(missing_ok=True)
            _write_to_disk(partial, content)
            if path.exists():
                shutil.copymode(path, partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def replace_folder(
    folder: Path,
    files: Mapping[str, bytes],
    written_before: Callable[[Path], Mapping[str, str]],
    option: str | None = None,
) -> None:
    """Make the folder hold `files`, and whatever the user has added to it.

    `written_before` gives, for the folder as it stands, the SHA-256 of each file that we wrote into it, by
    its relative name. Those that are unchanged are replaced or dropped. Any other file is the user's: it is
    kept, and if it is in the way of a new one, nothing is written.
    """
    real = folder.resolve()
    new, old = _beside(real, "new"), _beside(real, "old")
    with _explained(folder, option):
        check_folder(folder, option)
        real.parent.mkdir(parents=True, exist_ok=True)
        with _locked(real.parent):
            if old.exists() and not real.exists():  # a writer was killed between the two renames of `_swap`
                old.rename(real)
            kept = _users_entries(real, files, written_before(real)) if real.exists() else []
            if in_the_way := [name for name in kept if _collides(name, files)]:
                raise InputError(
                    f"Nothing was written, because {folder} has files that were edited or added, and that"
                    f" would be replaced: {', '.join(in_the_way)}. {_advice(option, 'Move or delete them')}"
                )
            for leftover in (new, old):
                shutil.rmtree(leftover, ignore_errors=True)
            try:
                new.mkdir()
                for name, content in files.items():
                    (new / name).parent.mkdir(parents=True, exist_ok=True)
                    _write_to_disk(new / name, content)
                for name in kept:
                    _carry_over(real / name, new / name)
                _swap(new, real, old)
            finally:
                shutil.rmtree(new, ignore_errors=True)


def check_folder(folder: Path, option: str | None = None) -> None:
    """Raise now if the folder is of a kind that `replace_folder` cannot replace in one step."""
    real = folder.resolve()
    if real.exists() and not real.is_dir():
        raise InputError(f"{folder} is a file. {_advice(option)}")
    # A disk that is mounted further down would be emptied together with the old folder.
    mounts = (Path(disk.mountpoint) for disk in psutil.disk_partitions(all=True))
    if os.path.ismount(real) or any(mount.is_relative_to(real) for mount in mounts):
        cause = "a disk is mounted in it"
    elif Path.cwd().is_relative_to(real):
        cause = "you are working in it"
    elif real.exists() and not os.access(real.parent, os.W_OK):
        cause = f"you cannot write in {real.parent}"
    else:
        return
    raise InputError(
        f"{folder} cannot be replaced in one step, because {cause}."
        f" Name a folder inside it, such as {folder / 'bundle'}."
    )


def _users_entries(folder: Path, files: Mapping[str, bytes], ours: Mapping[str, str]) -> list[str]:
    """The files, links and empty folders that would be lost if only `files` were written."""
    found = []
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if path.is_symlink() or not (path.is_file() or path.is_dir()):
            found.append(name)
        elif path.is_dir():
            if not any(path.iterdir()) and not any(file.startswith(f"{name}/") for file in files):
                found.append(name)
        elif name not in ours and name not in files:
            found.append(name)
        else:
            replacement = hashlib.sha256(files[name]).hexdigest() if name in files else None
            if hash_file(path) not in (ours.get(name), replacement):
                found.append(name)
    return found


def _collides(name: str, files: Mapping[str, bytes]) -> bool:
    return any(Path(name).is_relative_to(file) or Path(file).is_relative_to(name) for file in files)


def _carry_over(source: Path, target: Path) -> None:
    if not target.parent.exists():
        _carry_over(source.parent, target.parent)
    if source.is_dir() and not source.is_symlink():
        target.mkdir()
        shutil.copymode(source, target)
        return
    try:
        os.link(source, target, follow_symlinks=False)  # takes no space, and an open log file stays open
    except OSError:  # FAT, as on a memory stick, has no hard links
        shutil.copy2(source, target, follow_symlinks=False)


def _swap(new: Path, folder: Path, old: Path) -> None:
    """Afterwards `new` has the old content, or is gone."""
    if not folder.exists():
        new.rename(folder)
        return
    shutil.copymode(folder, new)
    exchange = getattr(ctypes.CDLL(None), "renameat2", None)
    if exchange and exchange(_AT_FDCWD, bytes(new), _AT_FDCWD, bytes(folder), _RENAME_EXCHANGE) == 0:
        return
    # NFS and some others cannot exchange two folders. There, for an instant, the folder is missing.
    folder.rename(old)
    new.rename(folder)
    shutil.rmtree(old, ignore_errors=True)


def _write_to_disk(path: Path, content: bytes) -> None:
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # or a power cut after the rename could leave it empty


def _kind(option: str | None) -> str:
    """A page never takes the place of a study, even of one that we wrote, nor a study that of a page."""
    return "page" if option == "--html" else "study"


def _receipt(sha256: str, option: str | None) -> Path:
    """An empty file in the home, which says that we wrote a file of that kind with this hash."""
    folder = settings.home() / "written"
    folder.mkdir(exist_ok=True)
    return folder / f"{sha256}.{_kind(option)}"


def _beside(path: Path, role: str) -> Path:
    return path.parent / f".{path.name[:50]}.edgeproof-{role}"


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout."""
    return path.exists() and not path.is_file() and not path.is_dir()


def _advice(option: str | None, remedy: str = "Mend that") -> str:
    return f"{remedy}, or give {option} another name." if option else f"{remedy}."


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """One writer at a time in a folder, so that a partial file found there is known to be abandoned."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS cannot lock a folder
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


@contextmanager
def _explained(path: Path, option: str | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. It is left as it was. {_advice(option)}"
        ) from None
