"""On PYTHONPATH, this springs the traps of `tests.trapping` in edgeproof's child processes."""

import json
import os
import signal
import sys
import time
from pathlib import Path


def spring(name):
    for trap in Path(os.environ["TEST_TRAPS"]).glob("*.trap"):
        try:
            stage, action = json.loads(trap.read_text())
        except FileNotFoundError:  # released just now
            continue
        if not name.startswith(stage):
            continue
        if action == "bug":
            raise RuntimeError("a planted bug")
        if action == "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        if action == "dropped connection":
            trap.unlink()
            raise ConnectionResetError("a planted reset")
        trap.with_suffix(".writing").write_text(str(os.getpid()))
        trap.with_suffix(".writing").rename(trap.with_suffix(".pid"))
        while trap.exists():
            time.sleep(0.05)


if "edgeproof.scheduler.child_main" in " ".join(sys.orig_argv):
    from sqlalchemy import text

    from edgeproof.db import attempts

    publish = attempts.publish

    # The last moment: the work is done and its bytes are uploaded, but nothing is published.
    def trapped(store, attempt_id, *rest):
        query = text("SELECT name FROM ep_stage JOIN ep_attempt USING (stage_id) WHERE attempt_id = :id")
        with store.db.read() as connection:
            name = connection.scalar(query, {"id": attempt_id})
        spring(name)
        publish(store, attempt_id, *rest)

    attempts.publish = trapped
