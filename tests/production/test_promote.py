"""Which file is in production, where one run has several."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from edgeproof.cli.app import main
from edgeproof.db import runs
from edgeproof.db.connect import connect
from edgeproof.production.files import find_file, find_shipment, model_file
from edgeproof.production.releases import release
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


def test_of_two_promotions_at_once_one_is_a_release_and_both_name_it(run_id):
    db = connect()
    files = [model_file(db, find_shipment(db, str(run_id), f"net/{name}")) for name in ("fp32", "fp16")]
    latest = [release(db, file, False)[0] for file in files][-1].release
    stale = files[0].model_copy(update={"release": 1})  # as each of the two found it, before either wrote
    with ThreadPoolExecutor(2) as threads:
        both = list(threads.map(lambda _: release(db, stale, False), range(2)))
    assert [file.release for file, _ in both] == [latest + 1] * 2
    assert sorted(file is before for file, before in both) == [False, True]


def test_production_is_scored_at_the_address_that_its_board_has_now(run_id):
    db = connect()
    assert main(["promote", str(run_id), "--candidate", "net/fp32"]) == 0
    first = runs.read(db, run_id)
    moved = first.protocol | {"targets": [first.protocol["targets"][0] | {"ssh": "me@new-board"}]}
    with db.write() as connection:
        runs.create(connection, study=first.study, protocol=moved, protocol_hash="", remeasure=False)
    file, protocol = find_file(db, first.study, None, None)
    assert (file.run_id, protocol.target("cpu").ssh) == (run_id, "me@new-board")
