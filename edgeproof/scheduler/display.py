"""A run's progress: a line for each round and each computed or failed stage, and what is running now."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import shorten

from rich.console import Console
from rich.live import Live
from rich.text import Text
from sqlalchemy import Connection, func, select

from edgeproof.db import plans, runs, stages
from edgeproof.db.connect import Database
from edgeproof.db.rows import StageRow
from edgeproof.db.tables.audit import AuditInfo
from edgeproof.db.tables.core import attempt, stage
from edgeproof.scheduler.advance import Step
from edgeproof.scheduler.child import Listener

QUICK_SECONDS = 20
LOG_SECONDS = 60  # where the output is no terminal, a long stage prints its progress this often
_STYLES = {logging.INFO: "", logging.WARNING: "yellow", logging.ERROR: "red"}


class Display:
    """It redraws only when there is news: a spinner would take time from the engine that is being timed.

    A quick stage gets no line, except now and then in a log file, as a sign of life.
    """

    def __init__(self, db: Database, run_id: int, console: Console | None = None) -> None:
        self._db, self._run_id = db, run_id
        self._console = console or Console(quiet=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._lock = threading.RLock()
        self._running: dict[str, str] = {}
        self._unserved: set[str] = set()
        self._total, self._summary, self._said_at = 0, "", time.monotonic()
        with db.read() as connection:
            self._shown = {row.stage_id for row in stages.in_states(connection, run_id, *stages.ENDED)}
            # A search starts by saying where it stands, or that its budget is too small.
            is_search = bool(runs.get(connection, run_id).protocol.get("search"))
            self._rounds = max(len(plans.summaries(connection, run_id)) - is_search, 0)

    def __enter__(self) -> "Display":
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._live.stop()
        if kind is KeyboardInterrupt and self._summary:
            self.say(self._summary)  # of a search, the best so far

    def news(self, step: Step) -> list[tuple[int, str]]:
        """Print what has happened since the last call, and return it with a logging level for each line."""
        lines, quick = [], set()
        for row, seconds in self._ended():
            if not row.reused:
                lines.append(self._line(row, seconds))
                is_silent = not self._live.is_started and time.monotonic() > self._said_at + QUICK_SECONDS
                if row.state == "done" and seconds < QUICK_SECONDS and not is_silent:
                    quick.add(lines[-1])
            if row.kind == "audit" and (facts := runs.info(self._db, self._run_id, "audit")):
                lines += [(logging.WARNING, text) for text in AuditInfo(**facts).provable]
        with self._db.read() as connection:
            summaries = plans.summaries(connection, self._run_id)
        for summary in summaries[self._rounds :]:
            if summary != self._summary:
                lines.append((logging.INFO, summary))
            self._summary = summary
        for pool in sorted(step.unserved - self._unserved):
            advice = f"Start one with `edgeproof worker --pool {pool}`. Its stages wait for now."
            lines.append((logging.WARNING, f'Pool "{pool}" has no worker. {advice}'))
        self._unserved, self._rounds = step.unserved, len(summaries)
        for level, line in lines:
            if (level, line) not in quick:
                self.say(line, level)
        self._draw()
        return lines

    def line_for(self, row: StageRow) -> tuple[int, str]:
        """The line of one stage that has ended, with its logging level."""
        with self._db.read() as connection:
            self._total = len(connection.execute(select(stage).where(stage.c.run_id == self._run_id)).all())
            return self._line(row, _seconds(connection, row.stage_id))

    def say(self, line: str, level: int = logging.INFO) -> None:
        self._said_at = time.monotonic()
        self._console.print(Text(line, _STYLES[level]), soft_wrap=True)

    @contextmanager
    def following(self, name: str) -> Iterator[Listener]:
        """A listener for a stage that this process runs."""
        self.show(name, "")
        try:
            yield _Follower(self, name, prints=not self._live.is_started)
        finally:
            with self._lock:
                del self._running[name]

    def show(self, name: str, detail: str) -> None:
        with self._lock:
            self._running[name] = detail
            self._draw()

    def _ended(self) -> Iterator[tuple[StageRow, float]]:
        with self._db.read() as connection:
            states = connection.execute(
                select(stage.c.stage_id, stage.c.state).where(stage.c.run_id == self._run_id)
            ).all()
            ids = {stage_id for stage_id, state in states if state in stages.ENDED}
            self._total = len(states)
            self._shown &= ids  # a retry opens a stage again
            for new in sorted(ids - self._shown):
                self._shown.add(new)
                if (row := stages.get(connection, new)).state == "done" or row.error:
                    yield row, _seconds(connection, new)

    def _line(self, row: StageRow, seconds: float) -> tuple[int, str]:
        if row.state == "failed":
            return logging.ERROR, f"{self._count()} {row.name} failed (stage {row.stage_id}): {row.error}"
        if row.state == "dropped":
            why = shorten(str(row.error), 90)
            return logging.WARNING, f"{self._count()} {row.name} is left out: {why}"
        return logging.INFO, f"{self._count()} {row.name}  {seconds:.1f} s"

    def _count(self) -> str:
        return f"[{len(self._shown):>{len(str(self._total))}}/{self._total}]"

    def _draw(self) -> None:
        with self._lock:
            lines = [f"{self._count()} {name} {detail}" for name, detail in self._running.items()]
            text = Text("\n".join(lines) or self._count(), "dim", no_wrap=True, overflow="ellipsis")
            self._live.update(text, refresh=self._live.is_started)


def _seconds(connection: Connection, stage_id: int) -> float:
    return connection.scalar(select(func.sum(attempt.c.seconds)).where(attempt.c.stage_id == stage_id)) or 0


class _Follower(Listener):
    def __init__(self, display: Display, name: str, prints: bool) -> None:
        self._display, self._name = display, name
        self._next_line = time.monotonic() + (LOG_SECONDS if prints else float("inf"))

    def progress(self, fraction: float, text: str) -> None:
        self._display.show(self._name, f"{fraction:.0%} ({text})")
        if time.monotonic() > self._next_line:
            self._next_line = time.monotonic() + LOG_SECONDS
            self._display.say(f"{self._name}: {fraction:.0%} ({text})")

    def notice(self, text: str) -> None:
        self._display.say(f"{self._name}: {text}", logging.WARNING)
