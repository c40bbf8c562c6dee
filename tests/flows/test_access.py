"""Who gets past the guard in front of our Prefect servers."""

import stat
import time

import pytest
from fastapi import FastAPI, WebSocket
from fastapi.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from edgeproof.flows import access, server

API = "http://127.0.0.1:4200/api"


@pytest.fixture
def client(home):
    app = FastAPI()
    app.post("/api")(lambda: "done")

    @app.websocket("/api")
    async def listen(socket: WebSocket):
        await socket.accept()

    guard = access.Guard(app, access.own_password(), access.host_names("127.0.0.1"), "https://ui.example")
    return TestClient(guard, base_url="http://127.0.0.1:4200")


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("127.0.0.1:4200", None, 200),
        ("LOCALHOST:9000", "http://localhost:9000", 200),  # through an ssh tunnel
        ("[::1]:4200", "http://[::1]:4200", 200),
        ("127.0.0.1:4200", "https://ui.example", 200),
        ("127.0.0.1:4200", "http://127.0.0.1:8000", 403),
        ("127.0.0.1:4200", "null", 403),
        ("other.example:4200", "http://other.example:4200", 403),
        ("127.0.0.1.other.example", None, 403),
    ],
)
def test_other_origins_and_host_names_are_refused(client, host, origin, status):
    assert (
        client.post("/api", headers={"Host": host} | ({"Origin": origin} if origin else {})).status_code
        == status
    )


def test_a_websocket_of_another_page_is_refused(client):
    with client.websocket_connect("ws://127.0.0.1:4200/api"):
        pass
    foreign = {"Origin": "http://127.0.0.1:8000"}
    with (
        pytest.raises(WebSocketDisconnect),
        client.websocket_connect("ws://127.0.0.1:4200/api", headers=foreign),
    ):
        pass


def test_a_link_signs_in_once_and_only_while_it_is_fresh(client, monkeypatch):
    link, late = access.sign_in_link(API), access.sign_in_link(API)
    assert access.own_password().partition(":")[2] not in link
    assert [client.get(address).status_code for address in (link + "é", link, link)] == [403, 200, 403]
    in_two_hours = time.time_ns() + 7200 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: in_two_hours)
    assert client.get(late).status_code == 403


def test_the_password_is_private_and_goes_only_to_our_own_server(home):
    password = access.own_password()
    assert access.own_password() == password and len(password) > 40
    assert stat.S_IMODE((home / "server-password").stat().st_mode) == 0o600
    with server.advertised(API, is_ours=True):
        assert server.password_for("http://localhost:4200/api/") == password
        assert server.password_for("http://127.0.0.1:4201/api") is None
    with server.advertised(API, is_ours=False):
        assert server.password_for(API) is None


def test_a_password_that_the_user_chose_is_used_and_not_stored(home, monkeypatch):
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", "team:chosen")
    assert access.own_password() == server.password_for(API, is_ours=True) == "team:chosen"
    assert not (home / "server-password").exists()
