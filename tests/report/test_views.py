"""The page, the terminal and Markdown, on a verdict with a thousand classes, some with awkward names."""

import base64
import io

import pytest
from markdown_it import MarkdownIt
from PIL import Image
from rich.console import Console

from edgeproof.report import html, markdown, terminal
from edgeproof.report.build import build_verdict
from edgeproof.verdict.schema import Failure, LeakPair
from tests.browser import browser, open_page  # noqa: F401
from tests.verdict.synthetic import make_evidence, make_holdout, make_protocol, make_trial, right_on

AWKWARD = ["<script>alert(1)</script>", "=1+1", '"><img src=x>', "[red]a|b[/]", "{{ 7 * 7 }}", "w" * 90]
N = 4000


@pytest.fixture(scope="module")
def verdict():
    leaks = [LeakPair(path="test/7.jpg", match=f"train/{AWKWARD[0]}.jpg", kind="near_duplicate")]
    classes = [*AWKWARD, *(f"class {index}" for index in range(1000 - len(AWKWARD)))]
    holdout = make_holdout(N, classes, leaked=[7], leaks=leaks, slices={AWKWARD[0]: (AWKWARD * N)[:N]})
    trials = [
        make_trial(
            holdout,
            f"{model}/{config}/orin/{precision}",
            [right_on(top1, N, [index, seed]) & (holdout.labels >= len(AWKWARD)) for seed in range(3)],
            p99 * speed,
        )
        for index, (model, top1, p99) in enumerate([("_large", 0.95, 80), ("模型", 0.93, 20)])
        for config in ("base", "long")
        for precision, speed in (("fp32", 1), ("int8", 0.5))
    ]
    evidence = make_evidence(
        holdout,
        trials,
        fields={"failures": [Failure(stage_id=3, stage="build", target="cpu", error=AWKWARD[2])]},
        configs=[{"name": "base"}, {"name": "long", "epochs": 30}],
        targets=[{"name": "orin"}, {"name": "cpu"}],
        requirements={"top1": 0.9, "p99_ms": 30},
    )
    return build_verdict(evidence)


@pytest.fixture(scope="module")
def page_file(verdict, tmp_path_factory):
    jpeg = io.BytesIO()
    Image.new("RGB", (9, 9), "teal").save(jpeg, "JPEG")
    thumbnails = {f"test/{index}.jpg": base64.b64encode(jpeg.getvalue()).decode() for index in range(N)}
    file = tmp_path_factory.mktemp("page") / "report.html"
    file.write_text(html.render(verdict, thumbnails), encoding="utf-8")
    return file


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_opens_offline_fits_its_window_and_keeps_names_as_text(browser, verdict, page_file, width):  # noqa: F811
    with open_page(browser, page_file, width) as page:
        assert page.locator("h2").first.inner_text() == verdict.targets[0].decision.headline
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("img.chart").count() == 3
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
        assert page.locator("script").count() == 0
        assert page.locator(".classes .name:visible").all_inner_texts()[: len(AWKWARD)] == AWKWARD
        assert page.locator(".classes .name:visible").count() < 20
        assert page.locator(".classes .name").count() == 1000
        assert page.locator(".matrix tbody tr").count() <= 14


def test_markdown_keeps_names_as_text(verdict):
    blocks = MarkdownIt("commonmark").enable("table").parse(markdown.render(verdict))
    texts = {token.content for block in blocks for token in block.children or () if token.type == "text"}
    assert {verdict.targets[0].decision.headline, *AWKWARD} <= texts


def test_the_terminal_keeps_names_as_text_and_ends_with_the_target_to_ship_on(verdict):
    console = Console(file=io.StringIO())
    terminal.show(verdict, console)
    printed = console.file.getvalue()
    assert all(name in printed for name in AWKWARD)
    assert printed.index(verdict.targets[1].decision.headline) < printed.index(
        verdict.targets[0].decision.headline
    )


def test_a_verdict_with_no_result_has_every_view():
    empty = build_verdict(make_evidence(None, [], make_protocol(["a"])))
    console = Console(file=io.StringIO())
    terminal.show(empty, console)
    for view in (console.file.getvalue(), markdown.render(empty), html.render(empty, {})):
        assert "Cannot tell yet" in view and "No result for a FP32" in view
