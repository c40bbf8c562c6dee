"""A home on a small file system of its own, which the tests fill."""

import contextlib
import os
import shutil
import subprocess

import numpy as np
import pytest

from edgeproof.cli.app import main
from edgeproof.db.connect import connect
from tests.db.plans import found
from tests.db.test_store import finished_run


@pytest.fixture
def small_disk(home):
    home.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=80m", "test", home]).returncode:
        pytest.skip("It needs the right to mount a small file system.")
    yield home
    subprocess.run(["umount", "--lazy", home], check=True)


def fill(folder):
    with contextlib.suppress(OSError), (folder / "ballast").open("wb", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))
    assert shutil.disk_usage(folder).free == 0


@pytest.mark.parametrize("has_caches", [True, False])
def test_gc_makes_room_on_a_full_disk(small_disk, tmp_path, has_caches):
    db = connect()
    for key in ("old", "new"):
        finished_run(db, tmp_path, np.random.default_rng(len(key) + ord(key[0])).bytes(12 << 20), key)
    if has_caches:
        (small_disk / "training-cache").mkdir()
        (small_disk / "training-cache" / "pixels.bin").write_bytes(os.urandom(1 << 20))
    db.close()
    fill(small_disk)

    assert main(["gc", "--keep", "1", "--delete"]) == 0
    assert shutil.disk_usage(small_disk).free > 12 << 20
    assert not list(small_disk.glob("training-cache/*"))
    assert found(db, "old") is None and found(db, "new")
    assert main(["check"]) == 0


def test_a_database_that_cannot_be_made_names_the_disk(small_disk, capsys):
    fill(small_disk)
    assert main(["status"]) == 2
    assert f"The disk that holds {small_disk} is full" in capsys.readouterr().err
