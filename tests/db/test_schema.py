import lzma
import subprocess
import sys

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect

from edgeproof.cli.app import main
from edgeproof.db import schema
from edgeproof.db.connect import connect
from edgeproof.db.tables import metadata
from edgeproof.errors import InputError
from edgeproof.system.redact import redact
from tests.runtimes.support import CHECKOUT
from tests.servers import PASSWORD, free_port

PROMISED = {
    "runs": "run_id study protocol_hash state started_at",
    "stages": "run_id stage_id kind state reused attempts seconds host error",
    "results": "run_id study evaluation_id model weights config seed target runtime precision n_images top1"
    " top5 macro_top1 top1_without_leaks p50_ms p99_ms",
    "class_results": "evaluation_id class_name support class_recall class_precision f1",
    "confusion": "evaluation_id label predicted n_images",
    "predictions": "evaluation_id path label predicted confidence label_rank",
    "latency": "run_id model config target precision batch_size p50_ms p99_ms p99_upper_ms images_per_s"
    " device power_mode",
    "leaks": "run_id path match kind",
    "artifacts": "sha256 kind n_bytes stage_id",
}


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_the_migrations_bring_the_first_schema_to_exactly_todays_tables(kind, home, request, monkeypatch):
    first = CHECKOUT / "tests" / "released" / "0001"
    if kind == "postgresql":
        monkeypatch.setenv(
            "EDGEPROOF_DATABASE_URL", url := request.getfixturevalue("postgres").new_database()
        )
        with psycopg.connect(url) as connection:
            connection.execute(lzma.decompress((first / "postgresql.sql.xz").read_bytes()))
    else:
        home.mkdir()
        (home / "edgeproof.db").write_bytes(lzma.decompress((first / "edgeproof.db.xz").read_bytes()))
    with connect().read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_every_view_can_be_read_and_has_its_promised_columns(database):
    with database.read() as connection:
        columns = {
            view: set(connection.exec_driver_sql(f"SELECT * FROM {view}").keys())
            for view in inspect(connection).get_view_names()
        }
    assert columns.keys() == {view.stem for view in schema.VIEWS}
    for view, promised in PROMISED.items():
        assert set(promised.split()) <= columns[view]


def test_a_later_schema_is_refused_with_both_versions(database):
    with database.write() as connection:
        connection.exec_driver_sql("UPDATE ep_schema SET version_num = '9999'")
    with pytest.raises(InputError, match=f"schema 9999.*up to {schema.REVISIONS[-1]}"):
        schema.require_current(database, upgrade=True)


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_processes_that_start_at_once_create_one_schema(kind, home, request, monkeypatch):
    if kind == "postgresql":
        monkeypatch.setenv("EDGEPROOF_DATABASE_URL", request.getfixturevalue("postgres").new_database())
    code = "from edgeproof.db.connect import connect; connect()"
    processes = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    connect(upgrade=False)


def test_a_worker_refuses_sqlite_and_a_schema_that_it_does_not_know(home, postgres, monkeypatch, capsys):
    assert main(["worker", "--pool", "jetson"]) == 2
    assert "postgresql://" in capsys.readouterr().err
    monkeypatch.setenv("EDGEPROOF_DATABASE_URL", postgres.new_database())
    assert main(["worker", "--pool", "jetson"]) == 2
    assert "no edgeproof tables" in capsys.readouterr().err
    with connect().write() as connection:
        connection.exec_driver_sql("UPDATE ep_schema SET version_num = '9999'")
    assert main(["worker", "--pool", "jetson"]) == 2
    assert "schema 9999" in capsys.readouterr().err


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://team:{password}@127.0.0.1:{port}/db",
        "postgresql://team@127.0.0.1:{port}/db?password={password}",
        "postgresql://team:a@{password}@127.0.0.1:{port}/db",
        "postgresql://team:{password}@127.0.0.1:port/db",
        "postgresql://team:a@localhost/{password}@127.0.0.1:{port}/db",
        "postgresql://team@127.0.0.1:{port}/db?sslpassword={password}",
        "mysql://team:{password}@127.0.0.1:{port}/db",
        "{password}",
        "sqlite:////no/such/folder/file.db",
    ],
)
def test_a_bad_database_url_is_explained_without_its_password(url, home, monkeypatch, capsys):
    monkeypatch.setenv("EDGEPROOF_DATABASE_URL", url.format(password=PASSWORD, port=free_port()))
    assert main(["status"]) == 2
    message = capsys.readouterr().err
    assert "EDGEPROOF_DATABASE_URL" in message and PASSWORD not in message


def test_secrets_are_masked_in_urls_and_wherever_else_they_occur(monkeypatch):
    monkeypatch.setenv("EDGEPROOF_DATABASE_URL", "postgresql://team:long%40secret@host/db")
    assert redact("see postgresql://me:p/w@host:5432/db now") == "see postgresql://me:***@host:5432/db now"
    assert redact("host=h password=abc user=u") == "host=h password=*** user=u"
    assert redact("it said long@secret") == "it said ***"
    assert redact("http://host:4200/api") == "http://host:4200/api"
