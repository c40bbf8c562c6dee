"""Opening and closing the database, where the machine or the server is not as usual."""

import shutil
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing

import psycopg
import pytest

from edgeproof.cli.app import main
from edgeproof.db.connect import connect
from tests.db.plans import new_run
from tests.support import rows

WRITE_AND_END = """
import gc
from edgeproof.db.connect import connect
from tests.db.plans import new_run

new_run(connect(), "shelf")
gc.freeze()
"""


def administer(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


def test_the_file_alone_holds_everything_once_a_command_has_ended(home, tmp_path):
    assert rows("SELECT * FROM runs") == []  # this process stays connected, as `edgeproof up` would
    subprocess.run([sys.executable, "-c", WRITE_AND_END], check=True)
    with closing(sqlite3.connect(shutil.copy(home / "edgeproof.db", tmp_path))) as copy:
        assert copy.execute("SELECT study FROM runs").fetchall() == [("shelf",)]


@pytest.mark.parametrize("name", ["what?", "a%20b", "#1 [ü] @home"])
def test_any_path_can_be_the_home(tmp_path, monkeypatch, name):
    monkeypatch.setenv("EDGEPROOF_HOME", str(tmp_path / name))
    new_run(connect())
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert str(connect()) == f"sqlite:///{tmp_path / name}/edgeproof.db"
    assert (tmp_path / name / "edgeproof.db").stat().st_size


def test_an_old_sqlite_is_refused(home, monkeypatch, capsys):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    assert main(["status"]) == 2
    assert "3.35 or newer" in capsys.readouterr().err


def test_a_sql_ascii_database_keeps_any_text(home, postgres, monkeypatch):
    url = postgres.new_database()
    name = url.rpartition("/")[2]
    administer(url, f"CREATE DATABASE {name}_ascii ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    monkeypatch.setenv("EDGEPROOF_DATABASE_URL", f"{url}_ascii")
    new_run(connect(), "żółw")
    assert rows("SELECT study FROM runs") == [{"study": "żółw"}]


@pytest.mark.parametrize("option", ["port=abc", "colour=red", "sslmode=perhaps"])
def test_a_bad_option_in_the_url_is_named(home, postgres, monkeypatch, capsys, option):
    monkeypatch.setenv("EDGEPROOF_DATABASE_URL", f"{postgres.new_database()}?{option}")
    assert main(["status"]) == 2
    message = capsys.readouterr().err
    assert "EDGEPROOF_DATABASE_URL" in message and any(word in message for word in option.split("="))


@pytest.mark.parametrize("has_tables", [False, True])
def test_a_role_without_rights_is_given_the_grant_that_mends_it(
    home, postgres, monkeypatch, capsys, has_tables
):
    url, role = postgres.new_database(), f"user{uuid.uuid4().hex}"
    administer(url, f"CREATE ROLE {role} LOGIN PASSWORD 'open'", "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    if has_tables:
        monkeypatch.setenv("EDGEPROOF_DATABASE_URL", url)
        connect()
    monkeypatch.setenv("EDGEPROOF_DATABASE_URL", f"postgresql://{role}:open@{url.partition('@')[2]}")
    assert main(["status"]) == 2
    administer(url, "GRANT" + capsys.readouterr().err.partition("GRANT")[2])
    assert new_run(connect())[0] == 1
