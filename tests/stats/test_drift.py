import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep

from edgeproof.stats.drift import distribution_gap, share_gap, varied_choice


def test_the_gaps_agree_with_scipy_and_statsmodels():
    rng = np.random.default_rng(0)
    new, old = rng.normal(-0.5, 1, 200).round(1), rng.normal(0, 1, 900).round(1)
    assert -distribution_gap(new, 200, old, 900, 0.05).value == pytest.approx(stats.ks_2samp(new, old)[0])
    gap = share_gap(0.6, 50, 0.9, 400, 0.025)
    assert (gap.low, gap.high) == pytest.approx(confint_proportions_2indep(30, 50, 360, 400, "newcomb"))


def test_a_trifle_among_many_images_and_a_shift_among_few_groups_do_not_matter():
    old = np.random.default_rng(0).normal(size=50_000)
    assert distribution_gap(old + 0.08, 50_000, old, 50_000, 0.01).low > 0
    assert not distribution_gap(old + 0.08, 50_000, old, 50_000, 0.01).matters
    assert distribution_gap(old + 0.5, 50_000, old, 50_000, 0.01).matters
    assert not distribution_gap(old + 0.5, 10, old, 50_000, 0.01).matters


def test_the_choice_for_labelling_is_unsure_and_not_all_of_one_scene():
    rng = np.random.default_rng(0)
    scene = np.repeat(np.arange(40), 10)  # the first scenes are the least sure
    looks = rng.normal(size=(40, 15))[scene] + 0.01 * rng.normal(size=(400, 15))
    chosen = varied_choice(np.linspace(0.2, 1, 400), np.zeros(400), looks, 6)
    assert len(set(scene[chosen])) == 6 and max(chosen) < 100
    assert varied_choice(np.ones(5), np.zeros(5), np.ones((5, 15)), 3) == [0]
