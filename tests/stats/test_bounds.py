import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from benchmarks.error_rates import simulate
from edgeproof.metrics import METRICS, Requirement
from edgeproof.stats.bounds import Kept, Share, WorstClass, macro_share
from edgeproof.stats.guessing import chance_of_guessing
from edgeproof.stats.settle import Remedy, remedy
from edgeproof.stats.units import units_of


def against_floor(low, high, floor):
    return Requirement(METRICS["top1"], floor).status(low, high)


def right(count, n_images):
    return (np.arange(n_images) < count)[None]


def test_one_checkpoint_gets_wilsons_one_sided_bound():
    assert Share.of(right(4530, 5000)).bounds(0.05)[0] == pytest.approx(0.8990, abs=5e-5)
    assert Share.of(right(4590, 5000)).bounds(0.05)[0] == pytest.approx(0.9114, abs=5e-5)


def test_seeds_that_disagree_widen_the_bounds_but_not_absurdly():
    steady, shaky = (np.vstack([right(1900 - gap, 2000), right(1900 + gap, 2000)]) for gap in (0, 20))
    assert 0.8 < Share.of(shaky).bounds(0.005)[0] < Share.of(steady).bounds(0.005)[0] - 0.03


def test_perfect_and_hopeless_scores_still_have_bounds():
    assert Share.of(np.ones((3, 100), bool)).bounds(0.025) == pytest.approx((0.963, 1), abs=1e-3)
    assert Share.of(np.zeros((3, 100), bool)).bounds(0.025) == pytest.approx((0, 0.037), abs=1e-3)


def test_a_chain_of_copies_is_one_unit():
    units = units_of([""] * 300, pairs=[(i, i + 100) for i in range(200)])
    assert Share.of(np.tile(right(90, 100), 3), units).bounds(0.05) == pytest.approx(
        Share.of(right(90, 100)).bounds(0.05)
    )


def test_macro_top1_is_as_unsure_as_its_small_classes():
    labels = np.repeat([0, 2], [990, 10])
    hits = np.arange(1000) % 10 > 0
    hits[-3:] = False
    macro = macro_share(hits[None], labels)
    assert macro.value == pytest.approx(balanced_accuracy_score(labels, np.where(hits, labels, 2 - labels)))
    assert macro.value - macro.bounds(0.05)[0] > 0.1


def test_one_unlucky_class_of_many_does_not_miss_the_floor():
    labels = np.repeat(np.arange(200), 50)
    hits = np.random.default_rng(0).random((1, 10_000)) < 0.8
    worst = WorstClass.of(hits, labels)
    assert worst.value < 0.68
    assert against_floor(*worst.bounds(0.05), 0.79) == "not_established"
    hits[0, labels == 7] = False
    assert against_floor(*WorstClass.of(hits, labels).bounds(0.05), 0.5) == "missed"


def test_the_share_kept_is_covered_by_its_bounds():
    rng, misses = np.random.default_rng(0), 0
    for _ in range(300):
        fp32 = simulate(rng, 1, 3, shift=0.2)[0]
        low, high = Kept.of(fp32 & (rng.random(fp32.shape) > 0.02), fp32).bounds(0.025)
        misses += not low <= 0.98 <= high
        assert high - low < 0.06
    assert misses <= 15


def test_the_remedy_names_the_scarcer_source():
    def remedy_for(hits, floor):
        share = Share.of(hits)
        return remedy(lambda *more: share.projected(*more).bounds(0.05)[0] >= floor, hits.shape[1])

    few_images = remedy_for(np.tile(right(92, 100), (3, 1)), 0.9)
    assert few_images.more_seeds is None and 400 < few_images.more_images < 700
    shaky = np.vstack([right(count, 50_000) for count in (44_500, 46_000, 47_500)])
    assert remedy_for(shaky, 0.9) == Remedy(more_seeds=7)
    assert remedy_for(right(90, 100), 0.9) == Remedy()


def test_a_perfect_score_never_misses_a_floor_of_one():
    found = {against_floor(*Share.of(right(n, n)).bounds(0.05), 1) for n in range(1, 300)}
    assert found == {"not_established"}


@pytest.mark.parametrize("counts", [(500, 10), (200, 2), (30, 30, 30)])
def test_guessers_seldom_look_like_real_models(counts):
    rng, labels = np.random.default_rng(0), np.repeat(range(len(counts)), counts)
    guesses = (
        rng.choice(len(counts), len(labels), p=rng.dirichlet(np.ones(len(counts)))) for _ in range(500)
    )
    assert np.mean([chance_of_guessing(one, labels, None) < 0.01 for one in guesses]) <= 0.01
    assert chance_of_guessing(np.zeros_like(labels), labels, None) == pytest.approx(1)
    assert chance_of_guessing(labels, labels, None) < 0.001
