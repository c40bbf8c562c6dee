"""We replace only what we wrote, and only whole."""

import ctypes
import errno
import hashlib
import os
import stat
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from edgeproof.db.connect import connect
from edgeproof.errors import InputError
from edgeproof.system import settings
from edgeproof.system.writing import replace_folder, write_file

pytestmark = pytest.mark.usefixtures("home")
OLD = {"model": b"old", "dropped": b"old", "deep/script": b"old"}
NEW = {"model": b"new", "added": b"new", "deep/script": b"new"}


def old_hashes(folder):
    return {name: hashlib.sha256(content).hexdigest() for name, content in OLD.items()}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def full_disk(*arguments, **keywords):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.fixture
def folder(tmp_path):
    replace_folder(tmp_path / "out" / "bundle", OLD, old_hashes)
    return tmp_path / "out" / "bundle"


def test_our_file_is_replaced_until_it_is_edited(tmp_path):
    page = tmp_path / "new" / "page.html"
    write_file(page, "one")
    page.chmod(0o600)
    write_file(page, "two")
    assert (page.read_text(), stat.S_IMODE(page.stat().st_mode)) == ("two", 0o600)
    page.write_text("two, edited")
    with pytest.raises(InputError, match=r"was edited.*--html"):
        write_file(page, "three", "--html")
    assert contents(page.parent) == {"page.html": b"two, edited"}


def test_a_page_does_not_replace_a_study_that_we_wrote(tmp_path):
    write_file(study := tmp_path / "study.yaml", "name: shelf", "--to")
    with pytest.raises(InputError, match="no page that edgeproof wrote"):
        write_file(study, "<html>", "--html")
    assert study.read_text() == "name: shelf"


def test_a_file_is_written_through_a_link_and_into_a_device(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write_file(tmp_path / "link", "text")
    write_file(Path(os.devnull), "text")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_text() == "text"
    assert Path(os.devnull).is_char_device()


def test_a_full_disk_leaves_what_was_there(folder, monkeypatch):
    write_file(folder.parent / "page", "old")
    before = contents(folder.parent)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="No space left"):
        write_file(folder.parent / "page", "new")
    with pytest.raises(InputError, match="No space left"):
        replace_folder(folder, NEW, old_hashes)
    assert contents(folder.parent) == before


@pytest.mark.parametrize("is_a_memory_stick", [False, True])
def test_a_folder_keeps_what_the_user_added_or_edited(folder, monkeypatch, is_a_memory_stick):
    if is_a_memory_stick:
        monkeypatch.setattr(os, "link", full_disk)
        monkeypatch.setattr(ctypes, "CDLL", lambda name: None)
    (folder / "empty").mkdir()
    (folder / "own").mkdir(mode=0o700)
    (folder / "own" / "notes").write_bytes(b"mine")
    (folder / "link").symlink_to("own")
    replace_folder(folder, NEW, old_hashes)
    assert contents(folder) == NEW | {"own/notes": b"mine"}
    assert (folder / "empty").is_dir() and (folder / "link").readlink() == Path("own")
    assert stat.S_IMODE((folder / "own").stat().st_mode) == 0o700
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("name", ["model", "added", "added/below"])
def test_a_users_file_that_is_in_the_way_stops_everything(folder, name):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(b"mine")
    with pytest.raises(InputError, match=f"would be replaced: {name}\\."):
        replace_folder(folder, NEW, old_hashes)
    assert contents(folder) == OLD | {name: b"mine"}


def test_the_users_files_survive_a_kill_between_two_renames(folder):
    (folder / "notes").write_bytes(b"mine")
    folder.rename(folder.with_name(".bundle.edgeproof-old"))
    replace_folder(folder, NEW, old_hashes)
    assert contents(folder) == NEW | {"notes": b"mine"}


def test_the_working_folder_is_not_pulled_away(folder, monkeypatch):
    monkeypatch.chdir(folder)
    with pytest.raises(InputError, match="working in it"):
        replace_folder(Path(), NEW, old_hashes)


def test_a_folder_with_another_disk_in_it_is_left_alone(folder, monkeypatch):
    disks = [SimpleNamespace(mountpoint=str(folder.resolve() / "deep"))]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: disks)
    with pytest.raises(InputError, match="a disk is mounted in it"):
        replace_folder(folder, NEW, old_hashes)
    assert contents(folder) == OLD


def test_a_parent_that_cannot_be_written_is_named(folder, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path) != folder.resolve().parent)
    with pytest.raises(InputError, match=r"you cannot write in .*out\. Name a folder inside it"):
        replace_folder(folder, NEW, old_hashes)


@pytest.mark.parametrize(("before", "after"), [(None, 0o700), (0o755, 0o700), (0o2770, 0o2770)])
def test_the_home_is_private_unless_it_is_shared_on_purpose(home, before, after):
    if before:
        home.mkdir()
        home.chmod(before)
    connect()
    assert stat.S_IMODE(settings.home().stat().st_mode) == after
    assert bool((home / "edgeproof.db").stat().st_mode & 0o077) == (after != 0o700)
