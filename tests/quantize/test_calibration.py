import json
import tracemalloc

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import entropy

from edgeproof.errors import StageError
from edgeproof.quantize import histogram
from edgeproof.quantize.calibration import ActivationRanges, calibrate, observed_digest
from edgeproof.quantize.histogram import Histogram
from edgeproof.quantize.int8 import to_int8
from tests.quantize import nets


def ranges_of(*batches):
    counts = Histogram()
    for values in batches:
        counts.add(np.asarray(values, np.float32), n_images=len(values))  # So every value is counted.
    return counts.ranges()


@pytest.fixture(scope="module")
def heavy_tailed():
    return np.append(np.random.default_rng(0).laplace(size=400_000), [-40, 60])


def test_minmax_is_exact_and_percentile_is_numpys(heavy_tailed):
    ranges = ranges_of(heavy_tailed)
    limit = np.percentile(np.abs(heavy_tailed), 99.99)
    assert ranges["minmax"] == (-40, 60)
    assert ranges["percentile"] == pytest.approx((-limit, limit), rel=0.005)


@pytest.mark.parametrize("relu", [False, True])
def test_entropy_clips_outliers_and_keeps_the_bulk(heavy_tailed, relu):
    assert 7 < ranges_of(np.maximum(heavy_tailed, 0) if relu else heavy_tailed)["entropy"].high < 16


def test_entropy_clips_nothing_from_a_flat_distribution():
    assert ranges_of(np.random.default_rng(0).uniform(0, 5, 400_000))["entropy"].high > 4.95


@pytest.mark.parametrize("kept", [513, 640, 1001, 2048])
def test_divergences_equal_the_definition(heavy_tailed, kept):
    counts = np.histogram(np.abs(heavy_tailed), 2048, (0, 10))[0].astype(float)
    p = counts[:kept].copy()
    p[-1] += counts[kept:].sum()
    q = np.zeros(kept)
    for level in range(128):
        bins = slice(kept * level // 128, kept * (level + 1) // 128)
        q[bins] = (p[bins] > 0) * counts[bins].sum() / max(np.count_nonzero(p[bins]), 1)
    assert histogram._divergences(counts, np.array([kept]))[0] == pytest.approx(entropy(p, q))


def test_mse_has_the_least_squared_error_of_the_methods():
    rng = np.random.default_rng(0)
    values = np.append(rng.laplace(size=1_000_000).clip(min=-2), 30)

    def squared_error(low, high):
        step = (high - low) / 255
        return np.mean((np.rint(values.clip(low, high) / step) * step - values) ** 2)

    errors = {method: squared_error(*ends) for method, ends in ranges_of(values).items()}
    assert min(errors, key=errors.get) == "mse"


def test_the_order_of_batches_is_of_no_account(heavy_tailed):
    growing = np.array_split(heavy_tailed[np.argsort(np.abs(heavy_tailed))], 7)
    assert ranges_of(*growing) == ranges_of(*reversed(growing)) == ranges_of(heavy_tailed)


def test_the_sample_does_not_keep_to_some_columns():
    values = np.ones((4, 64, 64, 64), np.float32)
    values[..., 37] = 9
    counts = Histogram()
    counts.add(values, n_images=4)
    assert counts.ranges()["percentile"].high == 9


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(arrays(np.float32, st.integers(1, 50), elements=st.floats(-(2.0**40), 2.0**40, width=32)))
def test_every_range_holds_zero_and_lies_within_the_extremes(values):
    for low, high in ranges_of(values).values():
        assert min(values.min(), 0) <= low <= 0 <= high <= max(values.max(), 0)


def test_values_past_fp16s_range_are_not_clipped_to_it():
    for method, ends in ranges_of(np.random.default_rng(0).uniform(0, 1e7, 10_000)).items():
        assert ends.high > 0.9e7, method


def test_memory_does_not_grow_with_the_number_of_images(model, images):
    def peak(n_batches):
        tracemalloc.start()
        try:
            calibrate(model, (images[:20].copy() for _ in range(n_batches)))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(60) < 1.1 * peak(2)


def test_counts_and_means(calibration, images):
    assert calibration.n_images == 60
    assert calibration.macs["stem1"] == 32 * 16 * 16 * 3 * 3 * 3
    assert calibration.macs["depthwise"] == 32 * 4 * 4 * 3 * 3
    assert calibration.macs["logits"] == 64 * 6
    assert calibration.channel_means["stem1"] == pytest.approx(images.mean(axis=(0, 2, 3)), abs=1e-4)


def test_a_short_last_batch_counts_by_its_images(model, calibration, images):
    uneven = calibrate(model, [images[:59], images[59:]])
    assert uneven.channel_means["a1"] == pytest.approx(calibration.channel_means["a1"], rel=1e-3)


def test_it_repeats_and_survives_a_file(model, calibration, images, tmp_path):
    calibrate(model, [images]).save(tmp_path / "ranges")
    assert ActivationRanges.load(tmp_path / "ranges") == calibration


@pytest.mark.parametrize("name", ["head_weight", "head_bias", "last_weight", "stem1_bias"])
def test_models_share_a_digest_exactly_where_they_share_ranges(model, calibration, images, name):
    other = nets.changed(model, **{name: lambda array: array.fill(0.5)})
    same = name.startswith("head")
    assert (observed_digest(other) == observed_digest(model)) == same
    assert (calibrate(other, [images]) == calibration) == same


def test_learned_ranges_are_one_more_method(model, calibration, images):
    trained = nets.changed(model)
    trained.metadata_props.add(key="learned_ranges", value=json.dumps({"stem1_relu": [0, 1.25]}))
    ranges = calibrate(trained, [images]).ranges["learned"]
    assert ranges == calibration.ranges["mse"] | {"stem1_relu": (0, 1.25)}


def test_refusals_name_the_cause(model, calibration, images):
    no_layers = nets.Builder()
    no_layers.pool("images", "logits")
    stale = nets.changed(model)
    onnx.helper.set_model_props(stale, {"learned_ranges": '{"gone": [0, 1]}'})
    for bad, batches, words in [
        (model, [], "no calibration images"),
        (nets.changed(model, a1_bias=lambda array: array.fill(np.inf)), [images], "NaN or infinity"),
        (to_int8(model, calibration, "onnxruntime"), [images], "quantized already"),
        (no_layers.model(), [images], "no convolution or matrix product"),
        (stale, [images], "none of its layers"),
    ]:
        with pytest.raises(StageError, match=words):
            calibrate(bad, batches)
