"""One message for a run that has news, sent through Apprise to the URLs in EDGEPROOF_ALERT_URLS.

Those URLs hold secrets. They are read from the environment only, and never shown, logged or stored.
"""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from prefect import get_run_logger
from prefect.exceptions import MissingContextError
from prefect.settings import get_current_settings
from sqlalchemy import insert, select, update

from edgeproof.db import runs
from edgeproof.db.connect import Database, now
from edgeproof.db.tables.release import alert
from edgeproof.flows import server
from edgeproof.production.news import News, news_of
from edgeproof.system.redact import redact

VARIABLE = "EDGEPROOF_ALERT_URLS"


def send_alerts(db: Database, run_id: int) -> None:
    """Tell a finished run's news, unless it has been told. Whoever sees a run end calls this."""
    with _never_failing():
        if not _urls():
            return
        run = runs.read(db, run_id)
        fresh = _claim(db, run_id, news_of(db, run))
        if not fresh:
            return
        # A target has one headline, whatever the number of reasons to tell it.
        first, *others = (
            one for at, one in enumerate(fresh) if not at or one.headline != fresh[at - 1].headline
        )
        command = f"For more, run: edgeproof {'status' if run.state == 'failed' else 'report'} {run_id}"
        paragraphs = [first.detail, *(f"{one.headline} {one.detail}" for one in others), command]
        if _send(f"{run.study}: {first.headline}", paragraphs, first.kind, run.flow_run_id):
            with db.write() as connection:
                ours = alert.c.news.in_([one.key for one in fresh])
                connection.execute(update(alert).where(ours).values(delivered=True))


def send_refusal(study: str, message: str, flow_run_id: str) -> None:
    """For a scheduled run that failed before it had an id, as when its dataset has gone."""
    with _never_failing():
        if _urls():
            _send(f"{study}: The run could not start.", [message], "failed", flow_run_id)


@contextmanager
def _never_failing() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its text may hold a URL, so only its kind is told.
        _warn(f"The alert could not be sent ({type(error).__name__}).")


def _warn(text: str) -> None:
    """On the terminal of a local run or a worker, and in the flow run's log."""
    print(text, file=sys.stderr)
    with suppress(MissingContextError):
        get_run_logger().warning("%s", text)


def _urls() -> list[str]:
    return os.environ.get(VARIABLE, "").split()


def _claim(db: Database, run_id: int, news: Sequence[News]) -> list[News]:
    """The news that is this caller's to tell. What an earlier run failed to deliver is tried again."""
    fresh = []
    with db.write() as connection:
        for one in news:
            this = alert.c.news == one.key
            told = connection.execute(select(alert).where(this)).one_or_none()
            if told and (told.delivered or told.run_id >= run_id):
                continue
            row = {"run_id": run_id, "kind": one.kind, "headline": one.headline, "sent_at": now(connection)}
            statement = update(alert).where(this) if told else insert(alert).values(news=one.key)
            connection.execute(statement.values(**row, delivered=False))
            fresh.append(one)
    return fresh


def _page(flow_run_id: str | None) -> list[str]:
    api = server.configured_url()
    # The temporary server of a local run keeps no logs, and is gone before anyone could follow a link.
    if not (api and flow_run_id and get_current_settings().logging.to_api.enabled):
        return []
    ui = (os.environ.get("PREFECT_UI_URL") or api).rstrip("/").removesuffix("/api")
    return [f"{ui}/v2/runs/flow-run/{flow_run_id}"]


def _send(title: str, paragraphs: list[str], kind: str, flow_run_id: str | None) -> bool:
    """Whether any receiver took it."""
    import apprise

    logging.getLogger("apprise").disabled = True  # its warnings quote the URLs
    tones = {"failed": apprise.NotifyType.FAILURE, "beats_production": apprise.NotifyType.SUCCESS}
    body, delivered = redact("\n\n".join([*paragraphs, *_page(flow_run_id)])), False
    for number, url in enumerate(_urls(), 1):
        receiver = apprise.Apprise()
        if not receiver.add(url):
            _warn(f"URL {number} of {VARIABLE} is not one that Apprise knows, so no alert was sent to it.")
        elif receiver.notify(
            body, title, tones.get(kind, apprise.NotifyType.WARNING), apprise.NotifyFormat.TEXT
        ):
            delivered = True
        else:
            _warn(f"The receiver at URL {number} of {VARIABLE} did not take the alert.")
    return delivered
