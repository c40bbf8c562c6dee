"""The audit as users meet it: the command, its page, and the stage in a study."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from PIL import ImageOps

from edgeproof.cli.app import main
from edgeproof.db import runs
from edgeproof.db.connect import connect
from edgeproof.db.store import Store
from edgeproof.db.tables.audit import image
from edgeproof.images.manifest import Manifest
from edgeproof.scheduler.advance import advance
from edgeproof.scheduler.child import Listener
from edgeproof.scheduler.execute import execute_stage
from edgeproof.scheduler.machine import Machine
from tests.browser import browser, open_page  # noqa: F401
from tests.data.images import audited, distinct, scene, write
from tests.support import rows, start_run, write_study

FILES = distinct(
    *(f"{split}/{label}/{i}.png" for split in ("train", "val", "test") for label in "ab" for i in (0, 1))
)
ODD = "test/b/<img src=x onerror=alert(1)> [red].png"


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "data", FILES | {ODD: ImageOps.mirror(scene(0))})


def test_a_near_duplicate_is_reported_and_only_an_identical_image_fails(root, capsys):
    assert main(["audit", str(root), "--json"]) == 0
    [leak] = json.loads(capsys.readouterr().out)["leaks"]
    assert (leak["path"], leak["match"], leak["kind"]) == (ODD, "train/a/0.png", "near_duplicate")

    assert main(["audit", str(write(root, {"val/a/same.png": 1}))]) == 1
    printed = capsys.readouterr().out
    assert "1 image has an identical one in another split." in printed
    assert "1 test image has a copy in train or val (20.0%)." in printed
    assert ODD in printed


def test_an_unreadable_image_is_bad_input_unless_it_is_to_be_skipped(root, tmp_path, capsys):
    write(root, {"test/a/bad.png": b""})
    assert main(["audit", str(root)]) == 2
    assert "test/a/bad.png: an empty file" in capsys.readouterr().err
    assert main(["audit", str(root), "--skip-unreadable"]) == 0
    assert "an empty file" in capsys.readouterr().out
    assert main(["audit", str(study(tmp_path, root, on_unreadable="skip"))]) == 0


def test_the_page_shows_every_copy_and_the_files_to_remove(root, tmp_path, browser, capsys):  # noqa: F811
    long = "موز_" + "x" * 60
    copies = {"train/b/flip.png": ImageOps.flip(scene(0)), "val/b/half.png": scene(0).reduce(2)}
    same = {f"train/{long}/0269_0288.png": 2, "train/b/again.png": 2}
    loose = distinct(*(f"train/loose{index}.png" for index in range(6)))
    write(root, copies | same | loose)
    file = tmp_path / "new/folder/pairs.html"
    assert main(["audit", str(root), "--html", str(file), "--json"]) == 0
    remove = json.loads(capsys.readouterr().out)["remove"]
    with open_page(browser, file, width=375) as page:
        first, conflict = page.locator(".card").first, page.locator(".card").last
        assert set(first.locator(".path").all_text_contents()) == {ODD, "train/a/0.png", *copies}
        assert sorted(first.locator(".wrong").all_text_contents()) == ["a", "b", "b", "b", "labels differ"]
        assert conflict.locator("bdi.wrong").all_text_contents() == ["b", "b", long]
        assert conflict.locator(".path bdi").all_text_contents() == ["موز"]
        assert page.locator("#remove li").all_text_contents() == remove == sorted(copies)
        assert "train/a/0.png" in page.locator("#conflicts").inner_text()
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        assert "loose5" not in page.locator(".summary").inner_text()
        page.emulate_media(media="print")
        assert "loose5" in page.locator(".summary").inner_text()
    for path in remove:
        (root / path).unlink()
    assert [leak.match for leak in audited(root).leaks] == ["train/a/0.png"]


def test_a_page_replaces_only_our_own_and_is_refused_before_the_audit(root, tmp_path, capsys):
    page = tmp_path / "page.html"
    for _ in range(2):
        assert main(["audit", str(root), "--html", str(page)]) == 0
        (root / ODD).unlink(missing_ok=True)
    page.write_text("my notes")
    assert main(["audit", str(tmp_path / "no data"), "--html", str(page)]) == 2
    assert "was edited" in capsys.readouterr().err
    assert page.read_text() == "my notes"


def test_names_are_utf8_under_an_ascii_locale_too(tmp_path):
    write(
        tmp_path / "dané",
        distinct(*(f"{split}/{name}/é.png" for split in ("train", "test") for name in ("a", "żółw"))),
    )
    code = "import sys; from edgeproof.cli.app import main; sys.exit(main(sys.argv[1:]))"
    printed = subprocess.run(
        [sys.executable, "-c", code, "audit", tmp_path / "dané", "--json", "--html", tmp_path / "page.html"],
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        capture_output=True,
    )
    assert printed.returncode == 0, printed.stderr.decode()
    assert json.loads(printed.stdout)["classes"] == ["a", "żółw"]


def study(folder, path, **settings):
    file = write_study(folder, path)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"dataset": {"path": str(path), **settings}}))
    return file


def run_audit(file, machine):
    run_id = start_run(file, machine)
    advance(connect(), run_id)
    stage = f"SELECT * FROM stages WHERE run_id = {run_id} AND kind = 'audit'"
    execute_stage(connect(), rows(stage)[0]["stage_id"], machine, Listener())
    return rows(stage)[0]


def test_the_stage_stops_or_drops_as_the_study_says_and_records_what_it_found(root, tmp_path, home, browser):  # noqa: F811
    write(root, {"test/a/same.png": 1, "train/a/bad.png": b""})
    paths = [*FILES, ODD, "test/a/same.png", "train/a/bad.png"]
    lines = [
        f"{path},{path.split('/')[1]},{path.split('/')[0]},{'dark' if path == ODD else ''}" for path in paths
    ]
    (root / "list.csv").write_text("\n".join(["path,label,split,light", *lines]))

    def view(columns, name, stage):
        found = rows(f"SELECT {columns} FROM {name} WHERE run_id = {stage['run_id']}")
        return {tuple(row.values()) for row in found}

    with Machine() as machine:
        stopped, dropped, kept = (
            run_audit(study(tmp_path, root / "list.csv", on_leak=on_leak, on_unreadable="skip"), machine)
            for on_leak in ("stop", "drop", "keep")
        )
    assert [stage["state"] for stage in (stopped, dropped, kept)] == ["failed", "done", "done"]
    assert "test/a/same.png = train/a/1.png" in stopped["error"]
    assert view("path, leaked", "leaks", kept) == {(ODD, True), ("test/a/same.png", True)}
    assert view("path, leaked", "leaks", dropped) == {(ODD, True), ("test/a/same.png", False)}
    assert view("path, kind", "audit_findings", dropped) == {
        ("train/a/bad.png", "unreadable"),
        ("train/a/1.png", "dropped"),
    }
    assert view("path, slice, value", "image_slices", kept) == {(ODD, "light", "dark")}
    everything = {(path, *path.split("/")[:2], None) for path in paths[:-1]}
    assert view('path, split, label, "group"', "images", kept) == everything
    assert {row[0] for row in everything} - {path for (path,) in view("path", "images", dropped)} == {
        "train/a/1.png"
    }
    # Only train differs between the two runs, so the other splits are stored once.
    with connect().read() as connection:
        assert len(connection.execute(image.select()).all()) == len(everything) + 3

    # The command stores nothing, but its page has the figures that the study's views have.
    file = study(tmp_path, root / "list.csv", on_leak="keep", on_unreadable="skip")
    assert main(["audit", str(file), "--html", str(tmp_path / "page.html")]) == 1
    with open_page(browser, tmp_path / "page.html") as page:
        shown = " ".join(page.locator(".facts, .summary p, figcaption :not(.path)").all_inner_texts())
    count = Counter(split for _, split in view("path, split", "images", kept))
    leaks = view("kind, similarity", "leaks", kept)
    near = [f"{similarity:.3f}" for kind, similarity in leaks if kind == "near_duplicate"]
    counts = len(view("label", "images", kept)), count["train"], count["val"], count["test"]
    assert re.findall(r"\d[\d.]*", shown) == [
        *map(str, (*counts, len(leaks) - len(near), len(leaks))),
        f"{100 * len(leaks) / count['test']:.1f}",
        *near,
    ]


def test_a_study_keeps_its_splits_on_another_machine_and_in_another_folder(tmp_path, home):
    def held_out(path, name="tiny"):
        shutil.rmtree(home / "splits", ignore_errors=True)
        stage = run_audit(write_study(tmp_path, path, name=name), machine)
        sha256 = runs.artifact(connect(), stage["run_id"], "audit", "test")
        return {item.path for item in Manifest.read(Store(connect()).fetch(sha256)).images}

    root = write(tmp_path / "data", distinct(*(f"{'ab'[index % 2]}/{index}.png" for index in range(10))))
    with Machine() as machine:
        first = held_out(root)
        # With other pictures under these names, a fresh draw would come out differently.
        write(root, {path: 100 + seed for seed, path in enumerate(sorted(first))})
        assert held_out(root, name="renamed") == first
        moved = root.rename(tmp_path / "moved")
        assert {item.path for item in audited(moved).manifest("test").images} != first
        assert held_out(moved, name="renamed") == first
