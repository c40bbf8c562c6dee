import pytest
from ruamel.yaml import YAML

from edgeproof.scheduler.foresee import foresee
from edgeproof.study.load import validate_study
from edgeproof.study.winner import winner_study
from edgeproof.verdict.evidence import Evidence, Key
from edgeproof.verdict.judge import baseline_on
from tests.planning.world import World
from tests.verdict.synthetic import released

MODELS = {"mid": (1, 0.88), "small": (0.2, 0.80), "large": (2.3, 0.94)}
INT8_ONLY = [{"name": "cpu", "precisions": ["int8"]}]


@pytest.mark.parametrize("minutes", [5, 15, 60, 200])
def test_the_budget_holds_and_is_used(minutes):
    run = World(MODELS).search(minutes, requirements={"p99_ms": 30})
    assert 0.6 * 60 * minutes < run.seconds <= 60 * minutes
    assert 1 <= len(run.finalists) == len(run.places("evaluate")) <= 3
    assert not run.places("reference")


@pytest.mark.parametrize("minutes", range(10, 130, 10))
def test_the_end_of_the_budget_goes_to_the_leader(minutes):
    run = World({"mid": MODELS["mid"], "small": MODELS["small"]}).search(minutes, requirements={"top1": 0.95})
    steps = [place for place in run.places("fine_tune") if "-at-" not in place.config]
    assert "used its" in run.last.summary and run.finalists[0].config.startswith(steps[-1].config)


def test_a_repeat_computes_nothing_and_a_larger_budget_goes_on():
    world = World(MODELS)
    first = world.search(15)
    assert world.search(15).computed == [] and world.search(15).finalists == first.finalists
    longer = world.search(60)
    trained_anew = [goal.place for goal in longer.computed if goal.kind == "fine_tune"]
    steps = [goal.place for goal in first.computed if goal.kind == "fine_tune"]
    assert set(steps[:-1]) <= set(longer.places("fine_tune")) - set(trained_anew)
    assert longer.finalists[0].val_top1 > first.finalists[0].val_top1


def test_the_better_model_takes_the_lead_and_every_other_candidate_has_a_reason():
    run = World(MODELS).search(200)
    assert {one.model for one in run.finalists} == {"large"}
    assert {place.model for place in run.places("fine_tune")} == set(MODELS)
    assert "on the validation images" in run.reasons("small")
    assert any("lower-lr" in place.config for place in run.places("fine_tune"))


def test_a_later_model_that_learns_faster_catches_up_before_the_leader_goes_on():
    run = World({"first": (1, 0.85), "dull": (1, 0.7), "later": (0.9, 0.9)}).search(60)
    trained = [place.model for place in run.places("fine_tune")]
    assert "first" not in trained[trained.index("later") :] and run.finalists[0].model == "later"


def test_nothing_that_is_too_slow_is_trained():
    world = World(MODELS)
    configs = [{"name": f"at{size}", "image_size": size, "epochs": 7} for size in (96, 160, 224)]
    run = world.search(600, configs=configs, targets=INT8_ONLY, requirements={"p99_ms": 2.9})
    trained = {
        (place.model, run.protocol.config(place.config).image_size) for place in run.places("fine_tune")
    }
    assert trained == {("mid", 96), ("small", 96), ("small", 160)}
    assert "Timed before training" in run.reasons("large")


def test_a_configs_epochs_bound_its_line_and_the_search_stops_early():
    run = World({"mid": MODELS["mid"]}).search(600, configs=[{"name": "few", "epochs": 7, "lr": 0.001}])
    steps = [run.protocol.config(place.config) for place in run.places("fine_tune")]
    assert [step.epochs for step in steps if not step.train_size] == [1, 2, 4]
    assert "stopped early" in run.last.summary


def test_a_baseline_is_the_studys_own_config_and_never_a_step_of_the_search():
    configs = [{"name": "as-is", "epochs": 1}, {"name": "tune", "epochs": 40}]
    run = World({"mid": MODELS["mid"]}).search(15, configs=configs, baseline="mid")
    planned = [Key(*one.key) for one in run.finalists]
    evidence = Evidence(1, run.protocol, "", None, None, planned, {})
    assert planned[0].config != "as-is" == baseline_on(evidence, "cpu").config
    assert foresee(run.protocol, None) == []
    (mistake,) = foresee(World(MODELS).search(1, baseline="mid").protocol, None)
    assert "epochs: 0" in mistake


def test_a_model_that_is_too_slow_teaches_one_that_is_not():
    world = World({"small": (0.2, 0.80), "huge": (30, 0.97)})
    run = world.search(900, requirements={"top1": 0.9, "p99_ms": 3})
    winner = run.finalists[0]
    teacher, _, config = run.protocol.config(winner.config).distill_from.partition("/")
    assert (winner.model, teacher) == ("small", "huge") and "only as a teacher" in run.reasons("huge")
    assert "fastest that is accurate enough" in run.last.summary
    assert "More photographs would probably help" in run.last.summary

    promoted = run.protocol.model_copy(update={"production": {"cpu": released(["a", "b"])}})
    text = winner_study(promoted, winner.model, winner.config, winner.precision)
    plain = validate_study(YAML(typ="safe").load(text), "winner", None)
    assert plain.search is None and plain.only == [f"small/{winner.config}"]
    assert [one.filled() for one in plain.configs] == [run.protocol.config(one.name) for one in plain.configs]
    assert config in [one.name for one in plain.configs]


@pytest.mark.parametrize(("keeps", "tries_qat"), [(0.999, False), (0.95, True)])
def test_qat_is_tried_where_int8_is_needed_and_loses_too_much(keeps, tries_qat):
    configs = [{"name": "few", "epochs": 7}]
    run = World(MODELS, int8_keeps=keeps).search(600, configs=configs, targets=INT8_ONLY)
    best = max(run.finalists, key=lambda one: one.val_top1)
    assert bool(run.places("qat")) == tries_qat == best.config.endswith("-qat")


@pytest.mark.parametrize("kind", ["fetch", "sketch", "fine_tune", "export", "build"])
def test_the_search_goes_on_without_a_model_that_fails(kind):
    run = World(MODELS, broken=((kind, "large"),)).search(120)
    assert {one.model for one in run.finalists} == {"mid"}
    assert ("could not be downloaded" if kind == "fetch" else "It broke.") in run.reasons("large")
    assert {goal for goal, one in run.ended.items() if one.state != "done"} == set(run.last.forgiven)


def test_a_file_that_its_full_timing_rules_out_is_no_finalist():
    run = World(MODELS, tail=3).search(60, requirements={"p99_ms": 30})
    assert run.finalists and all(one.p99_ms <= 30 for one in run.finalists)
    assert "Timed in full" in " ".join(map(run.reasons, MODELS))


def test_where_nothing_is_fast_enough_it_says_what_came_nearest():
    run = World(MODELS).search(60, requirements={"p99_ms": 0.01})
    assert not run.places("fine_tune") and not run.finalists
    assert "The fastest that it timed was small in INT8" in run.last.summary


def test_preferring_speed_ships_a_fast_step_that_clears_the_floor():
    needs = {"requirements": {"top1": 0.7}}
    accurate, fast = (World(MODELS).search(120, prefer=wish, **needs) for wish in ("accuracy", "speed"))
    assert min(one.p99_ms for one in fast.finalists) < min(one.p99_ms for one in accurate.finalists) / 2
    assert all(one.val_top1 > 0.7 for one in fast.finalists)


def test_preferring_speed_keeps_the_most_accurate_step_where_top1_cannot_tell_what_qualifies():
    needs = {"requirements": {"macro_top1": 0.85}}
    assert World(MODELS).search(120, prefer="speed", **needs).finalists[0].val_top1 > 0.85
