"""Which file is in production, where one run has several."""

import pytest

from edgeproof.cli.app import main
from edgeproof.db import runs
from edgeproof.db.connect import connect
from edgeproof.production.files import find_file
from tests.support import QUICK_TIMING, rows, run_study, write_study


@pytest.fixture(scope="module")
def run_id(tmp_path_factory, shared_dataset):
    folder = tmp_path_factory.mktemp("promote")
    targets = [{"name": "cpu", "precisions": ["fp32", "fp16"], "timing": QUICK_TIMING, "threads": 1}]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGEPROOF_HOME", str(folder / "home"))
        yield run_study(write_study(folder, shared_dataset, targets=targets))


def test_the_printed_command_rolls_back_to_another_file_of_the_same_run(run_id, capsys):
    for precision in ("fp32", "fp16"):
        assert main(["promote", str(run_id), "--candidate", f"net/{precision}"]) == 0
    assert main(capsys.readouterr().out.split("To roll back: edgeproof ")[1].split()) == 0
    (current,) = rows('SELECT "release", candidate FROM releases WHERE in_production')
    assert current["release"] == 3 and current["candidate"].endswith("/fp32")


def test_production_is_scored_at_the_address_that_its_board_has_now(run_id):
    db = connect()
    assert main(["promote", str(run_id), "--candidate", "net/fp32"]) == 0
    first = runs.read(db, run_id)
    moved = first.protocol | {"targets": [first.protocol["targets"][0] | {"ssh": "me@new-board"}]}
    with db.write() as connection:
        runs.create(connection, study=first.study, protocol=moved, protocol_hash="", remeasure=False)
    file, protocol = find_file(db, first.study, None, None)
    assert (file.run_id, protocol.target("cpu").ssh) == (run_id, "me@new-board")
