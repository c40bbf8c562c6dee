"""The conditions, and the range that follows from an engine's logits under them."""

from typing import get_args

import numpy as np
import pytest

from edgeproof.explain.robustness import Scorer, ranges, under_conditions
from edgeproof.images.conditions import CONDITIONS, LEVELS
from edgeproof.images.manifest import Item
from edgeproof.metrics.rule import DecisionRule
from edgeproof.study.config import Config
from edgeproof.study.recipe import ConditionName
from edgeproof.study.requirements import Requirements
from edgeproof.tasks.photographs import draw
from tests.explain.spots import CLASSES, VIEW, part

LABELS = np.arange(100) % 2
CROP = part(0, True)[0][:48]
INSPECTING = DecisionRule(score="defect", temperature=1, threshold=0.5, reject_from=0.5, good=[0])


def judged(wrong, rule=None, labels=LABELS, fp32=None, **required):
    """`wrong` says, by condition and level, which images get the other class. `None` is for every level."""

    def logits(wrong):
        named = np.tile(LABELS, (1 + len(LEVELS), 1))
        for at, level in enumerate([("unchanged", 0), *LEVELS]):
            named[at, wrong.get(level, wrong.get(None, slice(0)))] ^= 1
        return 5.0 * np.eye(2)[named]

    scorer, needs = Scorer(CLASSES, rule, labels), Requirements(**required).listed
    limits, levels = under_conditions(scorer, needs, logits(wrong), None if fp32 is None else logits(fp32))
    return limits, {found.name: found for found in ranges(levels, [CROP])}


@pytest.mark.parametrize("name", CONDITIONS)
def test_each_level_changes_a_picture_more_than_the_one_before(name):
    changed = [next(CONDITIONS[name].applied([CROP], level)) for level in CONDITIONS[name].levels]
    assert all(crop.shape == CROP.shape and crop.dtype == np.uint8 for crop in changed)
    distances = [np.abs(crop.astype(int) - CROP).mean() for crop in changed]
    assert 0 < distances[0] < distances[1] < distances[2]


def test_a_range_ends_before_the_first_level_that_misses_a_requirement():
    wrong = {("darker", 0.6): slice(10), ("darker", 0.4): slice(11), ("noisy", 3): slice(11)}
    _, found = judged(wrong, fp32={}, top1=0.9, p99_ms=1)
    assert (found["darker"].level, found["darker"].fails_at, found["darker"].is_weak) == (0.6, 0.4, False)
    assert found["darker"].bound == pytest.approx(0.6, rel=0.01)
    assert (found["noisy"].level, found["noisy"].is_weak, found["noisy"].fp32_level) == (None, True, 16)
    assert (found["turned"].level, found["turned"].fails_at) == (15, None)


def test_a_requirement_that_the_unchanged_images_miss_gives_way_to_a_limit_near_them():
    (limit,), found = judged({None: slice(20), ("blurred", 1): slice(24)}, top1=0.9)
    assert (limit.limit, limit.is_required) == (pytest.approx(0.77), False)
    assert (found["blurred"].level, found["darker"].level) == (0.5, 0.4)


def test_a_miss_within_sampling_noise_ends_the_range_but_is_no_weakness():
    wrong = {None: slice(10), ("darker", 0.8): slice(12), ("darker", 0.4): slice(30), ("noisy", 8): slice(30)}
    _, found = judged(wrong, top1=0.9)
    darker, noisy = found["darker"], found["noisy"]
    assert (darker.level, darker.fails_at, darker.breaks_at, darker.is_weak) == (None, 0.8, 0.4, False)
    assert (noisy.level, noisy.breaks_at, noisy.is_weak) == (3, 8, True)


def test_an_inspection_that_rejects_every_part_does_not_hold_though_it_misses_none():
    limits, found = judged({("darker", 0.6): slice(0, None, 2)}, INSPECTING, max_missed=0.02)
    assert [limit.requirement for limit in limits] == ["max_missed", "max_false_rejects"]
    assert found["darker"].level == 0.8


def test_without_labels_the_answers_must_stay_the_same():
    limits, found = judged({("turned", 2): slice(5), ("turned", 5): slice(6)}, labels=None, top1=0.5)
    assert not limits and found["turned"].level == 2


def test_a_draw_keeps_the_classes_shares_but_gives_an_inspection_its_defects():
    names = ["good"] * 900 + ["spot"] * 100 + [""] * 500
    images = [Item(path=str(at), label=name, sha256=str(at)) for at, name in enumerate(names)]
    plain, inspection = ([item.label for item in draw(images, CLASSES, good, 200)] for good in ([], [0]))
    assert 10 <= plain.count("spot") <= 30 and "" not in plain
    assert inspection[:100].count("spot") == 50


def test_a_config_trains_on_half_of_its_images_under_the_conditions_that_it_names():
    from edgeproof.training.augment import ImageAugmenter

    assert get_args(ConditionName) == tuple(CONDITIONS)
    recipe = Config(name="c", augment="none", train_under=["darker", "brighter"]).recipe(None)
    augment = ImageAugmenter(recipe.augmentation, VIEW)
    light = np.array([augment(CROP).mean() / CROP.mean() for _ in range(400)])
    assert [(light < 0.81).mean(), (light == 1).mean(), (light > 1.2).mean()] == pytest.approx(
        [0.25, 0.5, 0.25], abs=0.12
    )
