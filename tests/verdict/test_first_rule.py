"""Verdicts that the first release stored stay as they were given."""

import json
import lzma
from pathlib import Path

from edgeproof.cli.app import main
from tests.support import rows

RELEASED = Path(__file__).parents[1] / "released" / "0001"


def test_it_names_its_rule_and_exports_the_seed_that_it_named(home, tmp_path, capsys):
    home.mkdir()
    (home / "edgeproof.db").write_bytes(lzma.decompress((RELEASED / "edgeproof.db.xz").read_bytes()))
    views = json.loads(lzma.decompress((RELEASED / "views.json.xz").read_bytes()))
    given = max((row for row in views["verdicts"] if row["candidate"]), key=lambda row: row["run_id"])
    assert rows("SELECT DISTINCT rule, judge FROM verdicts") == [{"rule": 1, "judge": "recipe"}]

    assert main(["report", str(given["run_id"]), "--full"]) == 0
    printed = capsys.readouterr().out
    assert given["reason"] in printed and "made by an earlier rule" in printed
    assert main(["export", str(given["run_id"]), "--to", str(tmp_path / "bundle"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["seed"] == given["seed"]
