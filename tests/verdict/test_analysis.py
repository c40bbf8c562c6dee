"""Rank stability and failure modes."""

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, precision_score

from edgeproof.report.build import build_verdict
from tests.verdict.synthetic import make_evidence, make_holdout, make_trial, right_on

N = 5000
HOLDOUT = make_holdout(N, slices={"light": ["low"] * 1000 + ["day"] * 3000 + [""] * 1000})


def ranking_of(scores, configs):
    trials = [
        make_trial(
            HOLDOUT, f"{model}/{config['name']}/orin/fp32", [right_on(top1, N, [i, j, s]) for s in range(3)]
        )
        for i, (model, row) in enumerate(scores.items())
        for j, (config, top1) in enumerate(zip(configs, row, strict=True))
        if top1 is not None
    ]
    return build_verdict(make_evidence(HOLDOUT, trials, configs=configs)).ranking


def test_the_setting_that_moves_the_ranking_is_named():
    configs = [{"name": "base"}, {"name": "long", "epochs": 30}, {"name": "hard", "augment": "strong"}]
    ranking = ranking_of({"a": [0.9, 0.92, 0.88], "b": [0.87, 0.89, 0.92], "c": [0.869, 0.8, 0.8]}, configs)
    a, b, c = ranking.standings
    assert [a.by_config[name].rank for name in ranking.configs] == [1, 1, 2]
    assert (a.median_rank, a.best_rank, a.worst_rank) == (1, 1, 2)
    assert (c.by_config["base"].rank, c.by_config["base"].best) == (3, 2)
    assert (a.least_lead, a.most_lead) == pytest.approx((-0.04, 0.03))
    assert a.against["b"].model_dump() == {"wins": 2, "losses": 1, "unclear": 0}
    assert b.against["c"].model_dump() == {"wins": 2, "losses": 0, "unclear": 1}
    assert "The setting augment moves the ranking" in ranking.summary


def test_a_reversal_within_noise_blames_no_setting():
    ranking = ranking_of({"a": [0.901, 0.9], "b": [0.9, 0.901]}, [{"name": "x"}, {"name": "y", "epochs": 30}])
    assert [one.beyond_noise for one in ranking.reversals] == [False]
    assert "No model is clearly first" in ranking.summary and "epochs" not in ranking.summary


def test_no_model_wins_under_a_config_in_which_it_failed():
    configs = [{"name": "x"}, {"name": "y", "epochs": 30}]
    for second, where in ((0.95, "every config."), (None, "every config for which it has a result.")):
        ranking = ranking_of({"a": [0.95, second], "b": [0.9, 0.9], "c": [0.8, 0.8]}, configs)
        assert ranking.summary.startswith(f"a is clearly the most accurate model under {where}")


@pytest.fixture(scope="module")
def damaged():
    """INT8 loses class3 in low light, which is the first thousand images."""
    fp32 = right_on(0.9, N)
    int8 = fp32 & ~((HOLDOUT.labels == 3) & (np.arange(N) < 1000))
    trials = [
        make_trial(HOLDOUT, f"net/base/orin/{name}", x, ms)
        for name, x, ms in (("fp32", fp32, 40), ("int8", int8, 9))
    ]
    evidence = make_evidence(
        HOLDOUT,
        trials,
        fields={"references": {("net", "base"): trials[0].scored}},
        targets=[{"name": "orin"}],
        requirements={"p99_ms": 30},
    )
    return build_verdict(evidence).targets[0], fp32, int8, trials[1].scored[0].predicted


def test_each_step_has_its_cost_and_names_the_class_that_pays(damaged):
    target, fp32, int8, _ = damaged
    export, quantization = target.steps
    assert (export.source, export.result, export.top1.value, export.classes) == ("PyTorch", "FP32", 0, {})
    lost = (fp32 & ~int8).sum()
    assert quantization.top1.value == pytest.approx(-lost / N) and quantization.top1.high < 0
    assert quantization.top1.value <= quantization.top5.value
    assert quantization.classes == pytest.approx({"class3": -lost / 500})
    assert quantization.harmed_classes == ["class3"]


def test_classes_and_confusion_equal_scikit_learns(damaged):
    target, _, _, predicted = damaged
    matrix = confusion_matrix(HOLDOUT.labels, predicted)
    precisions = precision_score(HOLDOUT.labels, predicted, average=None)
    assert target.focus.classes[0].name == "class3"
    for score in target.focus.classes:
        index = HOLDOUT.classes.index(score.name)
        assert (score.recall.value, score.precision) == pytest.approx(
            (matrix[index, index] / 500, precisions[index])
        )
    np.fill_diagonal(matrix, 0)
    assert [one.images for one in target.focus.confusion] == sorted(matrix[matrix > 0], reverse=True)


def test_slices_and_the_images_that_only_one_gets(damaged):
    target, fp32, int8, _ = damaged
    day, low = target.slices
    assert (day.n_images, low.n_images) == (3000, 1000)
    assert low.top1["net INT8"].value == pytest.approx(int8[:1000].mean())
    assert low.top1["net INT8"].high < day.top1["net INT8"].low
    (against,) = target.focus.disagreements
    assert (against.other, against.only_this, against.only_other) == ("net FP32", 0, (fp32 & ~int8).sum())
    assert {one.label for one in against.missed_by_this} == {"class3"}
