import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar as their_mcnemar
from statsmodels.stats.multitest import multipletests

from edgeproof.stats.classic import holm, mcnemar, mcnemar_bounds, wilson, z_score
from edgeproof.stats.timings import p99_bounds, relative_margin


@pytest.mark.parametrize("n", [1, 7, 200, 50_000])
@pytest.mark.parametrize("confidence", [0.9, 0.95, 0.999])
def test_wilson_agrees_with_scipy(n, confidence):
    for right in {0, 1, n // 3, n - 1, n}:
        expected = stats.binomtest(right, n).proportion_ci(confidence, method="wilson")
        assert wilson(right / n, n, z_score((1 - confidence) / 2)) == pytest.approx(expected, abs=1e-12)


def test_mcnemar_agrees_with_statsmodels_and_with_its_own_bounds():
    counts = [
        (0, 0),
        (0, 5),
        (6, 0),
        (9, 9),
        (900, 1000),
        *np.random.default_rng(0).integers(0, 40, (200, 2)),
    ]
    for only_a, only_b in counts:
        expected = their_mcnemar([[0, only_a], [only_b, 0]], exact=True).pvalue
        assert mcnemar(only_a, only_b) == pytest.approx(expected)
        low, high = mcnemar_bounds(only_a, only_b, 0.025)
        assert (low > 0 or high < 0) == (expected < 0.05)


def test_holm_agrees_with_statsmodels():
    rng = np.random.default_rng(0)
    for size in (1, 2, 10, 435):
        p_values = (rng.random(size) ** 4).round(3)
        assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
    assert holm([]) == []


@pytest.mark.parametrize("count", [20, 300, 1000])
def test_the_lower_bound_on_p99_is_the_largest_with_95_percent_confidence(count):
    rank = p99_bounds(np.arange(count, 0, -1.0), 0.05)[0]
    assert stats.binom.sf(rank - 1, count, 0.99) >= 0.95 > stats.binom.sf(rank, count, 0.99)


def test_the_margin_of_a_throughput_is_students():
    rounds = [10.0, 10.4, 9.8, 10.1, 10.9]
    high = stats.ttest_1samp(rounds, 0, alternative="less").confidence_interval().high
    assert relative_margin(rounds) == pytest.approx(high / np.mean(rounds) - 1)
    assert relative_margin([10.0]) == 0
