"""The judgement of noise, on known answers. test_runs.py plants each cause in real runs."""

import io
from dataclasses import replace

import pytest
from rich.console import Console
from ruamel.yaml import YAML

from edgeproof.comparing.ablation import one_at_a_time
from edgeproof.comparing.diff import diff_runs
from edgeproof.comparing.differences import StoredRun
from edgeproof.comparing.terminal import show_diff
from edgeproof.errors import InputError
from edgeproof.images.manifest import Item
from edgeproof.study.target import Target
from edgeproof.verdict.schema import Environment
from tests.verdict.synthetic import make_evidence, make_holdout, make_protocol, make_trial, right_on

N = 3000


def run(scores, number, config=None, n_images=N, first_seed=0, torch="2.6"):
    holdout, trials = make_holdout(n_images), []
    config = config or {"name": "base"}
    for index, (model, top1) in enumerate(scores.items()):
        right = [right_on(top1, N, [number, index, seed])[:n_images] for seed in range(3)]
        trial = make_trial(holdout, f"{model}/{config['name']}/orin/fp32", right)
        scored = [
            replace(one, seed=one.seed + first_seed, checkpoint=f"{number}{one.checkpoint}")
            for one in trial.scored
        ]
        trials.append(replace(trial, scored=scored))
    machine = Environment(
        stages=["fine_tune"], target=None, host="h", device="cpu", libraries={"torch": torch}
    )
    evidence = make_evidence(holdout, trials, fields={"environments": [machine]}, configs=[config])
    rows = zip(holdout.paths, holdout.labels, holdout.hashes, strict=True)
    test = [Item(path=path, label=holdout.classes[label], sha256=sha256) for path, label, sha256 in rows]
    return StoredRun(evidence, {"train": [], "val": [], "test": test})


BEFORE = run({"a": 0.9, "b": 0.87}, 1)


def test_a_real_change_of_ranking_is_traced_through_a_renamed_config():
    diff = diff_runs(BEFORE, run({"a": 0.9, "b": 0.94}, 2, {"name": "long", "epochs": 30}, torch="2.9"))
    assert [str(one) for one in diff.differences] == ["epochs: 10 to 30", "workstation's torch: 2.6 to 2.9"]
    assert [one.beyond_noise for one in (*diff.changes, *diff.flips)] == [False, True, True]
    assert diff.flips[0].leads == pytest.approx((0.03, -0.04))
    assert diff.conclusion.startswith("The ranking changed") and "exceeds the noise" in diff.conclusion


def test_a_small_change_is_noise():
    diff = diff_runs(BEFORE, run({"a": 0.902, "b": 0.868}, 2, {"name": "base", "epochs": 11}))
    assert not diff.beyond_noise and diff.conclusion.endswith("No change exceeds the noise.")


def test_whatever_seeds_alone_change_is_noise():
    diff = diff_runs(BEFORE, run({"a": 0.8, "b": 0.87}, 2, first_seed=3))
    assert not diff.beyond_noise and "Only the seeds differ" in diff.conclusion


def test_scores_are_compared_on_the_images_that_both_runs_have():
    diff = diff_runs(BEFORE, run({"a": 0.9, "b": 0.87}, 1, n_images=200))
    assert [one.setting for one in diff.differences] == ["test images removed"]
    assert all(one.change.value == 0 for one in diff.changes)
    assert any(one.before != one.after for one in diff.changes)


def test_a_row_never_mixes_two_sets_of_images_and_new_classes_are_named():
    grown = run({"a": 0.9}, 1)
    images = [*grown.splits["train"], Item(path="train/new.jpg", label="Plum", sha256="f")]
    diff = diff_runs(
        run({"a": 0.8}, 2, n_images=200), replace(grown, splits={**grown.splits, "train": images})
    )
    (change,) = diff.changes
    assert change.after_shared - change.before_shared == pytest.approx(change.change.value)
    assert (diff.classes_added, diff.n_images, diff.n_shared) == (["Plum"], (200, N), 200)
    assert "ranking" not in diff.conclusion  # one model has none
    printed = io.StringIO()
    show_diff(diff, Console(width=200, file=printed))
    row = next(line for line in printed.getvalue().splitlines() if "noise" in line)
    assert row.split()[1:3] == [f"{change.before_shared:.1%}", f"{change.after_shared:.1%}"]
    assert "classes added: Plum" in printed.getvalue()


def test_corrected_labels_are_named_even_where_the_images_moved_to_another_split():
    test = BEFORE.splits["test"]
    moved = [item.model_copy(update={"label": "corrected"}) for item in test[-6:]]
    after = run({"a": 0.9, "b": 0.87}, 1, n_images=N - 6)
    diff = diff_runs(BEFORE, replace(after, splits={**after.splits, "train": moved}))
    (found,) = [found for found in diff.differences if found.setting == "test images relabelled"]
    assert found.change.startswith("6, ") and "Test labels were changed" in diff.conclusion


def test_another_order_of_a_users_labels_is_a_difference():
    def labelled(labels):
        protocol = BEFORE.evidence.protocol
        weights = protocol.weights | {"a": protocol.weights["a"].model_copy(update={"labels": labels})}
        evidence = replace(BEFORE.evidence, protocol=protocol.model_copy(update={"weights": weights}))
        return replace(BEFORE, evidence=evidence)

    (found,) = diff_runs(labelled(["cat", "dog"]), labelled(["dog", "cat"])).differences
    assert (found.setting, found.about) == ("labels of the outputs", ["a"])


def test_the_written_study_keeps_a_targets_precisions():
    targets = [{"name": "orin", "runtime": "tensorrt", "precisions": ["fp32", "int8"]}]
    a, b = (make_protocol(["a"], [{"name": "base", "epochs": epochs}], targets) for epochs in (3, 5))
    (written,) = YAML(typ="safe").load(one_at_a_time(a, b))["targets"]
    assert Target.model_validate(written) == b.targets[0]


def test_the_written_study_runs_each_of_its_configs_or_is_refused():
    keys = {"search": {"minutes": 5}, "only": ["a/base"]}
    a, b = (make_protocol(["a"], [{"name": "base", "epochs": epochs}], **keys) for epochs in (3, 5))
    written = YAML(typ="safe").load(one_at_a_time(a, b))
    assert not {"search", "only"} & written.keys()
    assert [config["epochs"] for config in written["configs"]] == [3, 5]

    configs = [[{"name": "first"}, {"name": "more", "continue_from": "first", "lr": lr}] for lr in (0.1, 0.2)]
    with pytest.raises(InputError, match="build on other trainings"):
        one_at_a_time(*(make_protocol(["a"], listed) for listed in configs))
