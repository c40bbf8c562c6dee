"""A run's progress: a line for each computed or failed stage and, in a terminal, for the current one."""

import logging
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.text import Text
from sqlalchemy import Row, func, select

from edgeproof.db import stages
from edgeproof.db.connect import Database
from edgeproof.db.tables.core import attempt, stage
from edgeproof.scheduler.advance import Step
from edgeproof.scheduler.child import Listener

_STYLES = {logging.INFO: "", logging.WARNING: "yellow", logging.ERROR: "red"}


class Display(Listener):
    """It redraws only when there is news: a spinner would take time from the engine that is being timed."""

    def __init__(self, db: Database, run_id: int, console: Console | None = None) -> None:
        self._db, self._run_id = db, run_id
        self._console = console or Console(quiet=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._current = ""
        self._unserved: set[str] = set()
        with db.read() as connection:
            self._shown = {row.stage_id for row in stages.in_states(connection, run_id, "done", "failed")}
            self._total = connection.scalar(select(func.count()).where(stage.c.run_id == run_id))

    def __enter__(self) -> "Display":
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def news(self, step: Step) -> list[tuple[int, str]]:
        """Print what has happened since the last call, and return it with a logging level for each line."""
        lines = [self._line(row) for row in self._ended() if self._is_news(row)]
        for pool in sorted(step.unserved - self._unserved):
            advice = f"Start one with `edgeproof worker --pool {pool}`. Its stages wait for now."
            lines.append((logging.WARNING, f'Pool "{pool}" has no worker. {advice}'))
        self._unserved = step.unserved
        for level, line in lines:
            self._console.print(Text(line, _STYLES[level]), soft_wrap=True)
        self._current = step.local.name if step.local else "waiting for other workers"
        self._draw("")
        return lines

    def progress(self, fraction: float, text: str) -> None:
        self._draw(f"{fraction:.0%} ({text})")

    def _ended(self) -> list[Row[Any]]:
        ended = (stage.c.run_id == self._run_id) & stage.c.state.in_(("done", "failed"))
        with self._db.read() as connection:
            ids = set(connection.scalars(select(stage.c.stage_id).where(ended)))
            self._shown &= ids  # a retry opens a stage again
            seconds = select(func.sum(attempt.c.seconds)).where(attempt.c.stage_id == stage.c.stage_id)
            query = select(stage, seconds.scalar_subquery().label("seconds"))
            return [
                connection.execute(query.where(stage.c.stage_id == new)).one()
                for new in sorted(ids - self._shown)
            ]

    def _is_news(self, row: Row[Any]) -> bool:
        self._shown.add(row.stage_id)
        return not row.reused

    def _line(self, row: Row[Any]) -> tuple[int, str]:
        if row.state == "failed":
            return logging.ERROR, f"{self._count()} {row.name} failed (stage {row.stage_id}): {row.error}"
        return logging.INFO, f"{self._count()} {row.name}  {row.seconds or 0:.1f} s"

    def _count(self) -> str:
        return f"[{len(self._shown):>{len(str(self._total))}}/{self._total}]"

    def _draw(self, detail: str) -> None:
        line = Text(f"{self._count()} {self._current} {detail}", "dim", no_wrap=True, overflow="ellipsis")
        self._live.update(line, refresh=self._live.is_started)
