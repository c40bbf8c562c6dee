"""A requirement is met only where that is shown, and a broken file is never recommended."""

import io
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console

from edgeproof.report import errors, terminal
from edgeproof.report.build import build_verdict
from edgeproof.verdict.evidence import EarlierRuns
from tests.verdict.synthetic import make_evidence, make_holdout, make_trial, right_on

BOTH = [{"name": "orin", "precisions": ["fp32", "int8"]}]


def class_drop(per_class, before, now, limit):
    """The first of four classes goes from one recall to another. The others are at 90% under both files."""
    holdout = make_holdout(4 * per_class, 4)
    place = np.arange(4 * per_class) // 4 / per_class
    rights = (place < np.where(holdout.labels == 0, recall, 0.9) for recall in (before, now))
    trials = [make_trial(holdout, name, right) for name, right in zip(("old", "new"), rights, strict=True)]
    evidence = make_evidence(holdout, trials, baseline="old", requirements={"max_class_drop": limit})
    checks = {
        candidate.model: candidate.checks[0] for candidate in build_verdict(evidence).targets[0].candidates
    }
    assert checks["old"].status == "met"
    return checks["new"]


def test_a_class_that_falls_from_67_to_25_percent_is_not_called_within_5_points():
    check = class_drop(12, 8 / 12, 3 / 12, 0.05)
    assert (check.status, check.value) == ("not_established", pytest.approx(5 / 12))


@pytest.mark.parametrize(("now", "status"), [(0.9, "met"), (0.88, "met"), (0.6, "missed")])
def test_clear_class_drops_are_still_decided(now, status):
    assert class_drop(100, 0.9, now, 0.1).status == status


@pytest.mark.parametrize("with_fp32", [True, False])
def test_a_collapsed_int8_file_is_never_recommended(with_fp32):
    holdout = make_holdout(500)
    int8 = replace(make_trial(holdout, "net/base/orin/int8", right_on(0.5, 500), 2), collapsed=not with_fp32)
    trials = [int8, *[make_trial(holdout, "net/base/orin/fp32", right_on(0.9, 500))] * with_fp32]
    target = build_verdict(make_evidence(holdout, trials, targets=BOTH, prefer="speed")).targets[0]
    assert target.decision.candidate == ("net/base/orin/fp32" if with_fp32 else None)
    assert "collapsed" in target.named(str(int8.key)).remark


def test_a_floor_on_every_class_is_not_met_while_one_has_no_test_image():
    holdout = make_holdout(2000, leaked=range(4, 2000, 10))
    trials = [make_trial(holdout, "net", right_on(0.95, 2000))]
    verdict = build_verdict(make_evidence(holdout, trials, requirements={"worst_class_recall": 0.5}))
    assert not verdict.qualifies and "no test image" in verdict.targets[0].decision.reason


@pytest.mark.parametrize(("new", "answer"), [(0.85, "cannot_tell"), (0.97, "ship")])
def test_a_baseline_whose_timing_failed_is_replaced_only_by_a_file_that_would_replace_it_anyway(new, answer):
    holdout = make_holdout(2000)
    trials = [
        make_trial(holdout, "old", right_on(0.9, 2000), None),
        make_trial(holdout, "new", right_on(new, 2000, 1)),
    ]
    evidence = make_evidence(holdout, trials, baseline="old", requirements={"p99_ms": 30})
    assert build_verdict(evidence).targets[0].decision.answer == answer


def test_the_latency_is_from_frame_to_answer_unless_the_study_says_otherwise():
    holdout = make_holdout(200)
    trials = [make_trial(holdout, "net", right_on(0.9, 200), 73, preprocess_ms=61)]
    for more, qualifies in (({}, False), ({"include_preprocessing": False}, True)):
        evidence = make_evidence(holdout, trials, requirements={"p99_ms": 100, **more})
        assert build_verdict(evidence).qualifies == qualifies


def test_the_bounds_allow_for_the_files_that_earlier_runs_judged():
    holdout = make_holdout(1000)
    evidence = make_evidence(
        holdout, [make_trial(holdout, "net", right_on(0.92, 1000))], requirements={"top1": 0.9}
    )
    assert build_verdict(evidence).qualifies
    verdict = build_verdict(replace(evidence, history=EarlierRuns(9, {"orin": 9}, n_relabelled=6)))
    notes = " ".join(note.text for note in verdict.notes)
    assert not verdict.qualifies and "9 other files" in notes and "6 test labels changed" in notes
    console = Console(file=io.StringIO())
    terminal.show(verdict, console)
    assert all(words in console.file.getvalue() for words in ("9 other files", "6 test labels changed"))


def test_more_images_are_not_promised_to_settle_a_score_under_the_floor():
    holdout = make_holdout(300)
    evidence = make_evidence(
        holdout, [make_trial(holdout, "net", right_on(0.89, 300))], requirements={"top1": 0.9}
    )
    remark = build_verdict(evidence).targets[0].candidates[0].remark
    assert "would likely show it missed" in remark and "settle" not in remark


def test_a_conversion_that_changes_no_answer_says_so_without_an_interval():
    holdout = make_holdout(300, units=np.arange(300) // 10)
    trial = make_trial(holdout, "net", right_on(0.9, 300))
    evidence = make_evidence(holdout, [trial], fields={"references": {("net", "base"): trial.scored}})
    assert errors.steps(build_verdict(evidence).targets[0]).rows == [
        ["net", "PyTorch to FP32", "no answer changed"]
    ]


def test_two_precisions_are_compared_on_one_checkpoint_whichever_seeds_they_ship():
    holdout = make_holdout(400)
    seeds = [right_on(0.8, 400, seed) for seed in (0, 1)]
    fp32 = make_trial(holdout, "net/base/orin/fp32", seeds, validation=[0.9, 0.8])
    int8 = make_trial(holdout, "net/base/orin/int8", seeds, validation=[0.8, 0.9])
    (rival,) = (
        build_verdict(make_evidence(holdout, [fp32, int8], targets=BOTH)).targets[0].focus.disagreements
    )
    assert (seeds[0] != seeds[1]).any() and (rival.only_this, rival.only_other) == (0, 0)


def test_one_class_does_not_fill_the_gallery_of_mistakes():
    holdout = make_holdout(3000)
    right = (holdout.labels != 0) & (np.arange(3000) >= 30)
    mistakes = (
        build_verdict(make_evidence(holdout, [make_trial(holdout, "net", right)])).targets[0].focus.mistakes
    )
    assert len({mistake.label for mistake in mistakes}) == 10
