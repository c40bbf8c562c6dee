import numpy as np
import pytest

from edgeproof.report.build import build_verdict
from edgeproof.stats.classic import wilson, z_score
from edgeproof.verdict.schema import Verdict
from tests.verdict.synthetic import make_evidence, make_holdout, make_protocol, make_trial, right_on, shipped

N = 5000
HOLDOUT = make_holdout(N)
BOTH = [{"name": "orin", "precisions": ["fp32", "int8"]}]


def verdict_on(*models, holdout=HOLDOUT, **keys):
    """Each model is a name, its top-1 and its p99."""
    trials = [
        make_trial(holdout, name, right_on(top1, len(holdout.paths), seed), p99)
        for seed, (name, top1, p99) in enumerate(models)
    ]
    return build_verdict(make_evidence(holdout, trials, **keys))


def statuses(candidate):
    return {check.requirement: check.status for check in candidate.checks}


def notes(verdict):
    return "\n".join(f"{note.about} {note.text}" for note in verdict.notes)


def test_the_accurate_one_is_too_slow_and_the_fast_one_is_not_established():
    verdict = verdict_on(
        ("large", 0.942, 45),
        ("medium", 0.918, 24),
        ("small", 0.906, 18),
        requirements={"top1": 0.9, "p99_ms": 30},
    )
    target = verdict.targets[0]
    large, medium, small = target.candidates
    assert statuses(large) == {"top1": "met", "p99_ms": "missed"}
    assert statuses(medium) == {"top1": "met", "p99_ms": "met"}
    assert statuses(small) == {"top1": "not_established", "p99_ms": "met"}
    assert verdict.qualifies and target.recommended is medium
    assert target.decision.headline == "Ship medium FP32 on orin."

    more = small.checks[0].more_images
    assert (
        wilson(0.906, N + 0.9 * more, z_score(0.05 / 3))[0]
        < 0.9
        <= wilson(0.906, N + more, z_score(0.05 / 3))[0]
    )
    assert "Faster, but its top-1 is not established" in target.decision.also[0]
    assert f"about {more:,} more test images" in target.decision.also[0]
    assert all(one.pareto for one in target.candidates)
    assert Verdict.model_validate_json(verdict.model_dump_json()) == verdict


@pytest.mark.parametrize(
    ("other", "baseline", "winner"),
    [
        ((0.900, 10), None, "big"),  # clearly behind
        ((0.927, 10), None, "other"),  # within min_gain
        ((0.924, 10), None, "big"),  # not told apart, which concedes nothing
        ((0.929, 19.8), None, "big"),  # no faster than two builds of one model differ
        ((0.933, 30), "big", "big"),
        ((0.937, 20), "big", "big"),  # ahead, but not shown to be by min_gain
        ((0.960, 30), "big", "other"),
        ((0.933, 10), "big", "other"),  # as good, and clearly faster
        ((0.924, 10), "big", "big"),  # faster, but not shown to be as good
    ],
)
def test_the_rule(other, baseline, winner):
    target = verdict_on(("big", 0.93, 20), ("other", *other), baseline=baseline).targets[0]
    assert target.recommended.model == winner
    assert target.decision.headline.startswith("Keep the baseline" if winner == baseline else "Ship")


def test_a_baseline_that_misses_a_requirement_is_not_kept():
    target = verdict_on(
        ("old", 0.95, 40), ("new", 0.93, 20), baseline="old", requirements={"p99_ms": 30}
    ).targets[0]
    assert target.recommended.model == "new"
    assert "The baseline, old FP32, does not qualify" in target.decision.reason


def test_a_wide_gap_is_not_given_away_for_want_of_seeds():
    good = make_trial(HOLDOUT, "good", [right_on(0.95, N), right_on(0.94, N)], 20)
    erratic = make_trial(HOLDOUT, "erratic", [right_on(0.9, N), right_on(0.6, N)], 5)
    target = build_verdict(make_evidence(HOLDOUT, [good, erratic])).targets[0]
    assert target.recommended.model == "good"
    assert "5.0 points behind: more than the margin" in target.decision.also[0]


@pytest.mark.parametrize(("top1", "answer"), [(0.85, "none_qualifies"), (0.902, "cannot_tell")])
def test_no_winner_is_an_answer(top1, answer):
    verdict = verdict_on(("a", top1, 10), ("b", 0.8, 5), requirements={"top1": 0.9})
    assert verdict.targets[0].decision.answer == answer and not verdict.qualifies
    assert "a FP32 is nearest" in verdict.targets[0].decision.reason


@pytest.mark.parametrize(
    ("requirement", "met", "missed"),
    [
        ("top5", 0.95, 0.995),
        ("macro_top1", 0.85, 0.95),
        ("worst_class_recall", 0.8, 0.95),
        ("fp32_kept", 0.95, 0.99),
        ("p99_ms", 15, 13),
        ("images_per_s", 100, 150),
        ("size_mb", 13, 11),
    ],
)
def test_each_requirement_can_be_met_and_missed(requirement, met, missed):
    trials = [
        make_trial(HOLDOUT, "net/base/orin/fp32", right_on(0.93, N), 20),
        make_trial(HOLDOUT, "net/base/orin/int8", right_on(0.9, N), 10),
    ]
    for limit, status in ((met, "met"), (missed, "missed")):
        evidence = make_evidence(HOLDOUT, trials, targets=BOTH, requirements={requirement: limit})
        assert statuses(build_verdict(evidence).targets[0].candidates[1]) == {requirement: status}


def test_the_latency_is_from_frame_to_answer_unless_the_study_says_otherwise():
    trials = [make_trial(HOLDOUT, "a", right_on(0.9, N), 73, preprocess_ms=61)]
    for needs, status, found in (({}, "missed", 134), ({"include_preprocessing": False}, "met", 73)):
        verdict = build_verdict(make_evidence(HOLDOUT, trials, requirements={"p99_ms": 100, **needs}))
        (check,) = verdict.targets[0].candidates[0].checks
        assert (check.status, check.value, verdict.qualifies) == (status, found, status == "met")


@pytest.mark.parametrize(
    ("timing", "advice"),
    [
        ({"p99_ms": 25.8}, "near the limit"),
        ({"p99_upper_ms": None}, "too few timings"),
        ({"p99_ms": None}, "finish"),
    ],
)
def test_a_latency_without_a_clear_bound_is_not_established(timing, advice):
    trial = make_trial(HOLDOUT, "a", right_on(0.9, N), **timing)
    (target,) = build_verdict(make_evidence(HOLDOUT, [trial], requirements={"p99_ms": 30})).targets
    assert target.decision.answer == "cannot_tell" and advice in target.candidates[0].remark
    assert "--remeasure" not in target.model_dump_json()


def test_a_cpu_never_stands_in_for_the_target_to_ship_on():
    targets = [{"name": "orin", "runtime": "tensorrt"}, {"name": "cpu", "precisions": ["fp32"]}]
    trial = make_trial(HOLDOUT, "a/base/cpu/fp32", right_on(0.95, N))
    verdict = build_verdict(make_evidence(HOLDOUT, [trial], targets=targets))
    assert [target.decision.answer for target in verdict.targets] == ["cannot_tell", "ship"]
    assert not verdict.qualifies
    assert verdict.targets[0].incomplete == ["No result for a FP32, a FP16 and a INT8."]


def test_losing_seeds_never_settles_a_recipe_nor_losing_a_branch_the_study():
    survivor = make_trial(HOLDOUT, "a", right_on(0.95, N), missing_seeds=[1, 2])
    for judge, answer in (("recipe", "cannot_tell"), ("file", "ship")):
        evidence = make_evidence(HOLDOUT, [survivor], requirements={"top1": 0.9, "judge": judge})
        (target,) = build_verdict(evidence).targets
        assert (target.decision.answer, target.incomplete) == (answer, ["a FP32 lacks seeds 1 and 2."])

    protocol = make_protocol(["a", "lost"], requirements={"top1": 0.9})
    evidence = make_evidence(HOLDOUT, [make_trial(HOLDOUT, "a", right_on(0.5, N))], protocol)
    assert build_verdict(evidence).targets[0].decision.answer == "cannot_tell"


def test_a_failed_audit_still_gets_a_verdict():
    verdict = build_verdict(make_evidence(None, [], make_protocol(["a"])))
    assert not verdict.qualifies and verdict.test is None


def test_leaks_are_left_out_and_the_verdict_says_if_they_change_it():
    holdout = make_holdout(N, leaked=range(2000))
    trial = make_trial(holdout, "a", np.r_[np.ones(2000, bool), right_on(0.87, 3000)])
    verdict = build_verdict(make_evidence(holdout, [trial], requirements={"top1": 0.9}))
    (candidate,) = verdict.targets[0].candidates
    assert (candidate.top1.value, candidate.top1_with_leaks.value) == pytest.approx((0.87, 0.922))
    assert not verdict.qualifies
    assert "the verdict would change: Ship a FP32" in notes(verdict)
    assert "the verdict is the same" in notes(verdict_on(("a", 0.9, 9), holdout=make_holdout(N, leaked=[3])))
    assert not verdict_on(("a", 0.99, 9), holdout=make_holdout(50, leaked=range(50))).qualifies


def test_an_open_candidate_whose_estimates_pass_is_nearer_than_one_whose_do_not():
    verdict = verdict_on(
        ("short", 0.899, 10), ("close", 0.95, 25.9), requirements={"top1": 0.9, "p99_ms": 30}
    )
    assert "close FP32 is nearest" in verdict.targets[0].decision.reason


def test_models_are_not_ranked_on_leaked_images_alone():
    models = ("a", 0.99, 9), ("b", 0.5, 9)
    assert verdict_on(*models, holdout=make_holdout(50, leaked=range(50))).ranking is None
    assert verdict_on(*models, holdout=make_holdout(50, leaked=range(5))).ranking.standings[0].model == "a"


def test_copies_of_test_images_cannot_establish_a_requirement():
    trial = make_trial(HOLDOUT, "a", np.tile(right_on(0.92, 250), 20))
    for units, qualifies in ((None, True), (np.arange(N) % 250, False)):
        verdict = build_verdict(
            make_evidence(make_holdout(N, units=units), [trial], requirements={"top1": 0.9})
        )
        assert verdict.qualifies == qualifies
    assert "only 250 independent units" in notes(verdict)


def test_top5_is_not_judged_with_five_classes():
    verdict = verdict_on(("a", 0.9, 9), holdout=make_holdout(N, 5), requirements={"top5": 0.99})
    assert verdict.targets[0].candidates[0].top5 is None
    assert "top-5 requirement is not judged" in notes(verdict)


def test_a_collapse_a_slow_int8_and_doubtful_timings_are_named():
    trials = [
        make_trial(HOLDOUT, "net/base/orin/fp32", right_on(0.93, N), 20, flags=["noisy"]),
        make_trial(HOLDOUT, "net/base/orin/fp16", right_on(0.93, N), 10, flags=["emulated"]),
        make_trial(HOLDOUT, "net/base/orin/int8", right_on(0.4, N), 10, flags=["throttled"]),
    ]
    verdict = build_verdict(make_evidence(HOLDOUT, trials, targets=[{"name": "orin", "runtime": "tensorrt"}]))
    assert verdict.targets[0].recommended.precision == "fp16"
    for expected in (
        "['net INT8'] It has collapsed",
        "['net INT8'] INT8 is no faster than FP16",
        "['net INT8'] The device throttled",
        "['net FP16'] This device only emulates",
        "['net FP32'] The timings were noisy",
    ):
        assert expected in notes(verdict)


def test_where_recipes_are_judged_the_bundle_checks_its_seed_by_itself():
    scores = [right_on(top1, N, seed) for seed, top1 in enumerate([0.95] * 7 + [0.89])]
    trial = make_trial(HOLDOUT, "a", scores, validation=[0.9] * 7 + [0.91])
    shipment, warnings = shipped(
        make_evidence(HOLDOUT, [trial], requirements={"top1": 0.9, "judge": "recipe"})
    )
    assert (shipment.recommended, shipment.seed, shipment.own.status) == (True, 7, "missed")
    assert "By itself, seed 7 does not qualify" in warnings[0]


@pytest.mark.parametrize(
    ("second", "words"), [(0.9, "is beyond noise"), (0.928, "is not told apart from noise")]
)
def test_the_reason_says_whether_the_lead_is_real(second, words):
    assert f"over b FP32 {words}" in verdict_on(("a", 0.93, 10), ("b", second, 10)).targets[0].decision.reason


def test_one_seed_is_a_caveat_only_where_recipes_are_compared():
    assert "about these checkpoints" in notes(verdict_on(("a", 0.93, 10), ("b", 0.9, 10)))
    assert "seed" not in notes(verdict_on(("a", 0.93, 10)))


def test_a_class_with_only_leaked_test_images_is_named():
    holdout = make_holdout(N, leaked=range(4, N, 10))
    verdict = verdict_on(("a", 0.9, 9), holdout=holdout, requirements={"worst_class_recall": 0.5})
    assert "say nothing of class4" in notes(verdict)


def test_no_accuracy_is_traded_for_a_gain_that_noisy_timings_could_fake():
    for flags, winner in (([], "quick"), (["noisy"], "best")):
        trials = [
            make_trial(HOLDOUT, "best", right_on(0.93, N), 10, flags=flags),
            make_trial(HOLDOUT, "quick", right_on(0.927, N, 1), 9),
        ]
        assert build_verdict(make_evidence(HOLDOUT, trials)).targets[0].recommended.model == winner


def test_an_erratic_top_score_does_not_shelter_a_clear_loser():
    scores = {"erratic": ([0.90, 0.94, 0.96], 30), "steady": ([0.93] * 3, 20), "poor": ([0.9] * 3, 10)}
    trials = [
        make_trial(HOLDOUT, name, [right_on(top1, N, seed) for seed, top1 in enumerate(seeds)], p99)
        for name, (seeds, p99) in scores.items()
    ]
    assert build_verdict(make_evidence(HOLDOUT, trials)).targets[0].recommended.model == "steady"


def test_a_bundle_claims_no_requirement_on_leaked_images_alone():
    holdout = make_holdout(N, leaked=range(N))
    evidence = make_evidence(
        holdout, [make_trial(holdout, "a", right_on(0.99, N))], requirements={"top1": 0.9}
    )
    shipment, warnings = shipped(evidence, "a")
    assert (shipment.own.status, shipment.own.checks) == ("not_established", [])
    assert "leaked images alone" in warnings[-1]


def test_a_bundle_says_that_its_verdict_is_incomplete():
    trials = [make_trial(HOLDOUT, "a", right_on(0.95, N))]
    for models, warnings in (
        (["a"], []),
        (["a", "lost"], ["The verdict is incomplete. No result for lost FP32."]),
    ):
        evidence = make_evidence(HOLDOUT, trials, make_protocol(models))
        assert shipped(evidence)[1] == warnings


def test_engines_timed_at_a_lower_gpu_clock_are_named():
    clocks = {"heavy": 918, "level": 900, "light": 510}
    trials = [make_trial(HOLDOUT, name, right_on(0.9, N), gpu_mhz=mhz) for name, mhz in clocks.items()]
    assert "['light FP32'] The GPU ran at a lower clock" in notes(
        build_verdict(make_evidence(HOLDOUT, trials))
    )
