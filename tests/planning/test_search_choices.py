"""A search's strategy, in a made-up world with noisy scores and timings."""

import re

import pytest
from ruamel.yaml import YAML

from edgeproof.planning.latency import p99_status
from edgeproof.planning.policy import Findings
from edgeproof.scheduler.preflight import find_mistakes
from edgeproof.study.load import validate_study
from edgeproof.study.writer import winner_study
from edgeproof.verdict.evidence import Evidence, Key
from edgeproof.verdict.judge import baseline_on
from tests.planning.world import BOARD, Net, World

MODELS = {"large": Net(12, 0.06), "mid": Net(2, 0.12), "small": Net(1, 0.2)}
FAST = {"requirements": {"p99_ms": 30}}
TIGHT_BOARD = {"targets": BOARD, "requirements": {"p99_ms": 10}}
INSPECTION = {"dataset": {"path": "/data", "good": ["good"]}}
SEEDS = range(3)


@pytest.mark.parametrize("minutes", [10, 20, 60])
def test_most_of_the_budget_goes_to_training_and_it_ends_on_time(minutes):
    for seed in SEEDS:
        run = World(MODELS, seed).search(minutes, **FAST)
        assert run.seconds == pytest.approx(60 * minutes, rel=0.1)
        assert run.training_seconds > (0.75 if minutes == 10 else 0.8) * 60 * minutes
        assert len(run.finalists) == len(run.places("evaluate")) == 1 and run.finalists[0].p99_ms <= 30
        assert not run.places("reference")


@pytest.mark.parametrize("build_seconds", [30, 80, 140, 200])
def test_a_quarter_of_an_hour_on_a_board_with_slow_builds_trains_for_ten_minutes(build_seconds):
    for seed in SEEDS:
        run = World(MODELS, seed, build_seconds=build_seconds).search(15, targets=BOARD, **FAST)
        assert run.training_seconds > 600 and run.seconds == pytest.approx(900, rel=0.11)
        assert [candidate.precision for candidate in run.finalists] == ["fp16"]
        assert all(c.p99_ms is None for c in run.candidates.values() if c.reason)  # none is made up


def test_a_board_is_timed_before_training_where_the_limit_is_in_doubt():
    run = World(MODELS, build_seconds=100).search(30, targets=BOARD, requirements={"p99_ms": 3})
    assert 1 <= len(run.places("build_untrained")) <= 2 and run.finalists[0].p99_ms <= 3


@pytest.mark.parametrize("order", [("large", "mid"), ("mid", "large")])
def test_the_better_model_wins_through_the_noise_and_every_other_candidate_has_a_reason(order):
    runs = [World({name: MODELS[name] for name in order}, seed).search(10, **FAST) for seed in range(5)]
    assert [run.finalists[0].model for run in runs] == ["large"] * 5
    assert "by a probe" in runs[0].reasons("mid")


def test_small_defects_get_a_large_input_and_small_pictures_a_small_one():
    run = World(MODELS, side=1000, detail=400).search(60, **FAST)
    assert run.size(run.finalists[0]) > 256
    run = World(MODELS, side=32).search(60, **FAST)
    assert 64 < run.size(run.finalists[0]) <= 128


def test_where_frozen_features_see_nothing_the_larger_input_gets_the_time():
    for seed in SEEDS:
        run = World(MODELS, seed, probes_are_blind=True).search(10, **FAST)
        assert run.size(run.finalists[0]) >= 224


@pytest.mark.parametrize(
    ("are_unfamiliar", "side", "p99_ms", "winner"),
    [
        (False, 300, 30, "convnext-t"),
        (True, 300, 30, "convnext-t-spots"),
        (True, 300, 7, "mobilenetv3-l"),
        (True, 1000, 30, "mobilenetv3-l"),
    ],
)
def test_each_of_the_catalogues_first_three_wins_where_it_suits(are_unfamiliar, side, p99_ms, winner):
    models = {"convnext-t": Net(9, 0.04), "convnext-t-spots": Net(6, 0.06), "mobilenetv3-l": Net(0.4, 0.08)}
    for seed in SEEDS:
        world = World(models, seed, side=side, probes_are_blind=are_unfamiliar)
        assert world.search(10, requirements={"p99_ms": p99_ms}).finalists[0].model == winner


@pytest.mark.parametrize(
    ("by_spots", "minutes", "keys", "is_held_back", "is_mixed"),
    [
        (Net(6, 0.12), 10, {}, True, True),
        (Net(6, 0.12), 1.5, {}, False, False),
        (Net(6, 0.12), 10, INSPECTION, True, False),
        (Net(6, 0.03), 10, {}, True, False),
        (None, 10, {}, True, False),
    ],
)
def test_a_large_network_is_kept_from_learning_by_heart_and_only_whole_objects_are_mixed(
    by_spots, minutes, keys, is_held_back, is_mixed
):
    models = {"convnext-t": Net(9, 0.05)} | ({"convnext-t-spots": by_spots} if by_spots else {})
    run = World(models).search(minutes, **FAST, **keys)
    config = run.protocol.config(run.finalists[0].config)
    assert (config.lr, config.drop_path) == ((1e-4, 0.2) if is_held_back else (2e-4, 0))
    assert bool(config.mixup) == bool(config.cutmix) == is_mixed


@pytest.mark.parametrize(
    ("model", "majority", "are_unfamiliar", "keys", "onto"),
    [
        ("convnext-t-spots", "good", True, {}, "good"),
        ("convnext-t-spots", "good", False, {}, None),
        ("convnext-t-spots", "good", False, INSPECTION, "good"),
        ("convnext-t-spots", "crack", True, INSPECTION, None),
        ("convnext-t-spots", "good", True, {"requirements": {"top1": 0.9}}, None),
        ("convnext-t-spots", None, True, {}, None),
        ("convnext-t", "good", True, {}, None),
    ],
)
def test_defects_are_pasted_only_by_spots_and_onto_good_parts(model, majority, are_unfamiliar, keys, onto):
    models = {model: Net(2, 0.01), "poor": Net(40, 0.4)}
    run = World(models, majority=majority, probes_are_blind=are_unfamiliar).search(10, **keys)
    assert run.finalists[0].model == model
    assert run.protocol.config(run.finalists[0].config).paste_onto == onto


def test_nothing_is_pasted_onto_parts_that_share_one_layout():
    models = {"convnext-t-spots": Net(2, 0.01), "poor": Net(40, 0.4)}
    run = World(models, majority="good", has_one_layout=True).search(10, **INSPECTION)
    assert run.finalists[0].model == "convnext-t-spots"
    assert run.protocol.config(run.finalists[0].config).paste_onto is None


def test_oblong_pictures_and_little_time_are_no_reason_for_int8():
    run = World({"large": Net(40, 0.1)}, aspect=1.41).search(3, requirements={"p99_ms": 900})
    assert {candidate.precision for candidate in run.candidates.values()} == {"fp32"} and run.finalists


def test_a_repeat_computes_nothing_and_a_larger_budget_reuses_the_timings():
    world = World(MODELS)
    first, again = world.search(10, **FAST), world.search(10, **FAST)
    assert again.computed == [] and again.finalists == first.finalists
    timed = {goal.place for goal in world.search(30, **FAST).computed if goal.kind == "quick_benchmark"}
    assert not timed & set(first.places("quick_benchmark"))


def test_a_long_search_compares_short_trainings_first():
    run = World({"a": Net(2, 0.12), "b": Net(2, 0.11)}, side=224).search(45, **FAST)
    rungs = [place.config.rpartition("-")[2] for place in run.places("fine_tune")]
    assert rungs == ["short", "short", "full"] and "After fine-tuning" in run.last.summary
    assert any(
        asked.summary.startswith("Best so far") and "Training" in asked.summary for asked in run.rounds
    )


@pytest.mark.parametrize("minutes", [20, 60])
def test_a_leader_that_its_timing_forces_to_a_smaller_size_must_win_again_at_that_size(minutes):
    models = {"heavy": Net(20, 0.04, fixed=0.6), "light": Net(2, 0.09), "other": Net(2, 0.1)}
    runs = [World(models, seed, side=224, detail=160).search(minutes, **FAST) for seed in range(5)]
    for run in runs:
        (winner,) = run.finalists
        probed, trained = (
            {run.size(place) for place in run.places(kind) if place.model == winner.model}
            for kind in ("linear_probe", "fine_tune")
        )
        assert trained == {run.size(winner)} and min(probed) <= run.size(winner)
    assert any(len(run.places("linear_probe")) > len(models) for run in runs)


def test_a_search_of_hours_says_how_long_each_training_takes_in_plain_figures():
    run = World({"a": Net(30, 0.12), "b": Net(30, 0.11), "c": Net(30, 0.11)}, side=224).search(600)
    said = " ".join(asked.summary for asked in run.rounds)
    assert re.search(r"Training \w at \d+ px, \w at \d+ px and \w at \d+ px for [\d.]+ minutes each", said)
    assert re.search(r"for \d{3} minutes\.", said) and re.search(r"epochs in \d{3} minutes", said)


def test_ten_minutes_probe_each_network_once_and_go_to_one_training():
    run = World({"a": Net(1, 0.12), "b": Net(1, 0.11)}, side=400, probes_are_blind=True).search(10, **FAST)
    assert [place.model for place in run.places("linear_probe")] == ["a", "b"]
    (training,) = run.places("fine_tune")
    assert run.size(training) > 256


@pytest.mark.parametrize(
    ("model", "are_unfamiliar", "minutes", "frozen"),
    [
        ("a", True, 10, 0),
        ("a", False, 10, 0.3),
        ("convnext-t-spots", True, 10, 0.3),
        ("convnext-t-spots", True, 120, 0),
    ],
)
def test_the_first_layers_adapt_sooner_to_unfamiliar_pictures_except_for_spots(
    model, are_unfamiliar, minutes, frozen
):
    world = World({model: Net(2, 0.02), "b": Net(2, 0.03)}, side=224, probes_are_blind=are_unfamiliar)
    run = world.search(minutes, **FAST)
    assert run.finalists[0].model == model
    assert run.protocol.config(run.finalists[0].config).frozen_layers == frozen


def test_rivals_train_side_by_side_on_several_trainers():
    run = World(MODELS).search(10, trainers=3, **FAST)
    trainings = [[goal for goal in asked.goals if goal.place.seed is not None] for asked in run.rounds]
    assert len(next(filter(None, trainings))) == 3
    assert run.training_seconds > 2 * 600 and run.seconds < 660 and run.finalists[0].model == "large"


def test_nothing_that_is_too_slow_is_trained():
    configs = [{"name": f"at{size}", "image_size": size, "epochs": 7} for size in (96, 224)]
    run = World(MODELS).search(600, configs=configs, requirements={"p99_ms": 5})
    trained = {(place.model, run.size(place)) for place in run.places("fine_tune")}
    assert trained == {("mid", 96), ("small", 96)} and "By a timing before training" in run.reasons("large")


def test_a_configs_keys_are_honoured_or_refused():
    keys = {"epochs": 7, "lr": 0.001, "epoch_images": 100, "flip": False, "balance_classes": False}
    run = World({"mid": MODELS["mid"]}).search(600, configs=[{"name": "search", **keys}])
    assert keys.items() <= run.protocol.config(run.finalists[0].config).model_dump().items()
    assert not run.last.ran_out and "More time" not in run.last.summary

    later = [{"name": "a"}, {"name": "b", "continue_from": "a", "distill_from": "mid/a"}]
    protocol = run.protocol.model_copy(
        update={"configs": World(MODELS).search(5, configs=later).protocol.configs}
    )
    assert [line.partition(":")[0] for line in find_mistakes(protocol, None)] == [
        "configs[1].continue_from",
        "configs[1].distill_from",
    ]


def test_a_baseline_is_the_studys_own_config_and_never_a_training_of_the_search():
    configs = [{"name": "as-is", "epochs": 1, "image_size": 64}, {"name": "tune", "epochs": 40}]
    run = World({"mid": MODELS["mid"]}).search(15, configs=configs, baseline="mid")
    planned = [Key(*candidate.key) for candidate in run.finalists]
    evidence = Evidence(1, run.protocol, "", None, None, planned, {})
    assert planned[0].config != "as-is" == baseline_on(evidence, "cpu").config
    assert find_mistakes(run.protocol, None) == []
    (mistake,) = find_mistakes(World(MODELS).search(5).protocol.model_copy(update={"baseline": "mid"}), None)
    assert "epochs: 0" in mistake


@pytest.mark.parametrize(
    "kind", ["fetch", "profile", "export_untrained", "linear_probe", "fine_tune", "build"]
)
def test_the_search_goes_on_without_a_model_that_fails(kind):
    run = World(MODELS, broken=((kind, "large"),)).search(15, **FAST)
    assert {candidate.model for candidate in run.finalists} == {"mid"}
    assert ("could not be downloaded" if kind == "fetch" else "It broke.") in run.reasons("large")
    assert {goal for goal, ended in run.ended.items() if ended.state != "done"} == set(run.last.forgiven)


def test_a_boards_file_that_its_full_timing_rules_out_goes_on_at_a_smaller_size_and_its_study_repeats_that():
    run = World({"a": Net(20, 0.05)}, tail=2).search(60, **TIGHT_BOARD)
    (winner,) = run.finalists
    assert winner.p99_ms <= 10 and "Timed in full" in run.reasons(winner.model)
    text = winner_study(run.protocol, winner.model, winner.config, winner.precision)
    plain = validate_study(YAML(typ="safe").load(text), "winner", None)
    assert plain.search is None and plain.only == [f"{winner.model}/{winner.config}"]
    assert [config.filled() for config in plain.configs] == [
        run.protocol.config(c.name) for c in plain.configs
    ]
    assert plain.configs[1].continue_from == plain.configs[0].name


def test_a_size_that_grew_after_its_timing_is_timed_again_before_it_is_trained():
    for seed in range(6):
        run = World({"a": Net(9, 0.05, fixed=0.8)}, seed, side=600).search(120, **FAST)
        timed, (trained, *_) = map(run.places, ("quick_benchmark", "fine_tune"))
        assert min(abs(run.size(trained) / run.size(place) - 1) for place in timed) < 0.17
        assert run.size(trained) > 1.3 * run.size(timed[0])


def timed_in_full(run):
    """The sizes at which a timing was computed, and whether the network had been trained."""
    return [
        (run.size(goal.place), goal.place.seed is not None)
        for goal in run.computed
        if goal.kind == "benchmark"
    ]


@pytest.mark.parametrize(
    "noise",
    [{}, {"tail": 2.3}, {"tail": 1.6, "doubt": 1.3}, {"slow_spell": 1.9}, {"slow_start": 1.6}],
    ids=str,
)
def test_on_a_noisy_cpu_the_size_is_proven_before_the_one_training_and_the_search_ends_on_time(noise):
    for seed in SEEDS:
        run = World({"a": Net(7, 0.05)}, seed, **noise).search(10, **FAST)
        (winner,), (training,) = run.finalists, run.places("fine_tune")
        assert p99_status(run.protocol, Findings(run.ended), run.places("validate")[0])[0] == "met"
        assert (run.size(training), False) in timed_in_full(run) and winner.config == training.config
        assert not any(was_trained for _, was_trained in timed_in_full(run))
        assert run.seconds == pytest.approx(600, rel=0.05) and run.training_seconds > 350


def test_a_slow_minute_of_the_machine_rules_out_only_the_size_that_was_timed_in_it():
    for seed in SEEDS:
        run = World({"a": Net(7, 0.05)}, seed, slow_spell=1.9).search(20, **FAST)
        missed, cautious, last = (size for size, _ in timed_in_full(run))
        assert cautious < last == run.size(run.finalists[0]) == missed - 16
        assert "is over the limit" in run.reasons("a")


def test_brief_timings_that_were_too_slow_do_not_keep_the_winner_small():
    for seed in SEEDS:
        quiet, run = (World({"a": Net(7, 0.05)}, seed, slow_start=by).search(20, **FAST) for by in (1, 1.6))
        assert timed_in_full(run)[0][0] < run.size(run.finalists[0]) == quiet.size(quiet.finalists[0])


@pytest.mark.parametrize(("tail", "minutes", "timed_twice"), [(1.4, 40, [160]), (1.6, 40, []), (1.4, 20, [])])
def test_a_size_is_timed_twice_only_where_that_is_cheap_and_likely_to_settle_it(tail, minutes, timed_twice):
    run = World({"a": Net(7, 0.05)}, tail=tail, doubt=1.3).search(minutes, **FAST)
    assert timed_in_full(run) == [(160, False), (144, False)] and "too near the limit" in run.reasons("a")
    assert [run.size(place) for place in run.places("retime")] == timed_twice


def test_a_cpu_on_which_no_size_passes_still_gets_to_train():
    run = World({"a": Net(14, 0.05, fixed=0.9)}, tail=3).search(10, **FAST)
    assert run.size(run.places("fine_tune")[0]) >= 64 and run.training_seconds > 300 and run.finalists


def test_a_network_that_is_far_from_the_limit_is_timed_in_full_only_once_it_is_trained():
    run = World({"a": Net(0.5, 0.05)}, side=224).search(10, **FAST)
    assert timed_in_full(run) == [(224, True)]


def test_a_tail_that_stays_long_shrinks_a_boards_winner_again_within_the_budget():
    run = World({"a": Net(20, 0.05, fixed=0.9)}, tail=3.5).search(60, **TIGHT_BOARD)
    (winner,), trainings = run.finalists, [place.config for place in run.places("fine_tune")]
    assert len(trainings) == 3 and winner.p99_ms <= 10 and run.seconds < 1.1 * 3600
    text = winner_study(run.protocol, winner.model, winner.config, winner.precision)
    assert [config["name"] for config in YAML(typ="safe").load(text)["configs"]] == trainings
    first, *_, last = map(run.size, run.places("fine_tune"))
    assert f"That was at {first} px" in run.last.summary
    said = [asked.summary for asked in run.rounds if f"a at {last} px" in asked.summary]
    assert len(said) > 1 and not any(f"Best so far: a at {first} px" in summary for summary in said)


def test_a_winner_that_two_timings_leave_in_doubt_shrinks_until_it_is_surely_fast_enough():
    run = World({"a": Net(20, 0.05)}, doubt=1.3).search(60, **TIGHT_BOARD)
    (winner,) = run.finalists
    assert run.places("retime") and "Timed twice" in run.reasons("a")
    assert 1.3 * (winner.p99_ms - 1) + 1 <= 10 and run.seconds < 1.1 * 3600


def test_a_winner_in_doubt_is_still_judged_where_it_cannot_shrink():
    configs = [{"name": "fixed", "image_size": 176}]
    run = World({"a": Net(5, 0.05)}, tail=1.8, doubt=1.25).search(20, configs=configs, **FAST)
    assert run.places("retime") and [run.size(file) for file in run.finalists] == [176]


def test_the_account_of_a_shrunk_winner_counts_its_long_training():
    run = World({"mid": Net(2, 0.3)}, tail=3, side=640).search(40, targets=BOARD, requirements={"p99_ms": 3})
    long, *_, brief = (run.ended[goal].info for goal in run.ended if goal.kind == "fine_tune")
    assert brief["epochs"] < 30 < long["epochs"]
    assert f"trained for {long['epochs']:.3g} epochs" in run.last.summary and "too slow" in run.last.summary
    assert not run.last.ran_out and "More time" not in run.last.summary


def test_int8_is_planned_where_nothing_else_is_fast_enough_and_never_ships_collapsed():
    needs = {"requirements": {"p99_ms": 1.5}}
    assert [candidate.precision for candidate in World(MODELS).search(10, **needs).finalists] == ["int8"]
    run = World(MODELS, int8_keeps=0.5).search(10, targets=[{"name": "cpu", "precisions": ["int8"]}])
    assert not run.finalists and "collapsed" in run.reasons("large")


def test_where_nothing_is_fast_enough_it_says_what_came_nearest():
    run = World(MODELS).search(60, requirements={"p99_ms": 0.01})
    assert not run.places("fine_tune") and not run.finalists
    assert "The fastest that it timed was small in INT8" in run.last.summary


def test_preferring_speed_also_judges_a_lighter_model():
    run = World(MODELS).search(20, prefer="speed", requirements={"top1": 0.7})
    assert min(c.p99_ms for c in run.finalists) < max(c.p99_ms for c in run.finalists) / 4
    assert run.seconds == pytest.approx(1200, rel=0.1)


def test_every_fold_is_within_the_budget():
    run = World(MODELS).search(30, dataset={"path": "/data", "folds": 3}, **FAST)
    assert run.protocol.config(run.finalists[0].config).minutes < 10 and run.seconds < 1.1 * 1800


def test_a_training_that_ends_early_leaves_the_rest_to_its_folds():
    configs = [{"name": "few", "epochs": 40, "image_size": 100}]
    models = {name: Net(2, 0.1) for name in "abcd"}
    run = World(models).search(22, dataset={"path": "/data", "folds": 5}, configs=configs)
    assert (
        sum("-full" in place.config for place in run.places("fine_tune")) == 5 and run.seconds < 1.1 * 22 * 60
    )


def test_the_account_names_the_judged_file_with_one_p99_and_the_real_causes():
    run = World({"mid": Net(2, 0.3)}, side=2000).search(5, **FAST)
    (winner,), account = run.finalists, run.last.summary
    assert f"mid at {run.size(winner)} px in FP32" in account and f"p99 of {winner.p99_ms:.3g} ms" in account
    assert "crack (at most 9 parts)" in account and "`dataset.region`" in account
    assert run.last.ran_out and "More time would probably help" in account


def test_a_budget_that_is_too_small_says_so_before_any_work():
    short, long = (World(MODELS).search(minutes).rounds[0].summary for minutes in (1, 10))
    assert "too short" in short and "too short" not in long
