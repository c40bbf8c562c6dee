"""The page's figures agree with each other and with SQL, as a real browser shows them."""

import base64
import itertools
import lzma
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from edgeproof.db.connect import connect
from edgeproof.db.plans import PlannedCandidate, set_candidates
from edgeproof.db.tables.audit import leak
from edgeproof.db.tables.verdict import class_recall
from edgeproof.queries.evidence import load_evidence
from edgeproof.report import charts, html
from edgeproof.report.build import build_verdict
from edgeproof.report.rows import rows
from tests.browser import browser, open_page  # noqa: F401
from tests.report.figures import not_in
from tests.support import rows as query_home
from tests.verdict.synthetic import (
    in_sql,
    inspection_evidence,
    make_evidence,
    make_holdout,
    make_trial,
    released,
    right_on,
    with_production,
)


@pytest.fixture
def drawn(monkeypatch):
    """A chart is then its axes as drawn for a phone, in place of a picture."""

    def render(draw, height, narrow_height):
        axes = Figure(figsize=(3.9, narrow_height), layout="constrained").subplots()
        draw(axes, True)
        axes.figure.draw_without_rendering()
        return axes

    monkeypatch.setattr(charts, "render", render)


@pytest.fixture
def show(browser, tmp_path):  # noqa: F811
    """Opens a verdict's page, or a picture's SVG as a page of its own."""
    names = itertools.count()
    with ExitStack() as stack:

        def opened(content, width=1200):
            file = tmp_path / f"{next(names)}.html"
            file.write_text(content if isinstance(content, str) else html.render(content, {}), "utf-8")
            return stack.enter_context(open_page(browser, file, width))

        yield opened


def open_home(release, home):
    home.mkdir()
    stored = Path(__file__).parents[1] / "released" / release / "edgeproof.db.xz"
    (home / "edgeproof.db").write_bytes(lzma.decompress(stored.read_bytes()))


def texts_in(show, picture):
    """The frame of the chart that the browser chose, and each text with its box in the browser's font."""
    svg = base64.b64decode(picture.evaluate("image => image.currentSrc").partition(",")[2]).decode()
    frame, *texts = (
        (text.strip(), Bbox.from_bounds(box["x"], box["y"], box["width"], box["height"]))
        for text, box in show(svg)
        .locator("svg, text")
        .evaluate_all("all => all.map(one => [one.textContent, one.getBoundingClientRect()])")
    )
    return frame[1], texts


def verdict_of(timings, **requirements):
    holdout = make_holdout(200)
    trials = [
        make_trial(
            holdout, name, right_on(0.8 + 0.005 * (index % 3), 200), p99_ms, preprocess_ms=preprocess_ms
        )
        for index, (name, (p99_ms, preprocess_ms)) in enumerate(timings.items())
    ]
    return build_verdict(make_evidence(holdout, trials, requirements=requirements))


def to_chart(timings, **requirements):
    verdict = verdict_of(timings, **requirements)
    return verdict, verdict.targets[0], charts.model_colours(list(timings))


@pytest.mark.parametrize(("included", "times"), [(True, [14, 46.7]), (False, [3, 10])])
def test_the_charts_draw_the_limit_and_the_times_that_were_judged(drawn, included, times):
    verdict, target, colours = to_chart(
        {"a": (10, 4), "b": (3, 43.7)}, p99_ms=45, include_preprocessing=included
    )
    assert sorted(one.checks[0].value for one in target.candidates) == pytest.approx(times)
    for chart, size in ((charts.accuracy_against_latency, 7), (charts.latency_spread, 5)):
        axes = chart(verdict, target, colours)
        assert "at most 45 ms" in [text.get_text() for text in axes.texts]
        marks = [line.get_xdata()[0] for line in axes.lines if line.get_markersize() == size]
        assert sorted(marks) == pytest.approx(times)


def test_each_candidate_stands_on_the_side_of_the_limit_that_the_table_gives_it(show):
    page = show(verdict_of({"quick": (10, 4), "slow": (30, 43.7)}, p99_ms=45, include_preprocessing=True))
    boxes = dict(texts_in(show, page.locator("img.chart").first)[1])
    limit = boxes["at most 45 ms"].x1
    drawn = {name: "met" if boxes[f"{name} FP32"].x1 < limit else "missed" for name in ("quick", "slow")}
    listed = {name: page.locator(".needs tr", has_text=name).locator(".pill").inner_text() for name in drawn}
    assert drawn == listed == {"quick": "met", "slow": "missed"}


CROWDED = {f"{'a-long-name-' * 3}{index}": (10 + 0.2 * index, 1) for index in range(8)}


def test_on_a_phone_the_browser_cuts_off_no_text_and_the_numbers_are_explained(show):
    page = show(verdict_of(CROWDED, p99_ms=30, top1=0.5), width=360)
    assert "A number beside a mark is its row" in page.locator("#candidates-1 .caption").first.inner_text()
    for picture in page.locator("img.chart").all():
        frame, texts = texts_in(show, picture)
        assert picture.bounding_box()["width"] > 0.8 * frame.width  # or its text would be too small
        assert [text for text, box in texts if box.x0 < frame.x0 - 1 or box.x1 > frame.x1 + 1] == []
    texts = texts_in(show, page.locator("img.chart").first)[1]
    assert set("12345678") <= {text for text, _ in texts}
    numbers = [box for text, box in texts if text.isdigit()]
    assert not any(a.padded(-1).overlaps(b) for a, b in itertools.combinations(numbers, 2))


def test_on_a_phone_no_number_covers_a_point_or_another_and_the_legend_is_whole(drawn):
    axes = charts.accuracy_against_latency(*to_chart(CROWDED, p99_ms=30, top1=0.5))
    boxes = [text.get_window_extent() for text in axes.texts if text.get_text().isdigit()]
    points = axes.transData.transform(
        [line.get_xydata()[0] for line in axes.lines if line.get_markersize() == 7]
    )
    assert len(boxes) == len(points) == 8
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert not any(box.padded(4).contains(*point) for box in boxes for point in points)
    (legend,) = axes.figure.legends
    assert 0 <= legend.get_window_extent().x0 < legend.get_window_extent().x1 <= axes.figure.bbox.x1


@pytest.fixture(scope="module")
def verdict():
    """One model whose FP32 file is recommended. INT8 loses class0, and one image of it has leaked."""
    holdout = make_holdout(400, 4, leaked=[0])
    right = (holdout.labels != 0) | (np.arange(400) >= 80)
    trials = [
        make_trial(holdout, "net/base/orin/fp32", right),
        make_trial(holdout, "net/base/orin/int8", holdout.labels != 0),
    ]
    return build_verdict(make_evidence(holdout, trials, targets=[{"name": "orin"}]))


def test_sql_has_the_class_table_and_the_page_says_which_view_that_is(show, verdict):
    worst = rows(verdict)[class_recall][0]
    assert (worst["candidate"], worst["class_name"], worst["support"]) == ("net/base/orin/fp32", "class0", 99)
    assert worst["class_recall"] == pytest.approx(80 / 99)
    page = show(verdict)
    assert page.locator(".classes tbody tr").first.inner_text().split()[:3] == ["class0", "99", "80.8%"]
    assert page.locator("#errors-1 code").all_inner_texts()[1:3] == ["class_results", "verdict_classes"]


def leaky_verdict():
    """With leaks, slices, two models, two precisions and two seeds."""
    holdout = make_holdout(700, 7, leaked=range(0, 700, 9), slices={"shop": ["east", "west"] * 350})
    trials = [
        make_trial(
            holdout,
            f"{model}/base/orin/{precision}",
            [right_on(top1 - loss, 700, [index, seed, int(100 * loss)]) for seed in range(2)],
            10 + 7 * index,
            validation=[0.8, 0.9],
        )
        for index, (model, top1) in enumerate([("a", 0.86), ("b", 0.81)])
        for precision, loss in (("fp32", 0), ("int8", 0.02))
    ]
    needs = {"macro_top1": 0.7, "p99_ms": 30}
    return build_verdict(make_evidence(holdout, trials, targets=[{"name": "orin"}], requirements=needs))


def inspected():
    return build_verdict(inspection_evidence({"max_missed": 0.05, "min_answered": 0.8}, gap=3, photographs=2))


def against_production():
    holdout = make_holdout(900, 3)
    old = make_trial(holdout, "old", right_on(0.9, 900))
    old = replace(old, scored=[replace(old.scored[0], columns=np.arange(2))])
    evidence = make_evidence(holdout, [make_trial(holdout, "net", right_on(0.8, 900, 1))])
    return build_verdict(with_production(evidence, released(holdout.classes[:2]), old))


# For each row of each table: the table's views, the row's name and its other cells.
ROWS = """[...document.querySelectorAll("table tbody tr:not(.remark)")].map(row => [
    row.closest("table").dataset.views,
    ([...row.cells[0].querySelectorAll("bdi")].pop() ?? row.cells[0]).textContent,
    [...row.cells].slice(1).map(cell => cell.innerHTML.replace(/<[^>]*>/g, " ")).join(" ")])"""

QUOTED = "('judged', 'inspection', 'production')"


@pytest.mark.parametrize("make", [leaky_verdict, inspected, against_production])
def test_every_figure_is_in_the_view_that_the_page_names_in_a_row_of_the_same_name(show, make):
    verdict = make()
    page, query, target = show(verdict), in_sql(verdict), verdict.targets[0]
    names = {candidate.label: candidate.name for candidate in target.candidates}
    names["classes that both know"] = "production"

    def missing(views, name, text, rounding=0.5001):
        name = names.get(name, name)
        found = (row for view in views.split() for row in query(f"SELECT * FROM {view}"))
        own = [row[1:] for row in found if any(f"{cell}/".startswith(f"{name}/") for cell in row)]
        return [(name, figure) for figure in not_in(own, text, rounding)]

    shown = page.evaluate(ROWS)
    named = set(page.locator(".caption code").all_text_contents())
    assert len(shown) > 10 and all(views and set(views.split()) <= named for views, _, _ in shown)
    rounding = 1 if target.subject.inspection else 0.5001  # "at most" is rounded up
    assert [wrong for row in shown for wrong in missing(*row, rounding)] == []

    def about(label):
        """What a tile or a sentence about one candidate may quote."""
        own = f"candidate = '{names[label]}'"
        return [
            *query(f"SELECT required, measured, low, high, n_parts FROM requirements WHERE {own}"),
            *query(f"SELECT *, judged_p99_ms + preprocess_ms FROM candidates WHERE {own}"),
            *query(f"SELECT value, low, high FROM verdict_figures WHERE {own} AND section IN {QUOTED}"),
            *query(f"SELECT judged_top1 - (SELECT judged_top1 FROM candidates WHERE {own}) FROM candidates"),
            *query(
                "SELECT judged_p99_ms, (SELECT count(*) FROM candidates WHERE status = 'met') FROM candidates"
            ),
            (verdict.protocol["min_gain"], target.production and target.production.release),
        ]

    summary = " ".join(page.locator(".tiles dd, .decision h2, .reason").all_inner_texts())
    assert len(not_in([(0,)], summary)) >= 5
    assert not_in(about(target.subject.label), summary, 1) == []  # its bounds are rounded outwards
    others = [candidate.label for candidate in target.candidates if candidate is not target.recommended]
    for label, remark in zip(others, page.locator(".remark").all_inner_texts(), strict=True):
        assert not_in(about(label), remark) == []
    if make is leaky_verdict:  # With its leaks, a figure would be another.
        assert missing("verdict_classes", "class0", "100") and not missing("verdict_classes", "class0", "88")


def test_the_notes_and_the_rankings_sentence_take_their_figures_from_a_view(show):
    holdout = make_holdout(2100, 3, leaked=range(0, 2100, 9))
    trials = [
        make_trial(holdout, f"{model}/{config}/orin/fp32", [right_on(top1, 2100, s) for s in range(3)])
        for model, scores in {"a": (0.93, 0.81), "b": (0.85, 0.92)}.items()
        for config, top1 in zip("xy", scores, strict=True)
    ]
    configs = [{"name": "x"}, {"name": "y", "augment": "strong"}]
    verdict = build_verdict(make_evidence(holdout, trials, configs=configs))
    page, query = show(verdict), in_sql(verdict)
    for place, which in (("#notes li", "section = 'test'"), ("#ranking .lead", "figure = 'lead'")):
        text = " ".join(page.locator(place).all_inner_texts())
        assert len(not_in([(0,)], text)) >= 2
        assert not_in(query(f"SELECT value FROM verdict_figures WHERE {which}"), text) == []


@pytest.mark.parametrize(("included", "p99"), [(True, "14 ms"), (False, "10 ms")])
def test_with_no_limit_on_p99_the_tile_the_sentence_and_the_charts_give_one_figure(
    drawn, monkeypatch, included, p99
):
    verdict, target, colours = to_chart({"net": (10, 4)}, include_preprocessing=included)
    for chart, size in ((charts.accuracy_against_latency, 7), (charts.latency_spread, 5)):
        (mark,) = (line for line in chart(verdict, target, colours).lines if line.get_markersize() == size)
        assert f"{mark.get_xdata()[0]:g} ms" == p99
    words = f"{'including' if included else 'excluding'} 4 ms of preprocessing"
    assert f"a p99 of {p99} {words}" in target.decision.reason
    monkeypatch.setattr(charts, "render", lambda *_: None)
    assert f"<dt>p99 latency</dt><dd>{p99}</dd><dd>{words}</dd>" in html.render(verdict, {})


def test_a_search_has_its_table_and_its_account_in_views(show, home):
    open_home("af79209", home)
    dropped = [
        PlannedCandidate("small", "step9", "cpu", "int8", [0], "It fell behind.", 0.4567, 12.345),
        PlannedCandidate("small", "untrained-96px", "cpu", "fp32", [0], "It is too slow.", None, 345.6),
    ]
    with connect().write() as connection:
        set_candidates(connection, 5, 1, dropped)
    page = show(build_verdict(load_evidence(connect(), 5)))
    tried = query_home("SELECT * FROM planned_candidates WHERE run_id = 5")
    by_name = {f"{row['model']}/{row['config']} {row['precision'].upper()}": row for row in tried}
    shown = page.locator(".tried tbody tr").evaluate_all(
        "rows => rows.map(r => [...r.cells].map(c => c.innerText))"
    )
    assert len(shown) == len(tried) == 3
    for _, name, top1, p99, outcome in shown:
        row = by_name[name]
        assert (bool(top1), bool(p99)) == (row["val_top1"] is not None, row["p99_ms"] is not None)
        assert not_in([(row["val_top1"] or 0,)], top1) + not_in([(row["p99_ms"] or 0,)], p99) == []
        assert outcome == row["reason"] if row["reason"] else outcome.startswith("A finalist")
    *_, last = query_home("SELECT summary FROM rounds WHERE run_id = 5 ORDER BY round")
    assert page.locator("#search .lead").inner_text() == last["summary"]


def test_an_inspection_leads_with_its_rates_and_shows_every_missed_defect(show):
    verdict = inspected()
    page, target = show(verdict), verdict.targets[0]
    assert set(page.locator(".tiles dt").all_inner_texts()[:2]) == {"miss rate", "false-reject rate"}
    assert page.locator("section").nth(1).get_attribute("id") == "inspection-1"
    assert page.locator("#inspection-1 figure").count() == len(target.focus.missed) > 0
    row = page.locator("h3:has-text('10,000') + .scroll tbody tr").nth(1).inner_text().split()
    assert (row[0], float(row[1])) == ("1%", round(100 * target.subject.inspection.missed.value, 1))
    assert "`" not in page.locator("main").inner_text()


def test_the_focus_has_its_other_precisions_and_the_mistakes_of_its_worst_class(show, verdict):
    page = show(verdict)
    column = page.locator(".classes th").all_text_contents().index("recall in INT8") + 1
    assert page.locator(f".classes td:nth-child({column})").all_inner_texts()[:2] == ["0.0%", "100.0%"]
    assert page.locator(".classes .scale").inner_text().split() == ["0%", "50%", "100%"]
    gallery = page.locator("h3:has-text('Mistakes in its worst class') + .gallery")
    assert gallery.locator("figcaption b").all_inner_texts() == ["class0"] * 12
    assert "only one was judged" in page.locator("#ranking").inner_text()


def test_the_confidence_under_a_mistake_is_that_of_the_file_that_ships(show):
    holdout = make_holdout(200)
    trial = make_trial(holdout, "net", [right_on(0.8, 200)] * 2, validation=[0.7, 0.8])
    scored = [replace(one, confidence=np.full(200, (0.9, 0.57)[one.seed])) for one in trial.scored]
    page = show(build_verdict(make_evidence(holdout, [replace(trial, scored=scored)])))
    assert {text[-3:] for text in page.locator(".gallery .wrong").all_inner_texts()} == {"57%"}


def test_a_leak_is_shown_beside_its_closest_copy(show, home):
    open_home("0001", home)
    with connect().write() as connection:
        for known in connection.execute(leak.select()).mappings().all():
            for match, similarity in {"a": 0.91, "b": 0.99, "c": 0.95, "d": None}.items():
                connection.execute(
                    leak.insert().values({**known, "match": match, "similarity": similarity, "leaked": True})
                )
    page = show(build_verdict(load_evidence(connect(), 1)))
    assert page.locator("#leaks .path").all_inner_texts()[1:] == ["b"]
