"""What a search aims at."""

import numpy as np
import pytest

from edgeproof.metrics import METRICS, Requirement
from edgeproof.metrics.objective import objective
from edgeproof.metrics.outputs import Outputs

CLASSES, MISSES = ["free", "crack"], [Requirement(METRICS["max_missed"], 0.05)]


def outputs(seed, gap, n_defects, spread=1.0, bias=0.0):
    labels = np.repeat([0, 1], [200, n_defects])
    scores = np.random.default_rng(seed).normal(size=len(labels)) * np.where(labels, spread, 1) + gap * labels
    return Outputs(np.column_stack([0 * scores, scores - gap / 2 + bias]), labels)


def test_without_requirements_it_is_top1():
    found = outputs(0, 2, 200)
    assert objective(found, CLASSES, []).value == pytest.approx(1 - found.wrong.mean())


def test_an_inspection_prefers_fewer_false_rejects_at_the_miss_limit_to_a_higher_top1():
    """The first finds most defects easily and some never. The second finds all, with a poor top class."""
    uneven, even = outputs(0, 4, 100, spread=3), outputs(0, 3, 100, bias=2)
    assert uneven.wrong.mean() < even.wrong.mean()
    first, second = (objective(found, CLASSES, MISSES, ["free"]) for found in (uneven, even))
    assert second.value - first.value > 2 * max(first.error, second.error)


def test_on_ten_defects_it_picks_the_better_model_more_often_than_the_plain_figure():
    def plain(found):
        scores = found.logits[:, 1]
        return np.mean(scores[found.labels == 0] < scores[found.labels == 1].min())

    pairs = [(outputs(2 * seed, 3.6, 10), outputs(2 * seed + 1, 3, 10)) for seed in range(80)]
    smooth = sum(
        objective(a, CLASSES, MISSES, ["free"]).value > objective(b, CLASSES, MISSES, ["free"]).value
        for a, b in pairs
    )
    assert smooth > sum(plain(a) > plain(b) for a, b in pairs) and smooth >= 60
