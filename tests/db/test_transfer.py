"""`edgeproof migrate`, on the history that the first release stored."""

import json
import lzma
from collections import Counter
from pathlib import Path

import pytest

from edgeproof.cli.app import main
from edgeproof.db import transfer
from edgeproof.db.connect import connect
from edgeproof.db.schema import VIEWS
from tests.db.plans import new_run
from tests.servers import PASSWORD
from tests.support import rows


@pytest.fixture
def target(home, postgres):
    home.mkdir()
    released = Path(__file__).parents[1] / "released" / "0001" / "edgeproof.db.xz"
    (home / "edgeproof.db").write_bytes(lzma.decompress(released.read_bytes()))
    return postgres.new_database()


def as_users_see_it():
    sizes = {view.stem: len(rows(f"SELECT * FROM {view.stem}")) for view in VIEWS}
    predictions = rows("SELECT evaluation_id, path, predicted, confidence FROM predictions")
    return sizes, Counter(map(repr, predictions))


def test_a_history_moves_whole_and_goes_on(target, home, tmp_path, monkeypatch, capsys):
    before = as_users_see_it()
    assert main(["migrate", target]) == 0
    said = capsys.readouterr().out
    assert "Verified" in said and PASSWORD not in said
    assert main(["migrate", "--to", target, "--json"]) == 0  # a second time, it only compares
    assert json.loads(capsys.readouterr().out)["runs"] == 2
    assert as_users_see_it() == before

    with monkeypatch.context() as patch:
        patch.setenv("EDGEPROOF_HOME", str(tmp_path / "another machine"))
        patch.setenv("EDGEPROOF_DATABASE_URL", target)
        assert as_users_see_it() == before
        assert main(["check"]) == main(["report", "shelf"]) == 0
        assert new_run(connect())[0] == 3
        assert main(["migrate", target]) == 2
    capsys.readouterr()
    assert main(["migrate", target]) == 2
    assert "another history" in capsys.readouterr().err


def test_a_copy_that_differs_leaves_the_target_empty(target, monkeypatch, capsys):
    append = transfer._append

    def flip_a_byte(connection, table, batch):
        if table.name == "ep_chunk":
            batch = [(sha256, position, bytes([data[0] ^ 1]) + data[1:]) for sha256, position, data in batch]
        append(connection, table, batch)

    monkeypatch.setattr(transfer, "_append", flip_a_byte)
    assert main(["migrate", target]) == 1
    assert "ep_chunk differs" in capsys.readouterr().err
    monkeypatch.setenv("EDGEPROOF_DATABASE_URL", target)
    assert rows("SELECT * FROM ep_blob") == rows("SELECT * FROM runs") == []


def test_it_refuses_a_running_study_an_empty_home_and_a_wrong_target(target, home, monkeypatch, capsys):
    new_run(connect(), "busy")
    for url, words in {target: "still running", "sqlite:///copy.db": "PostgreSQL", "copy": "--to"}.items():
        assert main(["migrate", url]) == 2
        assert words in capsys.readouterr().err
    monkeypatch.setenv("EDGEPROOF_HOME", str(home / "mistyped"))
    assert main(["migrate", target]) == 2
    assert "no run yet" in capsys.readouterr().err
