"""An inspection of a region in 12-bit frames, from its bundles to the field."""

import json
import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import edgeproof
from edgeproof.api.export import _derived_study, export, finished_run
from edgeproof.db import runs
from edgeproof.db.connect import connect
from edgeproof.production import field_page
from edgeproof.production.files import find_shipment
from edgeproof.production.news import news_of
from edgeproof.queries.stored import load_thumbnails
from edgeproof.scheduler.machine import Machine
from tests.browser import browser, open_page  # noqa: F401
from tests.bundle.test_bundles import script
from tests.production.support import score
from tests.support import QUICK_TIMING, computed, rows, run_study, without_prefect, write_study

CLASSES, REGION = ("free", "crack", "تآكل"), [50, 20, 40, 32]
KEYS = {
    "configs": [{"name": "quick", "epochs": 6, "image_size": 32, "augment": "none", "batch_size": 12}],
    "targets": [{"name": "cpu", "precisions": ["fp32"], "timing": QUICK_TIMING, "threads": 1}],
    "requirements": {"max_missed": 0.3, "max_false_rejects": 0.3, "min_answered": 0.5},
}


def add_frames(folder, label, seeds):
    """Only the region's brightness tells the class, and not always. The rest is the same for every class."""
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        rng = np.random.default_rng([label, seed])
        frame = rng.uniform(0, 4095, (64, 128))
        blotches = rng.normal(1200 + 700 * label + rng.normal(0, 250), 350, (8, 10))
        frame[20:52, 50:90] = blotches.repeat(4, 0).repeat(4, 1)
        Image.fromarray(frame.clip(0, 4095).astype(np.uint16)).save(folder / f"{seed}.png")


@pytest.fixture(scope="module")
def machine():
    return Machine()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, machine):
    folder = tmp_path_factory.mktemp("inspection")
    for start, (split, count) in enumerate({"train": 16, "val": 25, "test": 25}.items()):
        for label, name in enumerate(CLASSES):
            add_frames(folder / "data" / split / name, label, range(100 * start, 100 * start + count))
    study = write_study(folder, folder / "data", **KEYS)
    keys = json.loads(study.read_text())
    study.write_text(json.dumps(keys | {"dataset": keys["dataset"] | {"good": "free", "region": REGION}}))
    with pytest.MonkeyPatch.context() as patch, machine:
        patch.setenv("EDGEPROOF_HOME", str(folder / "home"))
        without_prefect(patch, machine)
        run_study(study, machine)
        yield folder


@pytest.mark.parametrize(
    "application", [None, "opencv", "deepstream", pytest.param("triton", marks=pytest.mark.slow)]
)
def test_every_applications_script_repeats_the_stored_decisions(folder, application):
    bundle = edgeproof.load(export("1", folder / str(application), candidate="net", application=application))
    assert bundle.camera.levels[1] < 5000 and list(bundle.camera.region) == REGION
    stored = {
        row["path"]: (row["decision"], row["defect"] or "free") for row in bundle.table("predictions.csv")
    }
    assert {"pass", "reject"} <= {decision for decision, _ in stored.values()}
    lines = [
        line.split("\t") for line in script(bundle.folder / "classify.py", folder / "data/test").splitlines()
    ]
    assert {os.path.relpath(line[0], folder / "data"): (line[1], line[3]) for line in lines} == stored
    for path, expected in stored.items():
        found = bundle.predict(np.asarray(Image.open(folder / "data" / path)))
        assert (found.decision, found.label) == expected
    with pytest.raises(edgeproof.InputError, match="cannot hold the region"):
        bundle.predict(np.zeros((32, 40), np.uint16))
    assert "Passed" in script(bundle.folder / "selftest.py")
    if application == "deepstream":
        assert "src-crop=50:20:40:32" in (bundle.folder / "README.md").read_text("utf-8")
        assert "output-tensor-meta=1" in (bundle.folder / "nvinfer.txt").read_text()


def test_a_file_from_folds_is_judged_on_every_fold_for_another_application(folder, machine):
    keys = json.loads((folder / "study.yaml").read_text()) | {"name": "folded", "seeds": [1, 0]}
    keys["configs"][0]["epochs"], keys["dataset"]["folds"] = 1, 2
    (folder / "folded.yaml").write_text(json.dumps(keys))
    run_id = run_study(folder / "folded.yaml", machine)
    shipment = find_shipment(connect(), str(run_id), "net")
    derived = finished_run(connect(), _derived_study(connect(), replace(shipment, seed=0), "opencv"))
    parts = "SELECT n_parts FROM requirements WHERE requirement = 'max_missed' AND run_id = {}"
    assert rows(parts.format(derived)) == rows(parts.format(run_id)) == [{"n_parts": 132}]
    assert {name.split()[0] for name in computed(derived)}.isdisjoint({"fine_tune", "export", "folds"})
    readme = export(str(derived), folder / "folded", candidate="net").folder / "README.md"
    assert "That is over 2 folds" in readme.read_text("utf-8")


def test_score_decides_as_the_bundle_does(folder, machine):
    bundle = edgeproof.load(export("1", folder / "scored", candidate="net"))
    run_id, report = score(bundle.folder, folder / "data/test", machine)
    decided = rows(f"SELECT path, decision, defect FROM field_predictions WHERE run_id = {run_id}")
    assert {(f"test/{row['path']}", row["decision"], row["defect"] or "") for row in decided} == {
        (row["path"], row["decision"], row["defect"]) for row in bundle.table("predictions.csv")
    }
    assert [rate.change.value for rate in report.rates[:2]] == [0, 0] and not report.drifted
    assert news_of(connect(), runs.read(connect(), run_id)) == []


@pytest.fixture(scope="module")
def line(folder, machine):
    """A run on photographs among which many cracks look like good parts."""
    add_frames(shutil.copytree(folder / "data/test", folder / "line") / "crack", 0, range(900, 1000))
    add_frames(folder / "line", 1, range(2000, 2006))
    return score("1", folder / "line", machine)


def test_the_alert_leads_with_the_misses(line):
    (news,) = news_of(connect(), runs.read(connect(), line[0]))
    assert re.match(
        r"The miss rate is \S+ in the field, clearly above .* The false-reject rate is", news.headline
    )


def test_the_field_page_fits_a_phone_and_paper_and_its_figures_are_in_views(folder, line, browser):  # noqa: F811
    run_id, report = line
    file = folder / "field.html"
    thumbnails = load_thumbnails(connect(), run_id)
    file.write_text(field_page.render(report, thumbnails, folder / "todo.csv"), "utf-8")
    with open_page(browser, file, 390) as page:
        text, views = page.inner_text("body"), page.locator("footer code").all_inner_texts()[1:]
        figures = " ".join(page.locator(".decision, td, figcaption > :not(.path)").all_inner_texts())
        overflow = "[...document.querySelectorAll('html, .scroll')].some(e => e.scrollWidth > e.clientWidth)"
        assert page.locator(".found").count() and not page.evaluate(overflow)
        page.set_viewport_size({"width": 700, "height": 990})
        page.emulate_media(media="print")
        assert not page.evaluate(overflow) and page.locator("details").count() == 0
    assert "todo.csv" in text and "`" not in text

    cells = [
        cell
        for view in views
        for row in rows(f"SELECT * FROM {view} WHERE run_id = {run_id}")
        for cell in row.values()
    ]
    values = [abs(cell) for cell in cells if isinstance(cell, float)]
    known = {text for value in values for text in (f"{100 * value:.1f}", f"{value:.3f}")}
    shown = set(re.findall(r"\d+\.\d+", figures))
    assert len(shown) > 30 and shown <= known, shown - known
