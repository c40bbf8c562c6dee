"""What users stored with a release opens, whole, in this one. Each folder here is named after its schema."""

import json
import lzma
from collections import Counter
from pathlib import Path

import pytest

from edgeproof import load
from edgeproof.cli.app import main
from edgeproof.db import runs
from edgeproof.db.connect import connect
from edgeproof.db.schema import REVISIONS
from edgeproof.scheduler.machine import Machine
from edgeproof.study.load import load_study
from tests.support import finish_run, picture, rows

FORMATS = sorted(Path(__file__).parent.glob("[0-9]*"))
# Format 0002 again, with more in it. Run 1 was promoted, 2 was held against it, 3 scored the field, 4 was for
# OpenCV and 5 was a search. `bundles.tar.xz` has the bundles of runs 1 and 4.
BUSY = Path(__file__).parent / "af79209"


def open_home(folder, home):
    home.mkdir()
    (home / "edgeproof.db").write_bytes(lzma.decompress((folder / "edgeproof.db.xz").read_bytes()))


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def released(request, home):
    open_home(request.param, home)
    return request.param


def test_todays_format_is_among_them():
    assert FORMATS[-1].name == REVISIONS[-1]


def test_the_study_file_means_what_it_did(released):
    (stored,) = rows("SELECT protocol FROM runs WHERE run_id = 1")
    then, now = json.loads(stored["protocol"]), load_study(released / "study.yaml").model_dump(mode="json")
    for key in ("name", "seeds", "baseline", "min_gain"):
        assert now[key] == then[key]
    then["requirements"].pop("include_preprocessing", None)  # its default has changed: see the changelog
    for key in ("calibration", "requirements"):
        assert then[key].items() <= now[key].items()


@pytest.mark.parametrize("folder", [*FORMATS, BUSY], ids=lambda folder: folder.name)
def test_every_view_shows_what_it_did(folder, home):
    open_home(folder, home)
    for view, expected in json.loads(lzma.decompress((folder / "views.json.xz").read_bytes())).items():
        columns = list(expected[0]) if expected else []
        found = [{column: row[column] for column in columns} for row in rows(f"SELECT * FROM {view}")]
        assert Counter(map(repr, found)) == Counter(map(repr, expected)), view


@pytest.mark.parametrize(
    "command",
    [
        "status shelf",
        "check",
        "report shelf --html report.html",
        "compare 1:small/fp32 2:small/int8",
        "diff 1 2",
        "export shelf --to bundle --precision int8 --for tensorrt",
    ],
)
def test_the_commands_read_it(released, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    assert main(command.split()) == 0


def test_the_commands_read_a_release_a_search_and_a_field_run(home, tmp_path, monkeypatch):
    open_home(BUSY, home)
    monkeypatch.chdir(tmp_path)
    reports = [f"report {run_id} --html {run_id}.html" for run_id in range(1, 6)]
    for command in (
        *reports,
        "check",
        "diff 1 2",
        "export shelf --to a",
        "export camera --to b",
        "export search --to c --candidate small/step1-32px",  # that search recommends nothing
        "promote 1",
    ):
        assert main(command.split()) == 0, command
    assert main(["report", "3", "--next-study", "next.yaml"]) == 2  # a field run has none
    searched = load(tmp_path / "c")
    assert searched.metrics["run_id"] == 5 and searched.predict(picture(0, 0)).label in searched.classes
    assert [load_study(file).name for file in sorted(BUSY.glob("*.yaml"))] == ["camera", "search", "shelf"]


def test_a_failed_stage_of_it_can_be_retried(released):
    engine = "run_id = 2 AND precision IS NOT NULL"  # both are built again, as they were built on another CPU
    with connect().write() as connection:
        for change in (
            f"UPDATE ep_stage SET state = 'blocked', result_id = NULL WHERE {engine}",
            f"UPDATE ep_stage SET state = 'failed' WHERE {engine} AND kind = 'build' AND precision = 'int8'",
            "UPDATE ep_run SET state = 'failed' WHERE run_id = 2",
        ):
            connection.exec_driver_sql(change)
        runs.reopen(
            connection,
            connection.exec_driver_sql("SELECT stage_id FROM ep_stage WHERE state = 'failed'").scalar(),
        )
        runs.drive(connection, 2)
    with Machine() as machine:
        assert finish_run(2, machine) == "done"
    assert len(rows("SELECT * FROM results WHERE run_id = 2 AND p99_ms > 0")) == 2
    assert rows("SELECT answer FROM verdicts WHERE run_id = 2") == [{"answer": "ship"}]
