"""Passing and rejecting parts, on made-up logits whose true rates are known."""

import io
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console
from ruamel.yaml import YAML
from scipy.stats import beta, binom

from benchmarks import inspection as simulation
from edgeproof.data.folds import Splits
from edgeproof.errors import InputError
from edgeproof.images.manifest import Item
from edgeproof.metrics.decision import decide
from edgeproof.report import provable, recommendation, terminal
from edgeproof.report.build import build_verdict
from edgeproof.stats.bounds import Rate
from edgeproof.study.schema import Study
from edgeproof.study.writer import winner_study
from edgeproof.verdict.decide import alarms_of
from edgeproof.verdict.evidence import Fold
from tests.verdict.synthetic import (
    TILES,
    in_sql,
    inspection_evidence,
    make_evidence,
    make_holdout,
    make_protocol,
    make_trial,
)

LIMITS = {"max_missed": 0.05, "max_false_rejects": 0.05}


def judged(*arguments, **keys):
    target = build_verdict(inspection_evidence(*arguments, **keys)).targets[0]
    return target, {check.need.label: check for check in target.candidates[0].checks}


def test_a_part_that_is_not_passed_is_named_by_its_likeliest_defect():
    rule = {"score": "defect", "temperature": 1, "threshold": 0.1, "reject_from": 0.3, "good": [1]}
    logits = np.log([[0.01, 0.97, 0.02], [0.15, 0.8, 0.05], [0.1, 0.6, 0.3], [np.nan] * 3])
    named, decisions, scores = decide(logits, rule)
    assert (named[:3].tolist(), decisions.tolist()) == ([1, 0, 2], ["pass", "review", "reject", "reject"])
    assert scores[:3] == pytest.approx([0.03, 0.2, 0.4])


def test_the_bounds_are_exact_and_count_parts_not_photographs():
    (once, checks), (often, same) = (judged(LIMITS, gap=3.5, photographs=n) for n in (1, 6))
    missed = checks["miss rate"]
    n_missed = round(missed.value * 300)
    assert (missed.n_parts, same["miss rate"].n_parts) == (300, 300) and n_missed
    assert missed.high == pytest.approx(beta.ppf(0.95, n_missed + 1, 300 - n_missed))
    assert same["miss rate"].high == pytest.approx(missed.high, abs=0.005)
    assert len(once.focus.missed) == n_missed and len(often.focus.missed) > 4 * n_missed


def test_sql_has_a_row_for_each_requirement_with_its_class():
    classes = {"crack": {"max_missed": 0.06}, "fray": {"recall": 0.9, "precision": 0.999}}
    verdict = build_verdict(inspection_evidence(LIMITS | {"classes": classes}, gap=5))
    assert set(in_sql(verdict)('SELECT requirement, "class", status FROM requirements')) == {
        ("max_missed", None, "met"),
        ("max_missed", "crack", "met"),
        ("max_false_rejects", None, "met"),
        ("recall", "fray", "met"),
        ("precision", "fray", "not_established"),
    }


def test_a_tighter_limit_for_one_class_lowers_the_threshold():
    needs = {"max_missed": 0.2, "max_false_rejects": 0.2}
    plain, strict = (
        judged(needs | more, gap=4, defects=800)[0]
        for more in ({}, {"classes": {"crack": {"max_missed": 0.05}}})
    )
    assert strict.candidates[0].threshold.rule.threshold < plain.candidates[0].threshold.rule.threshold
    assert strict.decision.answer == "ship"


def test_sending_some_parts_to_a_person_meets_limits_that_one_threshold_cannot():
    assert judged(LIMITS, gap=2.9, defects=900)[0].decision.answer != "ship"
    target, checks = judged(LIMITS | {"min_answered": 0.75}, gap=2.9, defects=900)
    assert target.decision.answer == "ship" and target.recommended.threshold.rule.reviews
    assert 0.75 < checks["share answered"].value < 0.97


def test_where_the_limits_conflict_the_misses_come_first():
    target, checks = judged(LIMITS, gap=1.5)
    assert checks["miss rate"].value < 0.07 and checks["false-reject rate"].status == "missed"
    assert target.decision.next_steps[0].code in ("more_photographs", "larger_size")


@pytest.mark.parametrize(("gap", "code"), [(0, "at_chance"), (0.7, "all_miss")])
def test_a_threshold_that_rejects_nearly_everything_is_not_taken_for_a_model_at_chance(gap, code):
    assert (
        judged({"max_missed": 0.01, "max_false_rejects": 0.3}, gap=gap, defects=60)[0].decision.code == code
    )
    assert judged({"max_missed": 0.1}, gap=0, defects=60)[0].decision.answer == "none_qualifies"


def test_a_blind_inspection_is_not_blamed_on_preprocessing():
    (candidate,) = judged({"max_missed": 0.1}, gap=0, defects=60)[0].candidates
    (warning,) = [recommendation.alarm(found, candidate) for found in alarms_of(candidate)]
    assert "no better than guessing" in warning and "preprocessing" not in warning


def test_few_defects_give_the_tightest_limit_and_advice_on_evidence_alone():
    verdict = build_verdict(inspection_evidence({"max_missed": 0.02}, gap=9, defects=14))
    decision = verdict.targets[0].decision
    assert decision.answer == "cannot_tell" and "miss rate at most 19.3%" in decision.brief
    assert [step.code for step in decision.next_steps] == ["cross_validate", "more_evidence"]
    assert "140 more defective parts" in decision.next_steps[1].text and "folds: 5" in verdict.next_study
    console = Console(file=io.StringIO())
    terminal.show(verdict, console)
    assert "0.0% of 14 parts" in console.file.getvalue()


def test_a_limit_of_zero_is_never_met():
    check = judged({"max_missed": 0}, gap=9)[1]["miss rate"]
    assert check.status == "not_established" and "never" in check.advice


def test_twenty_defects_among_920_images_are_not_blamed_on_preprocessing():
    holdout = replace(make_holdout(184, ["free", "crack"]), labels=np.repeat([0, 1], [180, 4]))
    trial = make_trial(holdout, "net", holdout.labels == 0)
    trial = replace(trial, scored=[replace(trial.scored[0], predicted=np.zeros(184, int))])
    verdict = build_verdict(make_evidence(holdout, [trial]))
    assert [step.code for step in verdict.targets[0].decision.next_steps] == ["name_good", "more_photographs"]
    assert "`preprocessing`" not in verdict.model_dump_json()


def test_candidates_are_ranked_by_their_decisions_and_not_by_top1():
    evidence = inspection_evidence({"max_missed": 0.2}, gap=3)
    (other,) = inspection_evidence({"max_missed": 0.2}, gap=4.5, bias=5, model="biased").trials.values()
    protocol = make_protocol(
        ["net", "biased"], dataset=evidence.protocol.dataset, requirements={"max_missed": 0.2}
    )
    target = build_verdict(make_evidence(evidence.holdout, [*evidence.on("orin"), other], protocol)).targets[
        0
    ]
    winner, loser = target.candidates
    assert target.recommended is winner and winner.model == "biased" and winner.top1.value < loser.top1.value
    assert loser.versus.outcome == "worse"


def test_the_seed_that_ships_is_chosen_by_its_decisions_and_not_by_top1():
    evidence = inspection_evidence({"max_missed": 0.2}, gap=2)
    (trial,), (sharper,) = evidence.on("orin"), inspection_evidence({"max_missed": 0.2}, gap=5).on("orin")
    seeds = [trial.scored[0], replace(sharper.scored[0], seed=1, checkpoint="other", validation_top1=0.5)]
    assert replace(trial, scored=seeds).shipped.seed == 1


@pytest.mark.parametrize(("gap", "status"), [(7, "met"), (1, "not_established")])
def test_folds_add_their_parts_but_cannot_vouch_for_a_file_that_fails_its_own(gap, status):
    needs = {"max_false_rejects": 0.25, "max_missed": 0.1}
    evidence = inspection_evidence(needs, gap=gap, defects=20, folds=5)
    others = [inspection_evidence(needs, gap=7, defects=20, seed=seed) for seed in range(1, 5)]
    (trial,) = evidence.on("orin")
    folds = [Fold(other.holdout, other.on("orin")[0].scored[0]) for other in others]
    verdict = build_verdict(replace(evidence, trials={trial.key: replace(trial, folds=folds)}))
    (candidate,) = verdict.targets[0].candidates
    assert ([check.n_parts for check in candidate.checks], candidate.status) == ([100, 300], status)
    assert "the recipe and its rule, in 5 folds" in verdict.what_was_judged
    unfinished = build_verdict(evidence)
    assert unfinished.targets[0].decision.answer != "ship" and "folds" not in unfinished.what_was_judged


def test_folds_are_not_advised_where_they_would_be_refused():
    evidence = inspection_evidence({"max_missed": 0.02}, gap=9, defects=14)
    weights = evidence.protocol.weights
    weights["net"] = weights["net"].model_copy(update={"origin": "file", "labels": TILES})
    assert [step.code for step in build_verdict(evidence).targets[0].decision.next_steps] == ["more_evidence"]


@pytest.mark.parametrize("keys", [{"folds": 5}, {"folds": 4}, {"folds": 4, "test_fraction": 0.2}])
def test_the_study_of_a_searchs_winner_has_the_searchs_folds(keys):
    search = make_protocol(["net"], dataset={"path": "/tiles", **keys}, search={"minutes": 15})
    winner = Study.model_validate(YAML(typ="safe").load(winner_study(search, "net", "base", "fp32")))
    assert winner.search is None and winner.spares_validation and winner.dataset == search.dataset


@pytest.mark.parametrize(("photographs", "folds"), [(1, 1), (4, 5)])
def test_a_limit_that_is_truly_missed_is_rarely_called_met(photographs, folds):
    assert max(simulation.false_promises(40, 75, photographs, folds)) <= 0.05


def test_a_file_with_half_the_allowed_miss_rate_and_600_defects_is_met_nine_times_in_ten():
    passing = [k for k in range(30) if Rate.of_parts(np.arange(600) < k).bounds(0.05)[1] <= 0.05]
    assert binom.pmf(passing, 600, 0.025).sum() >= 0.9 and binom.pmf(passing, 600, 0.05).sum() <= 0.05
    assert simulation.established(20, 0.1, 0.1, validation=300, fitted=True) >= 0.9


def proof(needs, models=("net",), moved=0, **dataset):
    def parts(split, defects):
        labels = ["crack"] * defects + ["free"] * 300
        return [
            Item(path=f"{split}/{i}-{n}", label=label, sha256=f"{split}{i}-{n}")
            for i, label in enumerate(labels)
            for n in (0, 1)
        ]

    splits = {"train": parts("train", 49), "val": parts("val", 7), "test": parts("test", 14)}
    paths = [item.path for items in splits.values() for item in items]
    splits["val"] += [splits["train"].pop(0) for _ in range(moved)]
    study = make_protocol(models, dataset={"path": "/tiles", "good": "free", **dataset}, requirements=needs)
    provable.require_fitting(study, TILES)
    units = {path: at // 2 for at, path in enumerate(paths)}
    return " ".join(provable.what_it_can_prove(study, TILES, Splits(**splits), units))


def test_before_training_it_says_what_the_parts_can_prove():
    text = proof({"max_missed": 0.02, "max_false_rejects": 0.05, "classes": {"fray": {"recall": 0.9}}})
    assert "You have 14 defective parts and 300 good parts in the test split." in text
    assert (
        "2% needs 149" in text and "would show 19.3%" in text and "70 are tested, which can show 4.2%" in text
    )
    assert (
        "recall of 90% for fray cannot be established: there is no image" in text
        and "false-reject" not in text
    )
    assert (
        proof({"max_missed": 0.05}, folds=5)
        == "You have 70 defective parts and 900 good parts in the 5 folds."
    )
    assert "63 defective parts" in proof({"max_missed": 0.05}, folds=5, min_val_images=200)
    # No fold tests a part that has a photograph among the validation images.
    assert "62 defective parts" in proof({"max_missed": 0.05}, moved=1, folds=5, min_val_images=200)


def test_what_the_parts_can_prove_allows_for_the_number_of_candidates():
    assert "cannot" not in proof({"max_missed": 0.2})
    assert "20% needs 14, all of them right (17 to choose among 2 files)" in proof({"max_missed": 0.2}, "ab")


def test_folds_refuse_a_checkpoint_that_already_knows_the_classes():
    study = make_protocol(["net"], dataset={"path": "/tiles", "folds": 5})
    study.weights["net"] = study.weights["net"].model_copy(update={"origin": "file", "labels": TILES})
    with pytest.raises(InputError, match="may have learned from them"):
        provable.require_fitting(study, TILES)
    provable.require_fitting(study, ["bolt", "nut"])


@pytest.mark.parametrize(
    ("needs", "good", "message"),
    [
        ({}, "Free", 'Did you mean "free"'),
        ({"classes": {"dent": {"recall": 0.9}}}, "free", "It has free, crack and fray"),
        ({}, TILES, "anomaly detection"),
    ],
)
def test_names_that_do_not_fit_the_dataset_are_refused(needs, good, message):
    with pytest.raises(InputError, match=message):
        proof(needs, good=good)
