"""When a candidate replaces production, on known answers."""

from dataclasses import replace

import numpy as np
import pytest

from edgeproof.production.news import _has_changed
from edgeproof.report.build import build_verdict
from edgeproof.stats.bounds import LargestDrop
from edgeproof.verdict.production import class_drops
from tests.verdict.synthetic import (
    make_evidence,
    make_holdout,
    make_trial,
    released,
    right_on,
    with_production,
)

N = 3000
HOLDOUT = make_holdout(N)
CLASSES = list(HOLDOUT.classes)
BEFORE = right_on(0.85, N)


def judged(candidates, known=10, outputs=CLASSES, p99_ms=10.0, scored=True, graph="new", **keys):
    """Production knows the first `known` classes, and is right on `BEFORE` among them."""

    def trial(name, right, p99_ms, graph, outputs):
        made = make_trial(HOLDOUT, name, right, p99_ms)
        columns = np.array([CLASSES.index(name) for name in outputs])
        return replace(made, scored=[replace(made.scored[0], graph=graph, columns=columns)])

    trials = [trial(name, right, p99_ms, graph, outputs) for name, right in candidates.items()]
    evidence = make_evidence(HOLDOUT, trials, **keys)
    old = trial("old", BEFORE & (HOLDOUT.labels < known), 10.0, "old", CLASSES[:known])
    return build_verdict(with_production(evidence, released(CLASSES[:known]), scored and old)).targets[0]


def harmed(right, share, label=3):
    right = right.copy()
    right[np.flatnonzero(right & (HOLDOUT.labels == label))[: round(share * N / 10)]] = False
    return right


BETTER, LEVEL, WORSE = (right_on(top1, N, 1) for top1 in (0.92, 0.85, 0.8))


@pytest.mark.parametrize(
    ("right", "keys", "replaces"),
    [
        (BETTER, {}, "more_accurate"),
        (LEVEL, {}, None),
        (BEFORE, {"p99_ms": 5}, "faster"),
        (BEFORE, {"p99_ms": 5, "graph": "old"}, None),
        (right_on(0.86, N, 1), {"known": 8}, "new_classes"),
        (LEVEL, {"known": 8}, "new_classes"),  # not shown to be level on the old ones, but far ahead on all
        (LEVEL & (HOLDOUT.labels < 8) | (np.arange(N) == 8), {"known": 8}, None),  # and here it is not ahead
        (right_on(0.84, N, 1), {"known": 8}, None),  # it is not shown to be worse, but it scores less
        (WORSE, {"known": 8}, None),
        (harmed(right_on(0.885, N, 1), 0.2), {"known": 8}, None),
        (
            harmed(right_on(0.885, N, 1), 0.2),
            {"known": 8, "requirements": {"max_class_drop": 0.3}},
            "new_classes",
        ),
        (harmed(BETTER, 0.25), {"requirements": {"max_class_drop": 0.05}}, None),
        (harmed(BETTER, 0.25), {"requirements": {"max_class_drop": 0}}, None),
        (
            WORSE,
            {"p99_ms": 5, "requirements": {"p99_ms": 8, "include_preprocessing": False}},
            "production_misses",
        ),
        (BETTER, {"p99_ms": 20, "prefer": "speed"}, None),
        (WORSE, {"p99_ms": 5, "requirements": {"p99_ms": 12, "include_preprocessing": False}}, None),
        (
            WORSE,
            {"p99_ms": 5, "requirements": {"p99_ms": 12}},
            "production_misses",
        ),
        (LEVEL, {"application": "opencv"}, "other_application"),
    ],
)
def test_a_candidate_replaces_production_only_for_a_reason(right, keys, replaces):
    target = judged({"a": right}, **keys)
    assert target.candidates[0].against_production.replaces == replaces
    assert target.decision.answer == ("ship" if replaces else "keep_production")


def test_production_is_judged_by_bounds_and_on_every_requirement():
    def checks(**needs):
        production = judged({"a": BETTER}, requirements=needs).production
        return [check.status for check in production.checks], production.misses

    assert checks(top1=0.853) == (["not_established"], [])  # it scores 85.0%
    assert checks(top1=0.88) == (["missed"], ["top1"])
    assert checks(top5=0.99) == (["missed"], ["top5"])


def test_a_class_that_got_worse_is_named_even_where_the_candidate_ships():
    decision = judged({"a": harmed(BETTER, 0.25)}).decision
    assert decision.answer == "ship" and "class3 (from" in decision.alarms[-1].text


def test_the_best_of_those_that_may_replace_production_ships():
    candidates = {"a": harmed(right_on(0.96, N, 1), 0.4), "b": right_on(0.9, N, 2), "c": LEVEL}
    target = judged(candidates, requirements={"max_class_drop": 0.1})
    assert target.recommended.model == "b"
    assert [one.remark.split(" (")[0] for one in target.candidates] == [
        "More accurate, but it misses largest drop of a class",
        "Recommended.",
        "It qualifies, but is not shown to beat production by 0.5 points.",
    ]


def test_nothing_ships_while_production_has_no_result():
    decision = judged({"a": BETTER}, scored=False).decision
    assert (decision.answer, decision.code) == ("cannot_tell", "baseline_has_no_result")


def test_moved_outputs_are_in_the_headline():
    decision = judged({"a": BETTER}, known=9, outputs=[*CLASSES[:8], "class9", "class8"]).decision
    assert "beware" in decision.headline and "class8 from 8 to 9" in decision.alarms[0].text


def test_a_model_called_production_is_still_the_baseline_and_class_drops_are_from_it():
    target = judged({"production": BEFORE, "b": harmed(BETTER, 0.25)}, requirements={"max_class_drop": 0.05})
    assert target.production is None and target.recommended.model == "production"


def test_equal_models_seldom_have_a_class_called_worse():
    holdout, rng = make_holdout(1500, 50), np.random.default_rng(0)
    named = missed = 0
    for _ in range(60):
        now, before = rng.normal(0.8, 1, 1500) + rng.normal(0, 0.8, (2, 1, 1500)) > 0
        drops = class_drops(holdout.classes, holdout.everything(), now, before)
        named += any(one.clearly_worse for one in drops)
        missed += LargestDrop.of(now, before, holdout.labels, None).bounds(0.05)[0] > 0
    assert named <= 3 and missed <= 3


def test_only_a_verdict_that_says_something_new_has_changed():
    ship, kept = judged({"a": BETTER}), judged({"a": LEVEL})
    worse = judged({"a": harmed(LEVEL, 0.3)})
    pairs = [
        (ship, ship),
        (ship, kept),
        (worse, worse),
        (kept, worse),
        (kept, ship),
        (judged({"b": BETTER}), kept),
    ]
    assert [_has_changed(*pair) for pair in pairs] == [False, False, False, True, True, True]
