"""Who may use our Prefect servers. Whoever can start a flow can run code on its workers.

Three things keep others out: a password, a check of the host name (against DNS rebinding), and a check of the
page that a request comes from. A browser gets the password through a link that works once.
"""

import base64
import fcntl
import hmac
import ipaddress
import os
import secrets
import socket
import time
from collections.abc import Iterable
from urllib.parse import parse_qs, urlsplit

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edgeproof.system import settings

SIGN_IN_PATH = "/sign-in"
LINK_SECONDS = 3600
# Prefect's UI keeps the password under this key, as its own login page would.
_SIGNED_IN = '<script>localStorage.setItem("prefect-password", "{}"); location.replace("/v2/")</script>'
_SPENT = "This link has been used, or is too old. Run `edgeproof up` in another terminal for a new one."


def chosen_password() -> str | None:
    """As user:password, if the user has set one."""
    return os.environ.get("PREFECT_API_AUTH_STRING") or os.environ.get("PREFECT_SERVER_API_AUTH_STRING")


def own_password() -> str:
    """For the servers that this home starts: the user's own, or else a random one, kept in the home."""
    if chosen := chosen_password():
        return chosen
    path = settings.home() / "server-password"
    with open(path, "a+", opener=lambda name, flags: os.open(name, flags, 0o660)) as file:
        settings.make_private(path)
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        if not (password := file.read().strip()):
            file.write(password := f"edgeproof:{secrets.token_urlsafe(24)}")
            file.flush()
    return password


def sign_in_link(api_url: str) -> str:
    """It holds no password, only a proof that its maker knew the password."""
    issued = str(time.time_ns())
    return f"{api_url.removesuffix('/api')}{SIGN_IN_PATH}?ticket={issued}.{_proof(own_password(), issued)}"


def is_loopback(host: str) -> bool:
    return host == "localhost" or (_is_address(host) and ipaddress.ip_address(host).is_loopback)


def host_names(listening_on: str) -> list[str]:
    """The names, other than addresses, by which the user may reach a server that listens there."""
    names = ["localhost", listening_on]
    if not is_loopback(listening_on):
        machine = socket.gethostname()
        names += [machine, f"{machine.partition('.')[0]}.local", socket.getfqdn()]
    return [*names, urlsplit(os.environ.get("PREFECT_API_URL", "")).hostname or ""]


class Guard:
    """ASGI middleware. Prefect checks the password itself."""

    def __init__(self, app: ASGIApp, password: str, names: Iterable[str], public_url: str = "") -> None:
        """`public_url` is the UI's address behind a proxy."""
        self.app, self._password = app, password
        self._public = urlsplit(public_url.lower())
        self._names = {name.lower() for name in (*names, self._public.hostname) if name}
        self._started_ns = time.time_ns()
        self._spent: set[str] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def never_framed(message: Message) -> None:
            if message["type"] == "http.response.start":  # or another page could trick the user into a click
                message["headers"] = [*message.get("headers", ()), (b"x-frame-options", b"SAMEORIGIN")]
            await send(message)

        async def answer(status: int, kind: str, text: str) -> None:
            await Response(text, status, {"cache-control": "no-store"}, kind)(scope, receive, send)

        headers = {key.decode("latin-1"): value.decode("latin-1") for key, value in scope.get("headers", ())}
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
        elif refusal := self._refusal(headers):
            if scope["type"] == "websocket":
                await send({"type": "websocket.close"})
            else:
                await answer(403, "text/plain", refusal)
        elif scope["type"] != "http" or scope["path"] != SIGN_IN_PATH:
            await self.app(scope, receive, never_framed)
        elif self._spend(parse_qs(scope["query_string"].decode("latin-1")).get("ticket", [""])[0]):
            token = base64.b64encode(self._password.encode()).decode()
            await answer(200, "text/html", _SIGNED_IN.format(token))
        else:
            await answer(403, "text/plain", _SPENT)

    def _refusal(self, headers: dict[str, str]) -> str | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if name not in self._names and not _is_address(name):
            return (
                "This server does not answer to that host name. Use its address, or set PREFECT_UI_URL to"
                " the URL that you use, and restart `edgeproof up`."
            )
        own_pages = {host, self._public.netloc} - {""}
        if origin is not None and origin.lower().partition("://")[2] not in own_pages:
            return "This server takes no request from another site's page."
        return None

    def _spend(self, ticket: str) -> bool:
        issued, _, proof = ticket.partition(".")
        if not hmac.compare_digest(proof.encode(), _proof(self._password, issued).encode()):
            return False
        # An earlier server may have taken a ticket that is older than this one.
        oldest = max(self._started_ns, time.time_ns() - LINK_SECONDS * 10**9)
        if int(issued) < oldest or issued in self._spent:
            return False
        self._spent.add(issued)
        return True


def _proof(password: str, issued: str) -> str:
    return hmac.new(password.encode(), f"sign in {issued}".encode(), "sha256").hexdigest()[:32]


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
