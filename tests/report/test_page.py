"""The page's figures agree with each other, and with SQL."""

import itertools
import lzma
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from edgeproof.db.connect import connect
from edgeproof.db.tables.audit import leak
from edgeproof.db.tables.verdict import class_recall
from edgeproof.queries.evidence import load_evidence
from edgeproof.report import charts, html
from edgeproof.report.build import build_verdict
from edgeproof.report.rows import rows
from tests.verdict.synthetic import make_evidence, make_holdout, make_trial, right_on


@pytest.fixture
def drawn(monkeypatch):
    """A chart is then its axes as drawn for a phone, in place of a picture."""

    def render(draw, height, narrow_height):
        axes = Figure(figsize=(3.9, narrow_height), layout="constrained").subplots()
        draw(axes, True)
        axes.figure.draw_without_rendering()
        return axes

    monkeypatch.setattr(charts, "render", render)


def target_of(timings, **requirements):
    holdout = make_holdout(200)
    trials = [
        make_trial(
            holdout, name, right_on(0.8 + 0.005 * (index % 3), 200), p99_ms, preprocess_ms=preprocess_ms
        )
        for index, (name, (p99_ms, preprocess_ms)) in enumerate(timings.items())
    ]
    verdict = build_verdict(make_evidence(holdout, trials, requirements=requirements))
    return verdict.targets[0], charts.model_colours(list(timings))


@pytest.mark.parametrize(("included", "times"), [(True, [14, 46.7]), (False, [3, 10])])
def test_the_charts_draw_the_limit_and_the_times_that_were_judged(drawn, included, times):
    target, colours = target_of({"a": (10, 4), "b": (3, 43.7)}, p99_ms=45, include_preprocessing=included)
    assert sorted(one.checks[0].value for one in target.candidates) == pytest.approx(times)
    for chart, size in ((charts.accuracy_against_latency, 7), (charts.latency_spread, 5)):
        axes = chart(target, colours)
        assert "at most 45 ms" in [text.get_text() for text in axes.texts]
        marks = [line.get_xdata()[0] for line in axes.lines if line.get_markersize() == size]
        assert sorted(marks) == pytest.approx(times)


def test_on_a_phone_no_number_covers_a_point_or_another_and_the_legend_is_whole(drawn):
    timings = {f"{'a-long-name-' * 3}{index}": (10 + 0.2 * index, 1) for index in range(8)}
    axes = charts.accuracy_against_latency(*target_of(timings, p99_ms=30, top1=0.5))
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


def test_sql_has_the_class_table_and_the_page_says_which_view_that_is(verdict):
    worst = rows(verdict)[class_recall][0]
    assert (worst["candidate"], worst["class_name"], worst["support"]) == ("net/base/orin/fp32", "class0", 99)
    assert worst["class_recall"] == pytest.approx(80 / 99)
    page = html.render(verdict, {})
    assert all(
        text in page for text in ("<b>80.8%</b>", "verdict_classes", "class_results", "recall in INT8")
    )
    assert "There is no ranking" in page and "only one was judged" in page


def test_the_focus_has_its_other_precisions_and_the_mistakes_of_its_worst_class(verdict):
    focus = verdict.targets[0].focus
    assert [one.other_recalls for one in focus.classes[:2]] == [{"int8": 0}, {"int8": 1}]
    assert [one.label for one in focus.worst_class_mistakes] == ["class0"] * 12


def test_a_leak_is_shown_beside_its_closest_copy(home):
    home.mkdir()
    stored = Path(__file__).parents[1] / "released" / "0001" / "edgeproof.db.xz"
    (home / "edgeproof.db").write_bytes(lzma.decompress(stored.read_bytes()))
    with connect().write() as connection:
        for known in connection.execute(leak.select()).mappings().all():
            for match, similarity in {"a": 0.91, "b": 0.99, "c": 0.95, "d": None}.items():
                connection.execute(
                    leak.insert().values({**known, "match": match, "similarity": similarity, "leaked": True})
                )
    assert [pair.match for pair in build_verdict(load_evidence(connect(), 1)).test.leaks] == ["b"]
