"""Finding the Prefect server, and talking to it without noise."""

import json
import logging
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass
from uuid import UUID

import httpx

from edgeproof.db import disk
from edgeproof.errors import InputError, first_line
from edgeproof.flows.access import is_loopback, own_password
from edgeproof.system import settings
from edgeproof.system.processes import is_alive_here, this_process
from edgeproof.system.redact import redact
from edgeproof.system.writing import replace_file

START_SECONDS = 300  # a cold start on a small board takes minutes
NO_SERVER = "No Prefect server is configured. Start one with `edgeproof up`, or set PREFECT_API_URL to yours."


class NoAnswerError(InputError):
    pass


def configured_url() -> str | None:
    """Prefect's own setting, or else the server that `edgeproof up` is running from this home."""
    from prefect.settings import get_current_settings

    return os.environ.get("PREFECT_API_URL") or get_current_settings().api.url or own_url()


def required_url() -> str:
    if url := configured_url():
        return url
    raise InputError(NO_SERVER)


def own_url() -> str | None:
    """The server of this home's `edgeproof up`, while that is running."""
    return _read_notice().get("url")


def started_url() -> str | None:
    """The same, unless `up` only joined a server that was already there."""
    notice = _read_notice()
    return notice["url"] if notice.get("is_ours") else None


@contextmanager
def advertised(url: str, is_ours: bool) -> Iterator[None]:
    """Let this home's other commands find the server."""
    notice = {"url": url, "is_ours": is_ours, "process": this_process()}
    replace_file(_notice(), json.dumps(notice).encode())
    try:
        yield
    finally:
        _notice().unlink(missing_ok=True)


def password_for(url: str, is_ours: bool = False) -> str | None:
    """As user:password. The one that we generate goes only to a server that this home has started."""
    from prefect.settings import get_current_settings

    ours = started_url()
    if is_ours or (ours and _is_same_server(url, ours)):
        return own_password()
    configured = get_current_settings().api.auth_string
    return os.environ.get("PREFECT_API_AUTH_STRING") or (
        configured.get_secret_value() if configured else None
    )


def client_environment(url: str) -> dict[str, str]:
    """The variables with which another process reaches that server."""
    reach(url)
    password = password_for(url)
    return {
        **os.environ,
        "PREFECT_API_URL": url,
        **({"PREFECT_API_AUTH_STRING": password} if password else {}),
    }


def describe() -> str:
    url = configured_url()
    if url is None:
        return "none configured: each run starts a temporary one"
    return f"{redact(url)} (Prefect {reach(url)})"


def reach(url: str, log: Path | None = None) -> str:
    """The server's version. Pass the `log` of a server that is still starting, to wait for it."""
    from prefect.settings import get_current_settings

    api = get_current_settings().api
    shown = redact(url)
    if shown != url:
        raise InputError(
            "PREFECT_API_URL holds a password, which Prefect would log. Use PREFECT_API_AUTH_STRING."
        )
    host = _host(url)
    if log or is_loopback(host) or url == own_url():
        bypass_proxy(host)
    user, _, password = (password_for(url, is_ours=bool(log)) or "").partition(":")
    try:
        answer = httpx.get(
            f"{url.rstrip('/')}/admin/version",
            auth=(user, password) if user or password else None,
            timeout=START_SECONDS if log else 20,
            verify=not api.tls_insecure_skip_verify,
        )
        if answer.status_code == httpx.codes.UNAUTHORIZED:
            raise InputError(
                f"The Prefect server at {url} wants a password. Set PREFECT_API_AUTH_STRING to its own."
            )
        return str(answer.raise_for_status().json())
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        if log:
            raise InputError(f"Prefect's server did not start. {_why_not_started(log, error)}") from None
        is_proxied = url.partition(":")[0] in getproxies() and not proxy_bypass(host)
        raise NoAnswerError(
            f"No Prefect server answers at {url}: {first_line(error)}\n"
            "Start it with `edgeproof up`, or correct PREFECT_API_URL, which ends in /api."
            + (f" The request went through your proxy: to avoid that, add {host} to no_proxy." * is_proxied)
        ) from None


@contextmanager
def session(url: str, log: Path | None = None, history: bool = True, quiet: bool = True) -> Iterator[None]:
    """Inside it, Prefect's calls go to that server. Without `history`, no logs are sent to it."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import (
        PREFECT_API_AUTH_STRING,
        PREFECT_API_URL,
        PREFECT_LOGGING_TO_API_ENABLED,
        temporary_settings,
    )

    reach(url, log)
    updates: dict[Any, Any] = {PREFECT_API_URL: url.rstrip("/"), PREFECT_LOGGING_TO_API_ENABLED: history}
    if password := password_for(url, is_ours=bool(log)):
        updates[PREFECT_API_AUTH_STRING] = password
    with temporary_settings(updates), _quiet() if quiet else nullcontext():
        try:
            yield
        finally:
            # Left to the end of the process, these would find the server gone, and print tracebacks.
            # In a thread with an event loop, such as a notebook's, `drain_all` would not wait.
            with ThreadPoolExecutor(1) as thread:
                for worker in (APILogWorker, EventsWorker):
                    thread.submit(worker.drain_all, timeout=10).result()


def deployment_page(url: str, deployment: UUID) -> str:
    return f"{url.rstrip('/').removesuffix('/api')}/v2/deployments/deployment/{deployment}"


def _is_same_server(first: str, second: str) -> bool:
    a, b = (url.lower().rstrip("/").replace("//localhost:", "//127.0.0.1:") for url in (first, second))
    return a == b


def _host(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def bypass_proxy(host: str) -> None:
    """A proxy cannot reach this machine's server, and must not see its password.

    This changes the environment, which Prefect's clients and our child processes all obey.
    """
    proxies = getproxies()
    direct = [name.strip() for name in proxies.pop("no", "").split(",") if name.strip()]
    if proxies and host not in direct and direct != ["*"]:
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join([*direct, host])


def _why_not_started(log: Path, error: Exception) -> str:
    if disk.is_nearly_full(log.parent):
        return disk.full_message()
    ending = redact(log.read_text(errors="replace")).strip()[-2000:]
    return (
        f"Its log ends:\n{ending}" if ending else f"Its log is empty, and asking it gave: {first_line(error)}"
    )


@contextmanager
def _quiet() -> Iterator[None]:
    from prefect.logging.configuration import setup_logging
    from prefect.logging.handlers import PrefectConsoleHandler

    def drop(record: logging.LogRecord) -> bool:
        return False

    setup_logging()
    with ExitStack() as restore:
        for name in ("", "prefect", "prefect.flow_runs", "prefect.task_runs"):
            for handler in logging.getLogger(name).handlers:
                if isinstance(handler, PrefectConsoleHandler):
                    handler.addFilter(drop)
                    restore.callback(handler.removeFilter, drop)
        yield


def _read_notice() -> dict[str, Any]:
    notice: dict[str, Any] = json.loads(_notice().read_bytes()) if _notice().exists() else {}
    return notice if notice and is_alive_here(notice["process"]) else {}


def _notice() -> Path:
    return settings.home() / "server.json"
