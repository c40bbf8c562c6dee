"""One machine as the hub: the Prefect server with its UI, the studies' worker, and a worker for stages."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from edgeproof.db.connect import connect
from edgeproof.errors import InputError, StageError
from edgeproof.flows import access, server
from edgeproof.flows.names import LOCAL_POOL
from edgeproof.flows.server_process import OWN_DATABASE, server_process
from edgeproof.system import settings


def up(host: str, port: int, slots: int, ready: Callable[[str, str, bool], None]) -> None:
    """Serve until stopped. `ready` hears the API's address, the form's, and whether the server is ours."""
    _require_chosen_password(host)
    db = connect()
    with _server(host, port) as (url, log, alive), server.session(url, log, quiet=False):
        from edgeproof.flows import deployments, relay, worker

        with relay.prefect_client() as client:
            form = server.deployment_page(url, deployments.prepare_studies(client))
        is_ours = log is not None
        with server.advertised(url, is_ours):
            worker.serve(
                db, LOCAL_POOL, slots, lambda _: ready(url, form, is_ours), with_studies=True, alive=alive
            )
        if not alive():
            raise StageError(f"The Prefect server stopped by itself. Its log is {log}")


def _require_chosen_password(host: str) -> None:
    """Other machines cannot read the password that we would generate."""
    password = access.chosen_password()
    if password is None and access.is_loopback(host):
        return
    if password is None or not password.partition(":")[2]:
        raise InputError(
            f"Whoever reaches a Prefect server can run code on its workers, so on {host} it needs a password."
            " Set PREFECT_API_AUTH_STRING to user:password, here and on every worker."
        )
    os.environ["PREFECT_API_AUTH_STRING"] = password


@contextmanager
def _server(host: str, port: int) -> Iterator[tuple[str, Path | None, Callable[[], bool]]]:
    """The server that PREFECT_API_URL names, or else our own. It may also name ours, not yet running."""
    if url := server.configured_url():
        named = urlsplit(url)
        is_ours = named.netloc.endswith(f":{port}") and (
            named.hostname == host or access.is_loopback(named.hostname or "")
        )
        if is_ours:
            server.bypass_proxy(named.hostname or host)
        if not is_ours or _answers(url):
            yield url, None, lambda: True
            return
    folder = settings.home() / "prefect"
    folder.mkdir(exist_ok=True)
    variables = {
        "PREFECT_SERVER_UI_API_URL": "/api",  # whichever address the browser came by
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # We stop a cancelled study's stages ourselves. Prefect's sweep, every 20 s by default, would also
        # cancel a stage of it that has just been retried, before that stage could reopen the study.
        "PREFECT_SERVER_SERVICES_CANCELLATION_CLEANUP_LOOP_SECONDS": "86400",
    }
    if not _has_database_setting():
        variables |= OWN_DATABASE
    with server_process(host, port, folder, variables) as (process, port):
        address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        address = f"[{address}]" if ":" in address else address
        yield f"http://{address}:{port}/api", folder / "server.log", lambda: process.poll() is None


def _has_database_setting() -> bool:
    """Whether the user has chosen a database for Prefect's own records."""
    names = ("PREFECT_SERVER_DATABASE_", "PREFECT_API_DATABASE_")
    return any(os.environ.get(name + key) for name in names for key in ("CONNECTION_URL", "DRIVER"))


def _answers(url: str) -> bool:
    try:
        server.reach(url)
    except server.NoAnswerError:
        return False
    return True
