"""A short, seeded run of benchmarks/error_rates.py. With fewer trials, each limit leaves room for chance."""

import pytest

from benchmarks import error_rates
from benchmarks.error_rates import SEED_SHIFTS, any_false_winner, any_falsely_met, false_winners, leads_found


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize("sd", ["0", "1", "4"])
def test_equal_recipes_seldom_have_a_winner(seeds, sd):
    assert false_winners(seeds, SEED_SHIFTS[sd], trials=500) <= 0.07


def test_a_real_two_point_lead_is_found():
    assert leads_found(3, SEED_SHIFTS["0.5"], trials=1000) >= 0.8


@pytest.mark.parametrize("seeds", [2, 3])
def test_five_equal_models_seldom_have_any_winner(seeds):
    assert any_false_winner(seeds, SEED_SHIFTS["2"], trials=400) <= 0.07


@pytest.mark.parametrize(("seeds", "sd"), [(1, "0"), (3, "4")])
def test_the_luckiest_of_thirty_is_seldom_called_met(seeds, sd):
    assert any_falsely_met(seeds, SEED_SHIFTS[sd], trials=400) <= 0.07


@pytest.mark.parametrize("bad", [0, 10])
def test_a_faster_but_worse_file_is_seldom_shipped(bad):
    assert error_rates.ships_a_worse_file(100, bad) <= 0.03


def test_a_file_six_points_over_the_floor_is_shipped():
    assert error_rates.ships_the_best(60, accuracy=0.76, sd=0.017, floor=0.7) >= 0.9


def test_the_luckiest_of_thirty_files_is_seldom_called_met_and_its_bounds_hold():
    assert error_rates.any_file_falsely_met(40) <= 0.05
    assert error_rates.winner_is_covered(40) >= 0.93


def test_a_class_that_loses_just_too_much_is_seldom_called_within_the_limit():
    assert error_rates.class_drop_met(300, per_class=100, drop=0.1001) <= 0.05
    assert error_rates.class_drop_met(30, per_class=300, drop=0) >= 0.9


def test_frames_of_videos_make_no_false_winner():
    assert error_rates.false_winner_on_videos(200) <= 0.07
