"""The verdict is about the one file that each candidate would ship."""

from dataclasses import replace

import numpy as np
import pytest

from edgeproof.bundle.shipment import plan_shipment
from edgeproof.errors import InputError
from edgeproof.report.build import build_verdict
from edgeproof.report.candidates import standing
from edgeproof.report.rows import rows, tables
from edgeproof.verdict.schema import Failure
from tests.verdict.synthetic import make_evidence, make_holdout, make_protocol, make_trial, right_on, shipped

N = 1500
HOLDOUT = make_holdout(N)


def trial(name, scores, p99_ms=10.0, holdout=HOLDOUT, **keys):
    right = [right_on(top1, len(holdout.paths), [len(name), seed]) for seed, top1 in enumerate(scores)]
    return make_trial(holdout, name, right, p99_ms, **keys)


def target_of(*trials, holdout=HOLDOUT, **keys):
    return build_verdict(make_evidence(holdout, trials, **keys)).targets[0]


def test_a_file_six_points_over_the_floor_ships_where_its_recipe_is_open():
    holdout = make_holdout(1519)
    trials = [trial("best", [0.761, 0.744, 0.778], holdout=holdout)]
    trials += [trial(f"other{index}", [0.6, 0.62, 0.64], holdout=holdout) for index in range(8)]
    by_file = target_of(*trials, holdout=holdout, requirements={"top1": 0.7})
    assert by_file.decision.headline == "Ship best FP32 on orin."
    assert "top-1 76.1% (at least 73.2%" in by_file.decision.reason
    assert "3 seeds average 76.1% (SD 1.7)" in by_file.decision.reason
    by_recipe = target_of(*trials, holdout=holdout, requirements={"top1": 0.7, "judge": "recipe"})
    assert by_recipe.decision.answer == "cannot_tell"


@pytest.mark.parametrize("judge", ["file", "recipe"])
@pytest.mark.parametrize("bad", [0, 10])
def test_three_points_are_not_given_away_however_many_bad_candidates_there_are(bad, judge):
    trials = [trial("good", [0.89, 0.9, 0.91], 20), trial("quick", [0.87, 0.86, 0.88], 10)]
    trials += [trial(f"bad{index}", [0.7, 0.71, 0.72], 40) for index in range(bad)]
    assert target_of(*trials, requirements={"judge": judge}).recommended.model == "good"


def test_each_precision_has_its_own_seed_and_every_figure_is_that_files():
    fp32 = trial("net/base/orin/fp32", [0.912, 0.91, 0.912], 40, validation=[0.93, 0.92, 0.91])
    int8 = trial("net/base/orin/int8", [0.847, 0.905, 0.911], 10, validation=[0.85, 0.91, 0.9])
    int8.timings[0] = fp32.timings[0]
    evidence = make_evidence(
        HOLDOUT, [fp32, int8], targets=[{"name": "orin"}], requirements={"top1": 0.88, "p99_ms": 30}
    )
    verdict, (shipment, warnings) = build_verdict(evidence), shipped(evidence)
    (target,) = verdict.targets
    assert [(one.precision, one.seed_to_ship) for one in target.candidates] == [("fp32", 0), ("int8", 1)]
    winner = target.recommended
    assert (shipment.key.precision, shipment.seed, warnings) == ("int8", 1, [])
    assert shipment.own.top1 == winner.judged.top1 and shipment.own.checks == winner.checks
    assert (winner.judged.top1.value, winner.top1.value) == pytest.approx((0.905, 0.888), abs=5e-4)
    assert winner.judged.top1.low == winner.checks[0].low
    (row,) = (
        row
        for row in rows(verdict)[tables.requirement]
        if (row["candidate"], row["requirement"]) == (winner.name, "top1")
    )
    assert row["measured"] == winner.judged.top1.value
    assert np.mean([one.recall.value for one in target.focus.classes]) == pytest.approx(row["measured"])


def test_the_loss_breaks_a_tie_on_validation_images():
    tied = trial("net", [0.9, 0.8, 0.85])
    scored = [
        replace(one, validation_loss=loss) for one, loss in zip(tied.scored, (0.4, 0.5, 0.3), strict=True)
    ]
    assert replace(tied, scored=scored).shipped.seed == 2


@pytest.mark.parametrize("judge", ["file", "recipe"])
def test_the_figure_under_a_wrong_picture_is_the_shipped_files(judge):
    both = trial("net", [0.9, 0.9], validation=[0.8, 0.9])
    scored = [
        replace(one, confidence=np.full(N, sure)) for one, sure in zip(both.scored, (0.9, 0.57), strict=True)
    ]
    focus = target_of(replace(both, scored=scored), requirements={"judge": judge}).focus
    assert {one.confidence for one in focus.mistakes} == {0.57}


@pytest.mark.parametrize("judge", ["file", "recipe"])
def test_the_gate_passes_exactly_when_there_is_a_file_to_export(judge):
    rng, answers = np.random.default_rng(0), set()
    for _ in range(40):
        trials = [
            trial(name, rng.normal(0.9, 0.012, 3), rng.uniform(20, 32), validation=list(rng.random(3)))
            for name in ("a", "bb", "ccc")
        ]
        needs = {"top1": rng.uniform(0.85, 0.9), "p99_ms": 30, "judge": judge}
        evidence = make_evidence(HOLDOUT, trials, requirements=needs)
        verdict = build_verdict(evidence)
        answers.add(verdict.qualifies)
        if not verdict.qualifies:
            with pytest.raises(InputError, match="recommends nothing"):
                shipped(evidence)
        elif judge == "file":
            shipment, warnings = shipped(evidence)
            assert (shipment.own.status, warnings) == ("met", [])
            right = shipment.trial.scored[0].predicted == HOLDOUT.labels
            assert right.mean() == pytest.approx(verdict.targets[0].recommended.checks[0].value)
        else:
            assert shipped(evidence)[0].recommended
    assert answers == {True, False}


@pytest.mark.parametrize(
    "right", [np.arange(600) < 510, right_on(0.85, 600)], ids=["whole videos", "any frames"]
)
def test_forty_videos_are_not_six_hundred_images(right):
    for units, answer in ((None, "ship"), (np.arange(600) // 15, "cannot_tell")):
        holdout = make_holdout(600, units=units, slices={"light": ["day"] * 600})
        target = target_of(make_trial(holdout, "a", right), holdout=holdout, requirements={"top1": 0.8})
        assert target.decision.answer == answer
        assert (target.slices[0].top1["a FP32"].low > 0.8) == (units is None)


def test_many_groups_whose_images_differ_are_worth_more_than_their_number():
    holdout = make_holdout(N, units=np.arange(N) // 15)
    assert (
        target_of(trial("a", [0.85]), holdout=holdout, requirements={"top1": 0.8}).decision.answer == "ship"
    )


@pytest.mark.parametrize(
    ("labels", "needs"),
    [(np.arange(N) % 5, {}), (np.where(np.arange(N) < 100, np.arange(N) % 5, 0), {"top1": 0.9})],
    ids=["balanced", "one class is 95%"],
)
def test_one_class_for_every_image_is_not_shipped(labels, needs):
    holdout = replace(make_holdout(N, 5), labels=labels)
    verdict = build_verdict(
        make_evidence(holdout, [make_trial(holdout, "a", labels == 0)], requirements=needs)
    )
    decision = verdict.targets[0].decision
    assert (decision.answer, decision.code) == ("none_qualifies", "at_chance")
    assert standing(verdict.targets[0], verdict.targets[0].candidates[0]) == "at chance"
    for text in (decision.next_steps[0].text, " ".join(note.text for note in verdict.notes)):
        assert ("`preprocessing`" in text and "`labels`" in text) == (not needs)  # rare classes lack data


@pytest.mark.parametrize(
    ("counts", "needs"), [([490, 10, 5, 5], {"top1": 0.95}), ([18, 7, 17, 8], {"top1": 0.55})]
)
def test_a_rare_class_or_few_images_do_not_make_a_real_model_a_guesser(counts, needs):
    labels, right = np.repeat([0, 0, 1, 1], counts), np.repeat([True, False, True, False], counts)
    holdout = replace(make_holdout(len(labels), 2), labels=labels)
    found = make_trial(holdout, "a", right)
    found = replace(found, scored=[replace(found.scored[0], predicted=np.where(right, labels, 1 - labels))])
    assert target_of(found, holdout=holdout, requirements=needs).decision.headline == "Ship a FP32 on orin."


def test_the_bundle_names_the_classes_that_were_never_tested():
    holdout = replace(HOLDOUT, labels=np.arange(N) % 9)
    assert shipped(make_evidence(holdout, [trial("a", [0.9], holdout=holdout)]))[1] == [
        "Its scores say nothing of class9: no test image shows that."
    ]


def test_a_released_seed_is_exported_with_its_own_scores_where_a_retry_found_a_better_one():
    evidence = make_evidence(HOLDOUT, [trial("a", [0.8, 0.9], validation=[0.8, 0.9])])
    shipment = plan_shipment(evidence, build_verdict(evidence), "a", None, None, seed=0)
    assert (shipment.seed, shipment.own.top1.value, shipment.recommended) == (0, pytest.approx(0.8), False)


def test_a_floor_as_low_as_chance_ships_with_a_warning():
    decision = target_of(trial("a", [0.11]), requirements={"top1": 0.05}).decision
    assert decision.answer == "ship" and "no better than chance" in decision.headline


def test_nothing_replaces_a_baseline_that_has_no_result():
    protocol = make_protocol(["new", "old"], baseline="old", requirements={"p99_ms": 30})
    lost = target_of(trial("new", [0.9]), protocol=protocol).decision
    assert (lost.answer, lost.code, lost.next_steps[0].code) == (
        "cannot_tell",
        "baseline_has_no_result",
        "retry",
    )
    untimed = target_of(trial("new", [0.9]), trial("old", [0.95], None), protocol=protocol).decision
    assert untimed.code == "baseline_has_no_result"


def test_a_class_that_is_mostly_wrong_is_named_in_the_verdict_and_the_bundle():
    holdout = make_holdout(1400, 50)
    evidence = make_evidence(holdout, [make_trial(holdout, "a", holdout.labels != 7)])
    decision = build_verdict(evidence).targets[0].decision
    assert [one.text for one in decision.alarms] == shipped(evidence)[1]
    assert "class7 (0 of 28 right)" in decision.alarms[0].text
    assert decision.next_steps[0].classes == ["class7"]


@pytest.mark.parametrize(
    ("prefer", "baseline", "winner"),
    [
        ("accuracy", None, "accurate"),
        ("speed", None, "fast"),
        ("size", None, "small"),
        ("speed", "accurate", "fast"),
        ("speed", "twin", "twin"),  # no clearly slower, and not shown to be worse
    ],
)
def test_prefer_chooses_among_those_that_qualify(prefer, baseline, winner):
    trials = [
        trial("accurate", [0.95], 20),
        trial("fast", [0.902], 5),
        trial("twin", [0.9], 4.9),
        replace(trial("small", [0.89], 12), sizes={0: 3_000_000}),
        replace(trial("poor", [0.7], 1), sizes={0: 1_000_000}),
    ]
    target = target_of(*trials, prefer=prefer, baseline=baseline, requirements={"top1": 0.85})
    assert target.recommended.model == winner


def test_the_nearest_is_the_one_whose_figures_are_nearest():
    far_but_fast, near = trial("a", [0.6], 5), trial("bb", [0.87], 32)
    decision = target_of(far_but_fast, near, requirements={"top1": 0.9, "p99_ms": 30}).decision
    assert decision.answer == "none_qualifies" and "bb FP32 is nearest" in decision.reason
    assert decision.next_steps


@pytest.mark.parametrize(
    ("included", "shown"), [(False, "10 ms excluding 4 ms"), (True, "14 ms including 4 ms")]
)
def test_a_p99_says_whether_preprocessing_is_in_it(included, shown):
    target = target_of(trial("a", [0.9]), requirements={"p99_ms": 30, "include_preprocessing": included})
    assert f"a p99 of {shown} of preprocessing" in target.decision.reason


def test_a_failure_is_told_apart_from_an_open_question():
    error = "1 of the images cannot be read:\n  train/a/0.jpg"
    failures = [Failure(stage_id=1, stage="audit", target=None, error=error)]
    (row,) = rows(build_verdict(make_evidence(None, [], make_protocol(["a"]), {"failures": failures})))[
        tables.decision
    ]
    assert (row["answer"], row["reason_code"], row["error"]) == ("cannot_tell", "failed", error)


def test_a_search_is_judged_on_its_finalists_alone():
    protocol = make_protocol(["a", "b", "dropped"], targets=[{"name": "orin"}], requirements={"top1": 0.95})
    base = protocol.configs[0]
    protocol = protocol.with_configs([base.model_copy(update={"name": name}) for name in ("s1", "s2")])
    trials = [trial("a/s1/orin/int8", [0.9]), trial("b/s2/orin/fp32", [0.8])]
    evidence = replace(make_evidence(HOLDOUT, trials, protocol), candidates=[one.key for one in trials])
    verdict = build_verdict(evidence)
    (target,) = verdict.targets
    assert [one.label for one in target.candidates] == ["a/s1 INT8", "b/s2 FP32"] and not target.incomplete
    assert {one.model: list(one.preprocessing) for one in verdict.weights} == {"a": ["s1"], "b": ["s2"]}
    assert [config.name for config in evidence.as_grid().configs] == ["s1", "s2"]
