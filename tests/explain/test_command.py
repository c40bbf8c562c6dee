"""`explain` on a file whose behaviour is known: it answers "spot" to whatever is dark."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image

from edgeproof.bundle.loading import Bundle
from edgeproof.cli.app import main
from edgeproof.db.connect import connect
from edgeproof.errors import InputError
from edgeproof.production.explain_run import explain_protocol
from edgeproof.production.files import find_file
from edgeproof.report import explanation
from edgeproof.scheduler.machine import Machine
from tests.browser import browser, open_page  # noqa: F401
from tests.explain.spots import CLASSES, VIEW, detector, explain, part, write_parts
from tests.production.support import score
from tests.report.figures import not_in
from tests.support import QUICK_TIMING, rows, run_study, without_prefect, write_study


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spots")
    write_parts(folder, {"train": 12, "val": 25, "test": 40})
    onnx.save(detector(), folder / "detector.onnx")
    return folder


@pytest.fixture(autouse=True)
def home(folder, monkeypatch):
    monkeypatch.setenv("EDGEPROOF_HOME", str(folder / "home"))


@pytest.fixture(scope="module")
def machine(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGEPROOF_HOME", str(folder / "home"))
        with Machine() as machine:
            yield machine


@pytest.fixture(scope="module")
def found(folder, machine):
    view = VIEW.model_dump(mode="json", include={"resize", "mean", "std", "interpolation"})
    study = write_study(
        folder,
        None,
        models=[{"name": "net", "weights": "onnx:detector.onnx", "labels": CLASSES, "preprocessing": view}],
        configs=[{"name": "plain", "epochs": 0}],
        targets=[{"name": "cpu", "precisions": ["int8"], "timing": QUICK_TIMING, "threads": 1}],
        requirements={"max_missed": 0.2, "max_false_rejects": 0.2},
    )
    dataset = {"path": "data", "good": "good", "masks": "masks"}
    study.write_text(json.dumps(json.loads(study.read_text()) | {"dataset": dataset}))
    return explain(run_study(study, machine), machine)


def test_it_points_at_the_spots_and_finds_that_less_light_breaks_the_file(found):
    assert (found.method, found.precision, found.n_images) == ("class_activation", "int8", 50)
    assert found.pointing >= 0.85 and found.marked.near_by_chance < 0.06 and found.deletion.passed
    assert (found.marked.n_right, found.marked.n_survived, found.warnings) == (25, 0, [])
    assert all(shown.path.startswith("val/") for own in found.classes for shown in own.shown)
    ranges = {own.name: own for own in found.ranges}
    assert ranges["darker"].text == "holds down to 80% of this light" and ranges["darker"].is_weak
    assert ranges["turned"].text == "holds up to a turn of 15°, the most that was tried"
    assert "the light" in found.headline and found.next_study is None  # An ONNX file cannot be trained.

    where = f"run_id = {found.run_id} AND name = 'darker' AND level = 0.4"
    dark = rows(f'SELECT "precision", missed, false_rejects, holds, runtime FROM conditions WHERE {where}')
    assert sorted(tuple(row.values()) for row in dark) == [
        (precision, 0, 1, False, "onnxruntime") for precision in ("fp32", "int8")
    ]
    (row,) = rows(f"SELECT pointing, device FROM explanations WHERE run_id = {found.run_id}")
    assert row == {"pointing": found.pointing, "device": found.device} and "(CPU)" in found.device


def test_its_page_and_json_can_be_written_again(found, tmp_path, capsys, browser):  # noqa: F811
    page = tmp_path / "page.html"
    assert main(["report", str(found.run_id), "--html", str(page), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["pointing"] == found.pointing
    assert [printed["conditions"][3][key] for key in ("name", "level", "top1")] == ["darker", 0.4, 0.5]
    with open_page(browser, page, width=360) as opened:
        assert opened.evaluate("document.documentElement.scrollWidth") <= 360
        assert opened.locator("#range img").count() == 22 and opened.locator("#maps img").count() == 24
    hostile = found.model_copy(deep=True)
    hostile.classes[0].name = hostile.classes[0].shown[0].path = hostile.limits[0].label = "<script>"
    assert "<script>" not in explanation.render(hostile, {})


def test_its_page_in_the_home_replaces_one_that_an_earlier_release_wrote(found, folder):
    page = folder / "home" / "explanations" / f"run-{found.run_id}.html"
    page.parent.mkdir(exist_ok=True)
    page.write_text("an earlier page")
    assert main(["report", str(found.run_id), "--html", str(page)]) == 2  # named, it counts as the user's
    assert main(["report", str(found.run_id)]) == 0 and 'id="maps"' in page.read_text()


def test_its_page_takes_its_figures_from_the_views_that_it_names(found, tmp_path, browser):  # noqa: F811
    (file := tmp_path / "page.html").write_text(explanation.render(found, {}), "utf-8")
    with open_page(browser, file) as page:
        views = page.locator("footer code").all_inner_texts()[1:]
        cards = [" ".join(card.locator("p").all_inner_texts()) for card in page.locator(".card").all()]
        holds = page.locator(".card").evaluate_all("cards => cards.map(card => card.matches('.met'))")
        sentences = " ".join(page.locator(".decision li").all_inner_texts()[: len(found.findings)])
        limits = page.locator("#range .lead").inner_text()
        classes, pictures = (
            page.locator(parent).evaluate_all(
                f"all => all.map(one => [...one.querySelectorAll('{parts}')].map(part => part.textContent))"
            )
            for parent, parts in (("#maps h3", "bdi, span"), ("figcaption:has(.path)", ":scope > span"))
        )
    (summary,), conditions, figures = (
        rows(f"SELECT * FROM {view} WHERE run_id = {found.run_id}") for view in views
    )

    def of(section, *items):
        wanted = [(section, item) for item in items or [None]]
        return [(row["value"],) for row in figures if (row["section"], row["item"]) in wanted]

    by_level = {(row["precision"], row["name"], row["level"]): row for row in conditions}
    for level, card, is_met in zip(found.conditions, cards, holds, strict=True):
        own, fp32 = (by_level[precision, level.name, level.level] for precision in ("int8", "fp32"))
        stored = [f"{row[name]:.1%}" for name in ("missed", "false_rejects") for row in (own, fp32)]
        assert (re.findall(r"[\d.]+%", card), is_met) == (stored, own["holds"])
        item = f"int8/{level.name}/{level.level:g}"
        assert not_in(of("condition", item) + of("condition", item.replace("int8", "fp32")), card) == []
    assert not_in([summary.values(), *of("deletion"), *of("marked")], sentences) == []
    assert len(not_in([(0,)], sentences)) >= 9
    assert not_in(of("images") + of("limit", *(own.label for own in found.limits)), limits) == []
    assert [not_in(of("class", name), counts) for name, counts in classes] == [[], []]
    assert pictures and not any(not_in(of("picture", path), answer) for answer, path in pictures)


def test_the_bundle_has_the_map_and_the_range_and_score_holds_the_field_to_it(found, machine, tmp_path):
    bundle, field = tmp_path / "bundle", tmp_path / "field"
    assert main(["export", str(found.file_run_id), "--to", str(bundle), "--maps"]) == 0
    assert "down to 80% of this light" in (bundle / "README.md").read_text()

    pixels, mask = part(7, True)
    Image.fromarray(pixels).save(photo := tmp_path / "photo.png")
    script = [sys.executable, bundle / "classify.py", "--maps", tmp_path / "out", photo]
    assert "\treject\t" in subprocess.run(script, capture_output=True, text=True, check=True).stdout
    picture = np.asarray(Image.open(tmp_path / "out" / "000001-photo.png"))
    assert np.array_equal(picture, Bundle(bundle).heat_map(photo))
    tint = picture[..., 0].astype(int) - picture[..., 2]
    assert tint[mask].mean() > 80 > 10 > tint[~mask].mean()

    field.mkdir()
    for light, source, has_left in ((0.9, found.file_run_id, False), (0.7, bundle, True)):
        for seed in range(60):
            dim = part(5000 + seed, seed % 2 == 0)[0] * light
            Image.fromarray(dim.astype(np.uint8)).save(field / f"{seed}.png")
        report = score(source, field, machine)[1]
        assert report.drifted and report.out_of_range == ["darker"] * has_left
        assert ("down to 80% of this light" in report.reason) == has_left


def test_a_file_that_does_not_depend_on_the_marks_gets_a_warning_in_its_verdict(
    found, folder, machine, tmp_path, capsys, monkeypatch
):
    """Here the masks mark a harmless corner, so the answers survive without what they mark."""
    corner = np.zeros(VIEW.shape, bool)
    corner[:8, :8] = True
    for mask in (folder / "masks").iterdir():
        Image.fromarray(corner).save(tmp_path / mask.name)
    without_prefect(monkeypatch, machine)
    assert main(["explain", str(found.file_run_id), "--masks", str(tmp_path), "--json"]) == 0
    misled = json.loads(capsys.readouterr().out)
    assert misled["marked"]["ignores_marks"] and misled["pointing"] == 0 and misled["survivors"]
    assert main(["report", str(found.file_run_id), "--html", str(tmp_path / "verdict.html")]) == 0
    warning = "does not depend on the marked defects: with the defect painted out, 25 of 25"
    assert warning in capsys.readouterr().out
    assert warning in (tmp_path / "verdict.html").read_text().partition("</section>")[0]


def test_other_photographs_need_no_labels_and_never_get_a_namesakes_mask(found, folder, machine, tmp_path):
    for seed in range(1000, 1006):
        Image.fromarray(part(seed + 7000, True)[0]).save(tmp_path / f"spot{seed}.png")
    shutil.copy(folder / "data/test/spot/spot2000.png", tmp_path / "renamed.png")
    other = explain(found.file_run_id, machine, tmp_path)
    assert (other.n_images, other.marked.n_images, other.conditions[0].top1) == (7, 1, None)
    assert any("fair test score. That goes for 1 of" in note for note in other.notes)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"images": 0}, "--images is 0"),
        ({"masks": "none"}, "--masks"),
        ({"photographs": "none"}, "not exist"),
    ],
)
def test_a_mistake_is_named_before_any_stage_starts(found, tmp_path, keys, message):
    given = {"photographs": None} | {key: value and tmp_path / value for key, value in keys.items()}
    with pytest.raises(InputError, match=message):
        explain_protocol(connect(), *find_file(connect(), str(found.file_run_id)), **given)
