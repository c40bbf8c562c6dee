"""The artifact store, with the same tests for each place that can hold the bytes."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edgeproof.cli.app import main
from edgeproof.db import releases, runs, upkeep
from edgeproof.db.connect import connect
from edgeproof.db.holders import CHUNK_BYTES, holder
from edgeproof.db.store import LostArtifactError, Store
from edgeproof.db.tables.release import released_blob
from edgeproof.errors import InputError
from edgeproof.system.file_cache import FileCache
from tests.db.plans import claim, found, new_run, publish, put
from tests.servers import minio
from tests.support import rows
from tests.verdict.synthetic import released


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio")) as variables:
        yield variables


@pytest.fixture(params=["sqlite", "postgresql", "s3"])
def db(request, home, monkeypatch, tmp_path):
    if request.param == "postgresql":
        monkeypatch.setenv("EDGEPROOF_DATABASE_URL", request.getfixturevalue("postgres").new_database())
    if request.param == "s3":
        for name, value in request.getfixturevalue("s3").items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("EDGEPROOF_ARTIFACTS", f"s3://bucket/{tmp_path.name}")
    return connect()


def place(db, sha256):
    return holder(db, sha256, rows(f"SELECT url FROM ep_blob WHERE sha256 = '{sha256}'")[0]["url"])


def bytes_held(db, sha256):
    with db.read() as connection:
        return place(db, sha256).size(connection)


def remove_behind_its_back(db, sha256):
    with db.write() as connection:
        place(db, sha256).delete(connection)


def finished_run(db, folder, content, key=None, study="study"):
    run_id, stage, *_ = new_run(db, study)
    attempt_id = claim(db, stage, key or content.decode())
    sha256 = put(db, folder, content)
    publish(db, attempt_id, sha256)
    with db.write() as connection:
        runs.stop(connection, run_id, "cancelled")
    return sha256


@pytest.mark.parametrize("size", [0, 1, CHUNK_BYTES, 5 * CHUNK_BYTES + 7])
def test_bytes_come_back_on_a_machine_that_never_saw_them(db, home, tmp_path, size):
    content = np.random.default_rng(size).bytes(size)
    sha256 = put(db, tmp_path, content)
    shutil.rmtree(Store(db).cache.folder)
    assert sha256 == hashlib.sha256(content).hexdigest()
    assert Store(db).fetch(sha256).read_bytes() == content
    assert bool(rows("SELECT sha256 FROM ep_chunk")) == (size > 0 and "EDGEPROOF_ARTIFACTS" not in os.environ)


def test_a_machine_fetches_an_artifact_once(db, home, tmp_path):
    sha256 = put(db, tmp_path, b"engine")
    shutil.rmtree(Store(db).cache.folder)
    Store(db).fetch(sha256)
    remove_behind_its_back(db, sha256)
    assert Store(db).fetch(sha256).read_bytes() == b"engine"


def test_a_corrupt_cached_copy_is_fetched_again(db, tmp_path):
    sha256 = put(db, tmp_path, b"engine")
    Store(db).fetch(sha256).write_bytes(b"enjine")
    assert Store(db).fetch(sha256).read_bytes() == b"engine"


def test_four_uploaders_of_the_same_bytes_store_them_once(db, tmp_path):
    (tmp_path / "file").write_bytes(b"x" * (2 * CHUNK_BYTES + 1))
    with ThreadPoolExecutor(4) as threads:
        (sha256,) = set(threads.map(lambda _: Store(db).put(tmp_path / "file"), range(4)))
    assert bytes_held(db, sha256) == 2 * CHUNK_BYTES + 1


@pytest.mark.parametrize("replacement", [None, b"DAMAGED"])
def test_check_marks_a_damaged_artifact_for_recomputing(db, home, tmp_path, capsys, replacement):
    damaged, _ = finished_run(db, tmp_path, b"damaged"), finished_run(db, tmp_path, b"sound")
    assert main(["check"]) == 0
    remove_behind_its_back(db, damaged)
    if replacement:
        (tmp_path / "other").write_bytes(replacement)
        place(db, damaged).write(tmp_path / "other")
    capsys.readouterr()

    assert main(["check", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["damaged"] == [damaged]
    assert found(db, "damaged") is None and found(db, "sound")
    shutil.rmtree(Store(db).cache.folder)
    with pytest.raises(LostArtifactError, match="Run the study again"):
        Store(db).fetch(damaged)
    finished_run(db, tmp_path, b"damaged")
    assert main(["check"]) == 0


def test_gc_frees_only_what_no_kept_run_needs_and_only_when_told(db, tmp_path, capsys):
    old, new = finished_run(db, tmp_path, b"old"), finished_run(db, tmp_path, b"new")
    orphan = put(db, tmp_path, b"left by a dead attempt")

    assert main(["gc", "--keep", "1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"deleted": False, "artifacts": 2, "n_bytes": 25}
    assert bytes_held(db, old) and bytes_held(db, orphan)
    assert main(["gc", "--delete"]) == 0
    assert bytes_held(db, old) and not bytes_held(db, orphan)
    assert main(["gc", "--keep", "1", "--delete"]) == 0
    assert bytes_held(db, new) and not bytes_held(db, old)
    assert found(db, "old") is None and found(db, "new")
    assert len(rows("SELECT * FROM runs")) == 2


def test_gc_leaves_the_files_of_another_database_in_the_same_folder(home, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEPROOF_ARTIFACTS", (tmp_path / "bucket").as_uri())
    theirs = connect()
    sha256 = finished_run(theirs, tmp_path, b"one model")
    monkeypatch.setenv("EDGEPROOF_HOME", str(tmp_path / "another home"))
    put(connect(), tmp_path, b"one model")
    assert [freed.sha256 for freed in upkeep.free(Store(connect()), keep=1, history=())] == [sha256]
    assert Store(theirs).fetch(sha256).read_bytes() == b"one model"


def test_gc_spares_a_file_that_is_being_scored_and_a_freed_one_is_not_promoted(db, tmp_path):
    file = released(["a", "b"]).model_copy(update={"profile": put(db, tmp_path, b"profile")})
    run_id = new_run(db)[0]
    with db.write() as connection:
        runs.change(connection, run_id, protocol={"production": {"orin": file.model_dump(mode="json")}})
    assert list(upkeep.free(Store(db), keep=1, history=())) == []
    with db.write() as connection:
        runs.change(connection, run_id, state="done")
    assert [one.sha256 for one in upkeep.free(Store(db), keep=1, history=())] == [file.profile]
    with pytest.raises(InputError, match="nothing was promoted"), db.write() as connection:
        releases.add(connection, file, True, ())


def test_gc_spares_what_a_running_attempt_has_uploaded_or_found_stored(db, tmp_path):
    finished_run(db, tmp_path, b"old")
    attempt_id = claim(db, new_run(db)[1], "running")
    fresh, again = put(db, tmp_path, b"not yet published"), put(db, tmp_path, b"old")
    assert list(upkeep.free(Store(db), keep=1, history=())) == []
    publish(db, attempt_id, fresh)
    assert bytes_held(db, fresh) and bytes_held(db, again)


def test_gc_frees_all_of_an_abandoned_study_but_what_another_shares(home, tmp_path, capsys):
    db = connect()
    shared, own = (finished_run(db, tmp_path, content, study="dropped") for content in (b"shared", b"own"))
    finished_run(db, tmp_path, b"shared", study="kept")
    cached = home / "training-cache" / "pixels.bin"
    cached.parent.mkdir()
    cached.write_bytes(b"pixels")

    assert main(["gc", "--abandon", "droped", "--delete"]) == 2
    assert "dropped, kept" in capsys.readouterr().err
    assert main(["gc", "--abandon", "dropped"]) == main(["gc", "--keep", "1", "--delete"]) == 0
    assert "--caches" in capsys.readouterr().out and cached.exists() and bytes_held(db, own)
    assert main(["gc", "--abandon", "dropped", "--delete"]) == 0
    assert bytes_held(db, shared) and not bytes_held(db, own) and not cached.exists()


def test_gc_never_frees_a_released_file_and_check_reads_it(home, tmp_path, capsys):
    sha256 = put(connect(), tmp_path, b"in production")
    with connect().write() as connection:
        connection.execute(released_blob.insert().values(sha256=sha256))
    assert main(["gc", "--keep", "1", "--delete"]) == 0 and bytes_held(connect(), sha256)
    remove_behind_its_back(connect(), sha256)
    assert main(["check"]) == 1


def test_gc_leaves_the_cached_files_that_a_running_stage_may_be_using(home):
    (home / "training-cache").mkdir(parents=True)
    code = "import edgeproof.system.scratch as s\nwith s.scratch_folder(): print(flush=True); open(0).read()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as stage:
        stage.stdout.readline()
        for name in ("in use", "idle"):
            (home / "training-cache" / name).write_bytes(b"pixels")
        os.utime(home / "training-cache" / "idle", (0, 0))
        assert main(["gc", "--caches", "--delete"]) == 0
    assert [path.name for path in (home / "training-cache").iterdir()] == ["in use"]


def test_gc_shrinks_a_sqlite_file(home, tmp_path):
    put(connect(), tmp_path, np.random.default_rng(0).bytes(8 * CHUNK_BYTES))
    assert main(["gc", "--delete"]) == 0
    assert sum(file.stat().st_size for file in home.rglob("*") if file.is_file()) < CHUNK_BYTES


def test_the_cache_drops_its_oldest_files_but_none_in_use(tmp_path):
    files = FileCache(tmp_path, max_bytes=25)
    for age, name in ((2000, "oldest"), (1000, "older")):
        path = files.fill(name, [b"x" * 10])
        os.utime(path, (0, path.stat().st_mtime - age))
    files.fill("new", [b"x" * 10])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new", "older"]
    files.fill("huge", [b"x" * 100])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["huge", "new"]


def test_a_password_in_the_artifacts_url_is_refused_unseen(home, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEPROOF_ARTIFACTS", "s3://key:hunter2@bucket/folder")
    with pytest.raises(InputError, match="AWS_SECRET_ACCESS_KEY") as raised:
        put(connect(), tmp_path, b"x")
    assert "hunter2" not in str(raised.value)


MOVE = """
import shutil, sys
from pathlib import Path
from edgeproof.db.connect import connect
from edgeproof.db.store import Store

sha256 = Store(connect()).put(Path(sys.argv[1]))
shutil.rmtree(Store(connect()).cache.folder)
print(Store(connect()).fetch(sha256).stat().st_size)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.slow
@pytest.mark.parametrize("size", [250_000_000, 1_000_000_000])
def test_a_large_artifact_moves_in_under_200_mb(db, home, tmp_path, size):
    block = np.random.default_rng(0).bytes(1_000_000)
    with (tmp_path / "large").open("wb") as file:
        file.writelines([block] * (size // len(block)))
    moved, peak_kb = subprocess.check_output([sys.executable, "-c", MOVE, tmp_path / "large"]).split()
    (tmp_path / "large").unlink()
    main(["gc", "--delete"])
    assert int(moved) == size
    assert int(peak_kb) * 1024 < 200_000_000


def test_check_clears_the_mark_of_artifacts_whose_store_was_only_away(home, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEPROOF_ARTIFACTS", f"file://{tmp_path}/mounted")
    finished_run(connect(), tmp_path, b"model")
    (tmp_path / "mounted").rename(tmp_path / "away")
    assert main(["check"]) == 1
    (tmp_path / "away").rename(tmp_path / "mounted")
    assert main(["check"]) == 0 and found(connect(), "model")
