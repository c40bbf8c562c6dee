"""Thresholds, on made-up logits whose true rates are known."""

from dataclasses import replace

import numpy as np
import pytest

from edgeproof.bundle.shipment import plan_shipment
from edgeproof.metrics import METRICS, Requirement, not_sure
from edgeproof.metrics.decision import confidence_of
from edgeproof.metrics.observations import Observations
from edgeproof.metrics.outputs import Outputs
from edgeproof.report import html
from edgeproof.report.build import build_verdict
from edgeproof.stats.bounds import Rate
from tests.verdict.synthetic import (
    make_evidence,
    make_holdout,
    make_trial,
    released,
    shipped,
    with_production,
)

CLASSES = 5


def known(rng, n, skill=3.0, heat=1.0, group=1):
    """With a `heat` of 1 the probabilities are exact. Each picture is there `group` times."""
    labels = np.arange(n // group) % CLASSES
    logits = skill * (rng.normal(size=(len(labels), CLASSES)) + skill * np.eye(CLASSES)[labels]) * heat
    units = np.tile(np.arange(len(labels)), group)
    return Outputs(logits[units], labels[units], units if group > 1 else None)


def unknown(rng, n, skill=3.0, shift=0.0):
    return Outputs(skill * rng.normal(size=(n, CLASSES)) + shift, np.full(n, -1))


def part(seed, n, n_unknown=0, **keys):
    rng = np.random.default_rng(seed)
    return replace(known(rng, n, **keys), unknown=unknown(rng, n_unknown))


def fit(validation, limits, application=None):
    return not_sure.fit(validation, [Requirement(METRICS[key], x) for key, x in limits.items()], application)


def bounds(key, outputs, rule):
    return Requirement(METRICS[key], 0).measure(Observations.of(outputs, rule=rule)).bounds(0.05)


def evidence_of(validation, test, rivals=1, **requirements):
    holdout = make_holdout(len(test), CLASSES, units=test.units)
    trials = [make_trial(holdout, f"net{index}", ~test.wrong) for index in range(rivals)]
    rule = fit(validation, {key: limit for key, limit in requirements.items() if key in METRICS})
    trials = [replace(t, scored=[replace(t.scored[0], fitted=rule, outputs=lambda: test)]) for t in trials]
    dataset = {"path": "/data/shelf", "unknown": "/data/other"}
    return make_evidence(holdout, trials, requirements=requirements, dataset=dataset)


def judged(*parts, **keys):
    target = build_verdict(evidence_of(*parts, **keys)).targets[0]
    return target, {check.requirement: check for check in target.candidates[0].checks}


@pytest.mark.parametrize(("n_test", "group"), [(150, 1), (1000, 1), (2000, 8)])
def test_a_limit_that_is_truly_missed_is_rarely_called_met(n_test, group):
    """The model is bolder in the field than on validation, so most thresholds truly miss, and by little."""
    rng, limits = np.random.default_rng(0), {"max_error": 0.02}
    field = known(rng, 50_000, skill=2.7, heat=1.5)
    confidence = confidence_of(field.logits, "probability", 1)
    missed = fooled = 0
    for _ in range(200):
        validation = replace(known(rng, 1500, skill=2.7), unknown=unknown(rng, 0))
        threshold = fit(validation, limits, "deepstream")
        test = known(rng, n_test, 2.7, 1.5, group)
        if field.wrong[confidence >= threshold.rule.threshold].mean() > 0.02:
            missed += 1
            fooled += bounds("max_error", test, threshold.rule)[1] <= 0.02
    assert missed > 100
    assert fooled <= 0.05 * missed


@pytest.mark.parametrize("limit", [0.005, 0.02, 0.1])
def test_at_the_very_limit_no_number_of_images_is_fooled_more_than_once_in_twenty(limit):
    from scipy.stats import binom

    for n in range(10, 1000, 7):
        passing = [k for k in range(int(n * limit) + 1) if Rate(k / n, n).bounds(0.05)[1] <= limit]
        assert binom.pmf(passing, n, limit).sum() <= 0.05


def test_a_model_that_can_meet_the_limits_is_mostly_shown_to():
    """At its best threshold, this one is wrong on 0.5% of the 75% that it answers."""
    met = 0
    for seed in range(40):
        limits = {"max_error": 0.02, "min_answered": 0.75}
        threshold = fit(part(seed, 1000), limits, "deepstream")
        test = part(100 + seed, 2000), threshold.rule
        met += bounds("max_error", *test)[1] <= 0.02 and bounds("min_answered", *test)[0] >= 0.75
    assert met >= 32


def test_the_temperature_undoes_overconfidence_and_the_test_split_has_no_say():
    validation = part(0, 3000, heat=3)
    first, second = (
        judged(validation, part(1, n, skill=skill, heat=3), max_error=0.02)[0].candidates[0].threshold
        for n, skill in ((4000, 3), (500, 1))
    )
    assert first.rule == second.rule
    assert first.rule.temperature == pytest.approx(3, rel=0.1)
    assert max(abs(one.confidence - one.accuracy) for one in first.calibration) < 0.05
    assert max(abs(one.confidence - one.accuracy) for one in first.calibration_before) > 0.1


def test_energy_is_chosen_only_where_it_helps_and_the_application_has_it():
    rng, limits = np.random.default_rng(0), {"max_unknown_accepted": 0.05}
    validation = replace(known(rng, 500), unknown=unknown(rng, 300, shift=-20))
    assert fit(validation, limits).rule.score == "energy"
    assert fit(validation, limits, "opencv").rule.score != "energy"
    rule = fit(validation, limits, "deepstream").rule
    assert (rule.score, rule.temperature) == ("probability", 1)
    useless = replace(validation, unknown=unknown(rng, 300, shift=20))
    assert fit(useless, limits).rule.score == "probability"


def test_tied_scores_are_answered_or_refused_together():
    validation = part(0, 2000)
    coarse = replace(validation, logits=validation.logits // 4 * 4)
    threshold = fit(coarse, {"max_error": 0.02})
    assert Observations.of(coarse, rule=threshold.rule).rates() == threshold.validation


def test_bounds_allow_for_groups_and_for_rivals():
    def reach(test, rivals=1):
        check = judged(part(0, 2000), test, rivals=rivals, max_error=0.03)[1]["max_error"]
        return check.high - check.value

    assert reach(part(1, 2000, group=10)) > 2 * reach(part(1, 2000))
    assert reach(part(1, 2000), rivals=8) > 1.3 * reach(part(1, 2000))


def test_it_says_when_no_threshold_works_and_keeps_the_error_low():
    parts = part(0, 1000, skill=1.8), part(1, 2000, skill=1.8)
    target, checks = judged(*parts, max_error=0.05, min_answered=0.9)
    assert target.decision.answer == "none_qualifies"
    assert "No threshold meets the limits" in target.decision.reason
    assert (checks["max_error"].status, checks["min_answered"].status) == ("met", "missed")
    assert "stronger_model" in [step.code for step in target.decision.next_steps]


def test_it_asks_for_as_many_validation_images_as_give_a_margin():
    thin = fit(part(0, 60), {"max_error": 0.02})
    assert thin.fit == "thin"
    assert fit(part(0, 60 + thin.more_validation_images), {"max_error": 0.02}).fit == "holds"
    target, checks = judged(part(0, 0), part(1, 500), max_error=0.02)
    assert checks["max_error"].obstacle == "no_threshold"
    assert "It needs at least 270" in target.decision.reason


def test_a_lost_stage_establishes_nothing():
    holdout = make_holdout(500, CLASSES)
    trial = make_trial(holdout, "net", ~part(1, 500).wrong)
    evidence = make_evidence(holdout, [trial], requirements={"max_error": 0.1})
    decision = build_verdict(evidence).targets[0].decision
    assert (decision.answer, decision.next_steps[0].code) == ("cannot_tell", "retry")


@pytest.mark.parametrize("judge", ["file", "recipe"])
def test_the_page_and_the_shipment_have_the_verdicts_threshold(judge):
    limits = {"max_error": 0.02, "min_answered": 0.5, "max_unknown_accepted": 0.3}
    evidence = evidence_of(part(0, 1000, 400), part(1, 2000, 400), judge=judge, **limits)
    verdict = build_verdict(evidence)
    winner, own = verdict.targets[0].recommended, shipped(evidence)[0].own
    assert [check.requirement for check in winner.checks] == list(limits)
    assert (own.threshold, [one.high for one in own.checks]) == (
        winner.threshold,
        [one.high for one in winner.checks],
    )
    if judge == "file":
        assert "What refusing buys" in html.render(verdict, {})


@pytest.mark.parametrize(("threshold", "answer"), [(0, "ship"), (0.5, "ship"), (0.99, "keep_production")])
def test_the_file_in_production_ships_again_only_if_it_needs_another_threshold(threshold, answer):
    """Production always answers, has a threshold too loose for today's limit, or one that meets it."""
    evidence = evidence_of(part(0, 3000, skill=2.7), part(1, 10_000, skill=2.8), max_error=0.02)
    (trial,) = evidence.trials.values()
    new = replace(trial.scored[0], graph="same")
    rule = new.fitted.rule.model_copy(update={"score": "probability", "threshold": threshold})
    old = replace(trial, scored=[replace(new, fitted=new.fitted.model_copy(update={"rule": rule}))])
    evidence = replace(evidence, trials={trial.key: replace(trial, scored=[new])})
    evidence = with_production(evidence, released(evidence.holdout.classes, rule=rule), old)
    assert build_verdict(evidence).targets[0].decision.answer == answer


def test_a_rule_that_only_the_stored_verdict_has_still_ships():
    """Runs from before the stage `fit_rule` are such."""
    evidence = evidence_of(part(0, 1000), part(1, 1000), max_error=0.2, judge="recipe")
    verdict, ((key, trial),) = build_verdict(evidence), evidence.trials.items()
    earlier = replace(evidence, trials={key: replace(trial, scored=[replace(trial.scored[0], fitted=None)])})
    own, (judged,) = plan_shipment(earlier, verdict, str(key)).own, verdict.targets[0].candidates
    assert own.threshold.rule and own.threshold == judged.threshold and own.status == "met"
