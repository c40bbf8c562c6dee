"""What earlier releases of edgeproof made can be promoted, scored and exported."""

import json
import tarfile

import pytest

import edgeproof
from edgeproof.cli.app import main
from edgeproof.cli.score import show_field_report
from edgeproof.db.connect import connect
from edgeproof.scheduler.machine import Machine
from tests.production.support import add_pictures, score
from tests.released.test_released import BUSY, FORMATS, open_home


@pytest.fixture(scope="module")
def machine():
    return Machine()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, machine):
    """A home of the first format, a bundle of it, two bundles of the second format, and five photographs."""
    folder = tmp_path_factory.mktemp("old")
    open_home(FORMATS[0], folder / "home")
    for path in (FORMATS[0] / "bundle.tar.xz", BUSY / "bundles.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
    add_pictures(folder / "field/apple", 0, range(5))
    with pytest.MonkeyPatch.context() as patch, machine:
        patch.setenv("EDGEPROOF_HOME", str(folder / "home"))
        yield folder


def test_a_run_of_the_first_format_is_promoted_and_scored_on_another_machine(folder, machine, capsys):
    assert main(["promote", "1", "--candidate", "small/int8", "--json"]) == 0
    released = json.loads(capsys.readouterr().out)
    assert "no longer in" in released["warnings"][-1]  # its dataset is not here
    _, report = score("shelf", folder / "field", machine)
    assert (report.sha256, report.n_labelled) == (released["sha256"], 5)
    assert not any("built anew" in note for note in report.notes)

    page = folder / "home" / "scores" / f"run-{report.run_id}.html"
    page.parent.mkdir(exist_ok=True)
    page.write_text("as an earlier release left it")
    show_field_report(connect(), report, None, folder / "todo.csv", json=False)
    assert "</html>" in page.read_text("utf-8")
    assert "every photograph has a label already" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["bundle", "plain", "opencv"])
def test_an_old_bundle_predicts_scores_and_is_replaced(folder, machine, name):
    bundle, (_, report) = edgeproof.load(folder / name), score(folder / name, folder / "field", machine)
    labels = [bundle.predict(path).label for path in folder.glob("field/apple/*")]
    assert report.top1 == labels.count("apple") / 5 > 0
    with pytest.raises(edgeproof.InputError, match="Export it again"):
        edgeproof.repeat(bundle.folder, folder / "field")
    assert main(["export", "1", "--to", str(bundle.folder)]) == 0
    listed = {*json.loads((bundle.folder / "manifest.json").read_text())["files"], "manifest.json"}
    assert {str(path.relative_to(bundle.folder)) for path in bundle.folder.rglob("*.*")} == listed
