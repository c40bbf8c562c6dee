import subprocess
import sys
from datetime import datetime

import psycopg
import pytest
from sqlalchemy import update
from sqlalchemy.exc import IntegrityError

from edgeproof.db import attempts, checkpoints, leases, runs, stages
from edgeproof.db.connect import connect
from edgeproof.db.leases import LeaseLostError
from edgeproof.db.store import Store
from edgeproof.db.tables import scores
from edgeproof.db.tables.core import attempt
from edgeproof.errors import InputError
from tests.db.plans import claim, found, new_run, publish, put
from tests.support import rows


@pytest.fixture(autouse=True)
def short_leases(monkeypatch, request):
    """No lease runs out until PostgreSQL has been up for the length of one."""
    monkeypatch.setenv("EDGEPROOF_LEASE_SECONDS", "10")
    if "postgresql" in request.node.name:
        with psycopg.connect(request.getfixturevalue("postgres").new_database()) as connection:
            connection.execute("SELECT pg_sleep_until(pg_postmaster_start_time() + interval '10 s')")


def go_silent(db, attempt_id):
    with db.write() as connection:
        connection.execute(
            update(attempt).where(attempt.c.attempt_id == attempt_id).values(lease_until=datetime(2000, 1, 1))
        )
        runs.sweep(connection)


def states(db, run_id):
    with db.write() as connection:
        stages.promote(connection, run_id)
    return [
        row["state"] for row in rows(f"SELECT state FROM stages WHERE run_id = {run_id} ORDER BY stage_id")
    ]


def test_an_attempt_given_up_for_dead_cannot_overwrite_its_successor(database, tmp_path):
    _, stage, *_ = new_run(database)
    zombie = claim(database, stage, "key")
    go_silent(database, zombie)
    successor = claim(database, stage, "key")
    good, stale = put(database, tmp_path, b"good"), put(database, tmp_path, b"stale")

    with pytest.raises(LeaseLostError):
        publish(database, zombie, stale)
    publish(database, successor, good)
    with pytest.raises(LeaseLostError):
        publish(database, zombie, stale)
    with pytest.raises(LeaseLostError):
        leases.renew(database, zombie, None)
    with pytest.raises(LeaseLostError):
        checkpoints.save(Store(database), zombie, tmp_path / "upload")
    with pytest.raises(LeaseLostError), database.write() as connection:
        attempts.fail(connection, zombie, "late")

    assert rows("SELECT sha256 FROM artifacts") == [{"sha256": good}]
    assert rows(f"SELECT state, attempts FROM stages WHERE stage_id = {stage}") == [
        {"state": "done", "attempts": 2}
    ]


def test_a_renewed_lease_is_left_alone(database):
    run_id, stage, *_ = new_run(database)
    attempt_id = claim(database, stage, "key")
    with database.write() as connection:
        connection.execute(update(attempt).values(lease_until=datetime(2000, 1, 1)))
    leases.renew(database, attempt_id, "40%")
    with database.write() as connection:
        runs.sweep(connection)
    assert states(database, run_id)[0] == "running"


def test_a_dead_process_on_this_machine_loses_its_lease_at_once(database):
    code = "from edgeproof.system.processes import this_process; print(this_process())"
    dead = subprocess.check_output([sys.executable, "-c", code], text=True).strip()
    run_id, stage, *_ = new_run(database)
    claim(database, stage, "key")
    with database.write() as connection:
        connection.execute(update(attempt).values(process=dead))
        runs.sweep(connection)
    assert states(database, run_id)[0] == "ready"


def test_a_stage_that_keeps_losing_its_process_fails(database):
    run_id, stage, *_ = new_run(database)
    for _ in range(stages.MAX_LOSSES):
        go_silent(database, claim(database, stage, "key"))
    assert states(database, run_id) == ["failed", "blocked", "waiting"]
    assert "3 tries" in stages.read(database, stage).error


def test_one_key_has_one_running_attempt(database):
    claim(database, new_run(database)[1], "key")
    with pytest.raises(IntegrityError):
        claim(database, new_run(database)[1], "key")


def test_a_publication_that_breaks_half_way_shows_nothing(database, tmp_path):
    attempt_id = claim(database, new_run(database)[1], "key")

    def predictions():
        for index in range(6000):
            yield {"path": str(index), "label": "a", "predicted": "a", "confidence": 1.0, "label_rank": 1}
        raise MemoryError

    with pytest.raises(MemoryError):
        publish(database, attempt_id, put(database, tmp_path, b"x"), {scores.prediction: predictions()})
    assert found(database, "key") is None
    assert rows("SELECT * FROM predictions") == rows("SELECT * FROM artifacts") == []


def test_a_successor_resumes_from_the_last_checkpoint_and_only_that_one_is_kept(database, tmp_path):
    store, stage = Store(database), new_run(database)[1]
    first = claim(database, stage, "key")
    for epoch in (b"epoch 1", b"epoch 2"):
        (tmp_path / "checkpoint").write_bytes(epoch)
        checkpoints.save(store, first, tmp_path / "checkpoint")
    go_silent(database, first)
    second = claim(database, new_run(database)[1], "key")

    assert checkpoints.fetch(store, second).read_bytes() == b"epoch 2"
    assert len(rows("SELECT sha256 FROM ep_chunk")) == 1
    weights = put(database, tmp_path, b"weights")
    publish(database, second, weights)
    assert rows("SELECT sha256 FROM ep_chunk") == [{"sha256": weights}]


def test_retry_reopens_the_stage_what_waited_for_it_and_the_verdict(database, tmp_path):
    run_id, stage, blocked, verdict = new_run(database)
    attempt_id = claim(database, stage, "key")
    with database.write() as connection:
        attempts.fail(connection, attempt_id, "broken")
    assert states(database, run_id) == ["failed", "blocked", "waiting"]
    publish(database, claim(database, verdict, "verdict"), put(database, tmp_path, b"incomplete"))
    with database.write() as connection:
        assert runs.conclude(connection, run_id)
        assert not runs.conclude(connection, run_id)
        with pytest.raises(InputError, match=f"waits for: {stage} "):
            runs.retryable(connection, blocked)
        runs.reopen(connection, stage)
    assert states(database, run_id) == ["ready", "waiting", "waiting"]
    assert runs.read(database, run_id).state == "running"


def test_stopping_a_run_takes_its_leases_away(database):
    run_id, stage, *_ = new_run(database)
    attempt_id = claim(database, stage, "key")
    with database.write() as connection:
        runs.stop(connection, run_id, "cancelled")
    assert states(database, run_id) == ["cancelled"] * 3
    with pytest.raises(LeaseLostError):
        leases.renew(database, attempt_id, None)


def test_after_postgresql_restarts_everyone_has_time_to_renew(home, postgres, monkeypatch):
    monkeypatch.setenv("EDGEPROOF_DATABASE_URL", postgres.new_database())
    monkeypatch.setenv("EDGEPROOF_LEASE_SECONDS", "600")
    run_id, stage, *_ = new_run(connect())
    attempt_id = claim(connect(), stage, "key")
    postgres.stop()
    postgres.start()
    go_silent(connect(), attempt_id)
    assert states(connect(), run_id)[0] == "running"
