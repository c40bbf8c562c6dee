"""A receiver of alerts, and ways to drive the commands of the second month without a Prefect server."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from edgeproof.db.connect import connect
from edgeproof.planning.rounds import record
from edgeproof.production.field_run import field_protocol, load_field_report
from edgeproof.production.files import find_file
from tests.support import finish_run, picture

SECRET = "s3cret-path"


@contextmanager
def receiver():
    """An Apprise URL on this machine, and the list of the messages that reach it."""
    messages = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(500 if "broken" in self.path else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"json://127.0.0.1:{server.server_port}/{SECRET}", messages
        finally:
            server.shutdown()


def add_pictures(folder, label, seeds, change=lambda image: image):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        change(picture(label, seed)).save(folder / f"{label}-{seed}.png")


def score(source, photographs, machine, expect="done"):
    """The run's id and its report."""
    db = connect()
    protocol = field_protocol(*find_file(db, str(source), None, None), photographs, here=True)
    with db.write() as connection:
        run_id = record(connection, protocol, remeasure=False)
    assert finish_run(run_id, machine) == expect
    return run_id, load_field_report(db, run_id)
