"""The page, the terminal and Markdown, on a verdict with a thousand classes, some with awkward names."""

import base64
import io
import itertools
import re
import shutil
import subprocess

import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image
from rich.console import Console

from edgeproof.report import html, markdown, terminal
from edgeproof.report.build import build_verdict
from edgeproof.verdict.schema import Failure, LeakPair
from tests.browser import browser, open_page  # noqa: F401
from tests.verdict.synthetic import (
    make_evidence,
    make_holdout,
    make_protocol,
    make_trial,
    right_on,
    search_evidence,
)

ARABIC = "تفاح أحمر"
AWKWARD = [
    "<script>alert(1)</script>",
    "=1+1",
    '"><img src=x>',
    "[red]a|b[/]",
    "{{ 7 * 7 }}",
    "w" * 90,
    ARABIC,
]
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


@pytest.fixture(scope="module")
def crowded_file(tmp_path_factory):
    """Long names, every column that a table can have, and more candidates than fit side by side."""
    classes = [f"{'Long' * 11}{end}" for end in "AB"] + [ARABIC, *(f"class {index}" for index in range(12))]
    holdout = make_holdout(600, classes, leaked=[7], slices={"shop": [classes[0], ARABIC] * 300})
    models, configs = ["m" * 45, "small"], [f"config-number-{index}" for index in range(6)]
    trials = [
        make_trial(
            holdout,
            f"{model}/{config}/orin/{precision}",
            [
                right_on(0.9, 600, [index, seed])
                & (holdout.labels > 2 if precision == "int8" else np.arange(600) > 90)
                for seed in range(2)
            ],
            17.9 + index,
        )
        for index, (model, config) in enumerate(itertools.product(models, configs))
        for precision in ("fp32", "int8")
    ]
    needs = {"top1": 0.6, "top5": 0.6, "macro_top1": 0.6, "p99_ms": 45, "images_per_s": 1, "size_mb": 99}
    evidence = make_evidence(
        holdout,
        trials,
        fields={"search": search_evidence().search},
        configs=[{"name": name, "epochs": 1 + index} for index, name in enumerate(configs)],
        targets=[{"name": "orin"}],
        requirements=needs | {"include_preprocessing": True},
    )
    file = tmp_path_factory.mktemp("page") / "report.html"
    file.write_text(html.render(build_verdict(evidence), {}), encoding="utf-8")
    return file


# The tables whose right side is out of sight, by their first words.
CUT_OFF = """[...document.querySelectorAll("table")]
    .filter(table => table.offsetWidth > table.parentElement.clientWidth + 1)
    .map(table => table.className || table.innerText.slice(0, 30))"""
A4_WITHIN_MARGINS = {"width": 703, "height": 1032}


def test_on_a4_no_column_is_cut_off_and_closed_sections_are_printed(browser, crowded_file):  # noqa: F811
    with open_page(browser, crowded_file) as page:
        page.set_viewport_size(A4_WITHIN_MARGINS)
        page.emulate_media(media="print")
        assert page.evaluate(CUT_OFF) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= A4_WITHIN_MARGINS["width"]
        if not shutil.which("pdftotext"):
            return
        pdf = page.pdf(format="A4")
    text = subprocess.run(["pdftotext", "-", "-"], input=pdf, capture_output=True, check=True).stdout.decode()
    assert all(word in text for word in ("17.9", "recommended", '"min_gain"'))
    assert set(re.findall(r"class (\d+)", text)) == {str(index) for index in range(12)}


def test_long_names_wrap_and_an_arabic_one_leaves_its_figures_alone(browser, crowded_file):  # noqa: F811
    with open_page(browser, crowded_file, 1100) as page:
        assert page.evaluate(CUT_OFF) == []
        assert page.locator(".matrix tbody bdi").evaluate_all(
            "all => all.every(n => n.scrollWidth <= n.clientWidth)"
        )
        assert page.locator("td", has_text=f"{ARABIC} (-").first.locator("bdi").inner_text() == ARABIC
        page.set_viewport_size({"width": 360, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert set(page.evaluate(CUT_OFF)) <= {"matrix"}


def test_the_dark_theme_is_for_screens_only(browser, crowded_file):  # noqa: F811
    with open_page(browser, crowded_file) as page:
        for media, colour in (("screen", "rgb(20, 20, 20)"), ("print", "rgb(255, 255, 255)")):
            page.emulate_media(media=media, color_scheme="dark")
            assert page.evaluate("getComputedStyle(document.body).backgroundColor") == colour


def test_markdown_keeps_names_as_text(verdict):
    blocks = MarkdownIt("commonmark").enable("table").parse(markdown.render(verdict))
    texts = {token.content for block in blocks for token in block.children or () if token.type == "text"}
    assert {verdict.targets[0].decision.headline, *AWKWARD} <= texts


def test_markdown_has_no_table_wider_than_prefects_page_and_keeps_the_deciding_columns(verdict):
    lines = [
        line.strip("| ").split(" | ") for line in markdown.render(verdict).splitlines() if line[:1] == "|"
    ]
    assert max(map(len, lines)) == 5 and lines[0] == ["candidate", "top-1", "p99 ms", "prep. ms", "verdict"]


def test_the_terminal_keeps_names_as_text_and_ends_with_the_target_to_ship_on(verdict):
    console = Console(file=io.StringIO())
    terminal.show(verdict, console, full=True)
    printed = console.file.getvalue()
    assert all(name in printed for name in AWKWARD)
    assert printed.index(verdict.targets[1].decision.headline) < printed.index(
        verdict.targets[0].decision.headline
    )


def test_the_terminal_gives_the_answer_its_figures_and_the_next_command_in_a_few_lines():
    holdout = make_holdout(2000, leaked=[3])
    trials = [make_trial(holdout, f"net{index}", right_on(0.95 - index / 50, 2000)) for index in range(6)]
    console = Console(file=io.StringIO())
    terminal.show(
        build_verdict(make_evidence(holdout, trials, requirements={"top1": 0.9, "p99_ms": 30})), console
    )
    printed = console.file.getvalue()
    assert re.search(
        r"Ship net0 FP32.*95\.0%.* met.*14 ms.* met.*edgeproof export 1 --to", printed, re.DOTALL
    )
    assert len(printed.split()) < 100 and "leak" not in printed


def test_the_terminal_gives_the_accuracy_where_only_speed_is_required():
    holdout, console = make_holdout(2000), Console(file=io.StringIO())
    trials = [make_trial(holdout, "net", right_on(0.95, 2000))]
    terminal.show(build_verdict(make_evidence(holdout, trials, requirements={"p99_ms": 30})), console)
    assert "top-1 95.0%" in console.file.getvalue()


def test_a_verdict_with_no_result_has_every_view():
    empty = build_verdict(make_evidence(None, [], make_protocol(["a"])))
    console = Console(file=io.StringIO())
    terminal.show(empty, console)
    for view in (console.file.getvalue(), markdown.render(empty), html.render(empty, {})):
        assert "Cannot tell yet" in view and "No result for a FP32" in view
