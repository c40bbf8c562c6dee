from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from edgeproof.quantize.calibration import calibrate
from edgeproof.quantize.fidelity import FidelityEstimator
from edgeproof.quantize.histogram import Ends
from edgeproof.quantize.int8 import Quantizer
from edgeproof.quantize.search import search
from tests.quantize import nets


@pytest.fixture(scope="module")
def val():
    return nets.pictures(120, first_seed=1000)


@pytest.fixture(scope="module")
def top1():
    test = nets.pictures(600, first_seed=2000)
    return lambda model: np.mean(nets.run(model, nets.pixels(test)).argmax(axis=1) == test.labels)


@pytest.fixture(scope="module")
def quantize(images, val):
    def quantize(model, runtime, sample=val, calibration=None, **options):
        quantizer = Quantizer(model, calibration or calibrate(model, [images]), runtime)
        return search(quantizer, sample, lambda: [images], **options)

    return quantize


@pytest.fixture(scope="module")
def fragile(model):
    return nets.with_outliers(model, "stem1", "stem2")


def worst(outcome, measure):
    return max(outcome.layers, key=lambda layer: getattr(layer, measure) or 0).layer


def test_a_sound_model_costs_one_trial(quantize, model, top1, runtime):
    outcome = quantize(model, runtime)
    assert [(t.method, t.equalized_layers, t.float_layers) for t in outcome.trials] == [("mse", (), ())]
    assert not outcome.warnings and not any(layer.sensitivity for layer in outcome.layers)
    assert top1(outcome.model) >= 0.99 * top1(model) > 0.6


@pytest.mark.parametrize("labelled", [True, False])
def test_outlier_channels_collapse_minmax(quantize, fragile, val, top1, runtime, labelled):
    outcome = quantize(fragile, runtime, val if labelled else replace(val, labels=None), method="minmax")
    assert top1(outcome.model) < 0.7 * top1(fragile)
    assert outcome.chosen.collapsed and len(outcome.trials) == 1
    assert "INT8 collapses" in outcome.warnings[0] and "auto" in outcome.warnings[0]


def test_auto_finds_the_outliers_and_evens_them_out(quantize, fragile, top1, runtime):
    outcome = quantize(fragile, runtime)
    assert worst(outcome, "equalization_gain") == "stem1"
    assert "stem1" in outcome.chosen.equalized_layers and not outcome.chosen.float_layers
    assert top1(outcome.model) >= 0.99 * top1(fragile)
    assert not outcome.warnings


def test_where_that_cannot_be_done_auto_keeps_the_layer_in_float(quantize, fragile, top1, runtime):
    outcome = quantize(nets.past_equalizing(fragile), runtime)
    # On the CPU, the layer that writes the outliers would round them too.
    assert outcome.chosen.float_layers == (("stem2",) if runtime == "tensorrt" else ("stem1", "stem2"))
    assert worst(outcome, "sensitivity") in outcome.chosen.float_layers
    assert top1(outcome.model) >= 0.99 * top1(fragile)
    assert "stem2 in float" in outcome.warnings[0]


def test_two_fragile_layers_are_both_found_and_a_third_is_evened_out(quantize, fragile, top1):
    worse = nets.with_outliers(nets.with_outliers(fragile, "b1", "b2"), "a1", "a2")
    outcome = quantize(nets.past_equalizing(worse), "tensorrt")
    assert (outcome.chosen.equalized_layers, outcome.chosen.float_layers) == (("a1",), ("stem2", "b2"))
    assert top1(outcome.model) >= 0.99 * top1(fragile)


def test_a_layer_that_only_looks_fragile_goes_back_to_int8(quantize, fragile, monkeypatch):
    ranked = ["a1", "last", "stem2", "b1", "a2", "b2", "down", "stem1", "depthwise"]
    monkeypatch.setattr("edgeproof.quantize.search._Search._rank_layers", lambda *_: ranked)
    assert quantize(nets.past_equalizing(fragile), "tensorrt").chosen.float_layers == ("stem2",)


def test_learned_ranges_come_first_and_give_way_if_they_fail(quantize, model, calibration):
    narrow = {name: Ends(low / 20, high / 20) for name, (low, high) in calibration.ranges["mse"].items()}
    learned = replace(calibration, ranges=calibration.ranges | {"learned": narrow})
    outcome = quantize(model, "onnxruntime", calibration=learned)
    assert [(t.method, t.collapsed) for t in outcome.trials] == [("learned", True), ("mse", False)]
    assert outcome.chosen is outcome.trials[1]


def test_a_budget_out_of_reach_is_reported_and_costs_no_layer(quantize, model):
    outcome = quantize(model, "onnxruntime", budget=1.0)
    assert outcome.chosen.float_layers == ()
    assert "misses its budget of 100.0%" in outcome.warnings[0]


@pytest.mark.parametrize("n_classes", [2, 10, 100])
@pytest.mark.parametrize("sharpness", [0.1, 1, 10])
def test_the_estimate_follows_the_true_loss_however_confident_the_model(n_classes, sharpness):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 4, (20_000, n_classes))
    noisy, truth = logits + rng.normal(0, 0.4, logits.shape), softmax(logits, axis=1)
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    lost = 1 - truth[np.arange(len(truth)), noisy.argmax(axis=1)].mean() / truth.max(axis=1).mean()
    estimator = FidelityEstimator(sharpness * logits[:1000], labels[:1000])
    assert 0.7 * lost < 1 - estimator.fidelity(sharpness * noisy[:1000]).fp32_kept < 2.5 * lost


def test_one_unlucky_validation_image_does_not_fail_a_close_graph():
    logits = np.random.default_rng(0).normal(0, 4, (50, 5))
    logits[0] = [1, 0.999, -9, -9, -9]
    nudged = logits.copy()
    nudged[0, 1] += 0.002
    fidelity = FidelityEstimator(logits, logits.argmax(axis=1)).fidelity(nudged)
    assert fidelity.top1 == 0.98 and fidelity.fp32_kept > 0.999


def test_training_images_with_wide_leads_do_not_hide_noise():
    rng = np.random.default_rng(0)
    logits = 8 * np.eye(10)[rng.integers(10, size=256)] + rng.normal(0, 0.3, (256, 10))
    fidelity = FidelityEstimator(logits, None).fidelity(logits + rng.normal(0, 0.5, logits.shape))
    assert fidelity.agreement == 1 and fidelity.fp32_kept < 0.98
