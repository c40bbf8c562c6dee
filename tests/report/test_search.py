"""A search in the verdict, the terminal, Markdown and the page."""

import io
from dataclasses import replace

import pytest
from rich.console import Console
from ruamel.yaml import YAML

from edgeproof.report import html, markdown, terminal
from edgeproof.report.build import build_verdict
from edgeproof.study.schema import Study
from edgeproof.verdict.schema import Failure, Verdict
from tests.verdict.synthetic import search_evidence


def printed(verdict):
    console = Console(file=io.StringIO())
    terminal.show(verdict, console, full=True)
    return console.file.getvalue()


def codes(verdict):
    return [step.code for step in verdict.targets[0].decision.next_steps]


def test_every_view_has_the_account_and_the_page_and_card_have_every_reason():
    verdict = Verdict.model_validate_json(build_verdict(search_evidence()).model_dump_json())
    shown = printed(verdict)
    assert shown.index(verdict.targets[0].decision.headline) > shown.index(verdict.search.account)
    for view in (markdown.render(verdict), html.render(verdict, {})):
        assert verdict.search.account in view and "A finalist." in view
        assert all(one.reason in view for one in verdict.search.tried if not one.finalist)


def test_a_search_that_ran_out_gets_more_minutes_and_no_config_to_edit():
    verdict = build_verdict(search_evidence())
    assert codes(verdict) == ["more_photographs", "larger_budget"]
    assert "`minutes: 30`. It then trains for longer." in verdict.targets[0].decision.next_steps[1].text
    study = Study.model_validate(YAML().load(verdict.next_study))
    assert study.search.minutes == 30 and len(study.models) == 3
    assert [config.name for config in study.configs] == ["base"]


def test_a_search_that_stopped_early_is_not_offered_more_time():
    verdict = build_verdict(search_evidence(ran_out=False))
    assert codes(verdict) == ["more_photographs", "stronger_model"]
    assert "edgeproof find" not in printed(verdict) and verdict.next_study is None


@pytest.mark.parametrize(
    ("failures", "answer"),
    [
        ([], "none_qualifies"),
        ([Failure(stage_id=3, stage="fetch", target=None, error="offline")], "cannot_tell"),
    ],
)
def test_where_all_is_too_slow_none_qualifies_unless_a_stage_failed(failures, answer):
    verdict = build_verdict(replace(search_evidence(trained=False), failures=failures))
    assert verdict.targets[0].decision.answer == answer and not verdict.targets[0].incomplete
    assert verdict.search.account in printed(verdict)
