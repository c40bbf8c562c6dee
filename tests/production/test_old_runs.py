"""A file that an earlier release of edgeproof made can be promoted, and scored."""

import json
import lzma
from pathlib import Path

from edgeproof.cli.app import main
from edgeproof.scheduler.machine import Machine
from tests.production.support import add_pictures, score


def test_a_run_of_the_first_format_is_promoted_and_scored_on_another_machine(home, tmp_path, capsys):
    home.mkdir()
    stored = Path(__file__).parents[1] / "released/0001/edgeproof.db.xz"
    (home / "edgeproof.db").write_bytes(lzma.decompress(stored.read_bytes()))
    assert main(["promote", "1", "--candidate", "small/int8", "--json"]) == 0
    released = json.loads(capsys.readouterr().out)
    assert "no longer in" in released["warnings"][-1]  # its dataset is not here
    add_pictures(tmp_path / "field" / released["classes"][0], 0, range(5))
    with Machine() as machine:
        _, report = score("shelf", tmp_path / "field", machine)
    assert (report.sha256, report.n_labelled) == (released["sha256"], 5)
    assert not any("built anew" in note for note in report.notes)
