"""Starting our Prefect server, and reaching it."""

import re
import select
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from fastapi import FastAPI, Request
from fastapi.responses import Response
from fastapi.testclient import TestClient

from edgeproof.errors import InputError
from edgeproof.flows import api_retries, relay, server, server_process
from tests.servers import use_proxy


def test_a_temporary_server_is_reached_past_a_proxy_from_any_home(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEPROOF_HOME", str(tmp_path / "what? 100%20"))
    with (
        use_proxy(monkeypatch) as proxy,
        server_process.temporary_server() as (url, log),
        server.session(url, log),
        relay.prefect_client() as client,
    ):
        client.create_flow_from_name("made")
        with closing(sqlite3.connect(log.parent / "prefect.db")) as database:
            assert database.execute("SELECT name FROM flow").fetchall() == [("made",)]
        assert httpx.post(f"{url}/flows/filter").status_code == 401
        assert httpx.get(f"{url}/health", headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
        assert select.select([proxy], [], [], 0)[0] == []
    assert [path.name for path in tmp_path.iterdir()] == ["what? 100%20"]


def test_a_server_that_died_without_a_word_is_explained(home, tmp_path, monkeypatch):
    (tmp_path / "server.log").touch()
    with socket.socket() as nobody_listens:
        nobody_listens.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{nobody_listens.getsockname()[1]}/api"
        with pytest.raises(InputError, match=r"log is empty.*refused"):
            server.reach(url, tmp_path / "server.log")
        monkeypatch.setattr(server.disk, "NEARLY_FULL_BYTES", 1 << 60)
        with pytest.raises(InputError, match=f"The disk that holds {home} is full"):
            server.reach(url, tmp_path / "server.log")


def test_the_pinned_releases_of_prefect_are_the_tested_ones_and_another_is_refused(monkeypatch):
    pins = (Path(__file__).parents[2] / "constraints.txt").read_text()
    assert set(re.findall(r"^prefect==(\d+\.\d+)", pins, re.MULTILINE)) == set(server_process.TESTED_PREFECT)
    monkeypatch.setattr(server_process.metadata, "version", lambda _: "3.99.0")
    with pytest.raises(InputError, match=r"3\.99\.0.*pip install"), server_process.temporary_server():
        pass


@pytest.mark.parametrize(("retry_seconds", "status"), [(30, 200), (0, 503)])
def test_a_request_is_repeated_with_its_body_while_the_database_is_locked(monkeypatch, retry_seconds, status):
    monkeypatch.setattr(api_retries, "RETRY_SECONDS", retry_seconds)
    app, bodies = FastAPI(exception_handlers={Exception: lambda *_: Response(status_code=503)}), []

    @app.post("/")
    async def locked_at_first(request: Request):
        bodies.append(await request.body())
        if len(bodies) < 4:
            raise sqlite3.OperationalError("database is locked")

    answer = TestClient(api_retries.RetryWhileLocked(app), raise_server_exceptions=False).post(
        "/", content=b"study"
    )
    assert answer.status_code == status and set(bodies) == {b"study"}
