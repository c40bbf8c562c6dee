"""What the verdict suggests, and the study that tries it."""

from dataclasses import replace

import pytest

from edgeproof.report.build import build_verdict
from edgeproof.study.load import load_study
from edgeproof.verdict.evidence import Curve
from tests.verdict.synthetic import make_evidence, make_holdout, make_protocol, make_trial, right_on

N = 1500
HOLDOUT = make_holdout(N)
RISING = Curve([0.5, 0.6, 0.66, 0.7], [1.5, 1.2, 1.0, 0.9])
OVERFITTING = Curve([0.6, 0.7, 0.7, 0.69], [1.2, 0.9, 0.95, 1.0])


@pytest.fixture
def advise(tmp_path):
    def run(top1, p99_ms, needs, curve=OVERFITTING, config=None, others=(), earlier=(), **keys):
        """The steps' codes and the study as it loads, for a ResNet-sized model made for 224 px."""
        configs = [*earlier, {"name": "base", "epochs": 4, "image_size": 224} | (config or {})]
        protocol = make_protocol(["net", *others], configs, dataset=str(tmp_path), requirements=needs, **keys)
        for weights in protocol.weights.values():
            weights.preprocessing = weights.preprocessing.model_copy(
                update={"image_size": 224, "resize": 256}
            )
            weights.origin = "library"
        protocol = protocol.model_copy(update={"configs": [one.filled() for one in protocol.configs]})
        trials = [replace(make_trial(HOLDOUT, "net", right_on(top1, N), p99_ms), sizes={0: 45_000_000})]
        trials += [make_trial(HOLDOUT, name, right_on(0.4, N)) for name in others]
        verdict = build_verdict(
            make_evidence(HOLDOUT, trials, protocol, {"curves": {("net", "base", 0): curve}})
        )
        (tmp_path / "next.yaml").write_text(verdict.next_study or "")
        codes = [step.code for step in verdict.targets[0].decision.next_steps]
        return codes, verdict.next_study and load_study(tmp_path / "next.yaml")

    return run


def test_a_small_fast_model_that_was_still_learning_gets_more_epochs_and_pixels(advise):
    needs = {"top1": 0.7, "p99_ms": 30}
    codes, study = advise(0.705, 4, needs, RISING, {"image_size": 64}, others=["old"], baseline="old")
    assert codes == ["train_longer", "larger_size", "more_photographs"]
    new, old = (config.filled() for config in study.configs)
    assert (new.epochs, new.warmup_epochs, new.image_size) == (8, 2.4, 128)
    assert (old.name, old.image_size, study.baseline) == ("base", 64, "old/base/orin/fp32")
    assert study.requirements.model_dump(exclude_defaults=True) == needs


@pytest.mark.parametrize("builds_on", [{"distill_from": "big/first"}, {"continue_from": "first"}])
def test_the_next_study_keeps_the_trainings_that_its_candidate_builds_on(advise, builds_on):
    keys = {"earlier": [{"name": "first"}], "others": ["big"], "only": ["net/base", "big/base"]}
    _, study = advise(0.6, 24, {"top1": 0.7, "p99_ms": 30}, RISING, builds_on, **keys)
    assert [config.name for config in study.configs] == ["first", "base-next"]
    assert (study.only, len(study.models)) == (["net/base-next"], 1 + ("distill_from" in builds_on))


def test_no_more_epochs_after_overfitting_and_no_more_pixels_without_time(advise):
    codes, study = advise(0.6, 24, {"top1": 0.7, "p99_ms": 30}, config={"image_size": 64})
    assert (codes, study) == (["more_photographs", "stronger_model"], None)


def test_a_frozen_backbone_is_thawed(advise):
    codes, study = advise(0.6, 10, {"top1": 0.7}, config={"freeze_backbone": True})
    assert codes[0] == "unfreeze" and not study.configs[0].freeze_backbone


def test_a_few_more_test_images_come_first_when_nothing_else_is_left(advise):
    assert advise(0.718, 10, {"top1": 0.7})[0][0] == "more_evidence"


def test_a_slow_model_gets_int8_fewer_pixels_and_a_smaller_rival(advise):
    codes, study = advise(0.9, 45, {"top1": 0.7, "p99_ms": 34})
    assert codes == ["int8", "smaller_size", "smaller_model"]
    assert (study.targets[0].precisions, study.configs[0].image_size) == (["fp32", "int8"], 160)
    assert [model.name for model in study.models] == ["net", "mobilenetv3_large_100"]


def test_no_model_is_blamed_for_slow_preprocessing(advise):
    assert advise(0.9, 1, {"p99_ms": 3, "include_preprocessing": True}) == (["faster_preprocessing"], None)
    # Preprocessing takes 4 ms. It leaves the engine a fifteenth of its time, and then half of it.
    assert advise(0.9, 1.5, {"p99_ms": 4.1})[0] == ["faster_preprocessing"]
    codes = advise(0.9, 2, {"p99_ms": 5})[0]
    assert (codes[0], codes[-1]) == ("faster_preprocessing", "smaller_model")
