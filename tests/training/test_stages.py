"""The training stages inside whole studies."""

import json
from itertools import product

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from edgeproof.data.readers import Outline
from edgeproof.db.connect import connect
from edgeproof.models.weights import resolve
from edgeproof.planning import plan as planner
from edgeproof.planning.policies import grid
from edgeproof.queries.evidence import load_evidence
from edgeproof.scheduler.machine import Machine
from edgeproof.scheduler.preflight import find_mistakes
from edgeproof.study.model import Model
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.system.hashing import hash_file
from edgeproof.tasks import fine_tune
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Place
from tests.models.test_own_graphs import node, write
from tests.support import CLASSES, QUICK_TIMING, computed, rows, run_study, tiny_study, write_study
from tests.training.helpers import new_network

QUICK = {"epochs": 3, "image_size": 32, "batch_size": 12, "mixed_precision": False}
STUDENT = {"name": "student", "weights": "timm:test_resnet", "pretrained": False}
TEACHER = {"name": "teacher", "weights": "timm:test_byobnet", "pretrained": False}


def on_cpu(*precisions):
    return [{"name": "cpu", "precisions": precisions, "timing": QUICK_TIMING, "threads": 1}]


def protocol_of(dataset, model, config, seed=0):
    keys = tiny_study(
        dataset, models=[{"name": "m", **model}], configs=[{"name": "c", **config}], seeds=[seed]
    )
    return ResolvedStudy(**keys, weights={"m": resolve(Model(name="m", **model))})


def key_of(kind, config, seed=0, weights="timm:resnet18.a1_in1k", pretrained=True):
    protocol = protocol_of("data", {"weights": weights, "pretrained": pretrained}, config, seed)
    return next(stage.params for stage in planner.plan(protocol) if stage.kind == kind)


@pytest.mark.parametrize(
    ("base", "change"),
    [
        ({}, {"test_flip": True}),
        ({}, {"test_scales": [1, 1.25]}),
        ({"crop_area": 0.35, "resize": 232}, {"resize": 256}),
        ({"train_size": 176}, {"image_size": 288}),
        ({"image_size": 176}, {"train_size": 176, "image_size": 224}),
        ({"epochs": 0}, {"image_size": 288, "interpolation": "bilinear", "mean": 0.5}),
    ],
)
def test_an_inference_setting_changes_the_export_and_not_the_training(base, change):
    assert key_of("fine_tune", base) == key_of("fine_tune", base | change)
    assert key_of("export", base) != key_of("export", base | change)


def test_every_other_key_of_a_config_changes_the_training():
    changes = {
        "epochs": 3, "batch_size": 8, "optimizer": "sgd", "lr": 0.1, "schedule": "step", "warmup_epochs": 0,
        "weight_decay": 0, "early_stopping": 2, "freeze_backbone": True, "balance_classes": True,
        "mixed_precision": False, "ema": 0.9, "augment": "strong", "crop_area": 0.9, "flip": False,
        "trivial_augment": True, "random_erasing": 0.5, "mixup": 1, "cutmix": 1, "label_smoothing": 0,
        "image_size": 64, "train_size": 48, "crop_mode": "squash", "interpolation": "nearest",
        "minutes": 1, "frozen_layers": 0.5, "fit_head": True, "vertical_flip": False, "turns": False,
        "mean": 0, "std": 1, "color_jitter": 0.3, "epoch_images": 8, "train_fraction": 0.5,
        "drop_path": 0.2,
    }  # fmt: skip
    keys = [key_of("fine_tune", config) for config in ({}, *({key: value} for key, value in changes.items()))]
    assert len({json.dumps(key) for key in keys}) == len(changes) + 1
    assert key_of("fine_tune", {"augment": "none"}) != key_of("fine_tune", {"augment": "none", "resize": 256})


def test_the_seed_counts_only_where_something_is_random():
    def counts(epochs, pretrained):
        first, second = (
            key_of("fine_tune", {"epochs": epochs}, seed, pretrained=pretrained) for seed in (0, 1)
        )
        return first != second

    assert [counts(0, True), counts(0, False), counts(1, True)] == [False, True, True]


def test_an_interrupted_stage_resumes_to_the_same_bytes(colours, tmp_path, monkeypatch):
    monkeypatch.setattr(fine_tune, "CHECKPOINT_SHARE", 1e-9)  # so only the first epoch is saved
    root, *manifests = colours
    for split, manifest in zip(("train", "val"), manifests, strict=True):
        (tmp_path / split).write_text(manifest.model_dump_json())
    protocol = protocol_of(root, {"weights": "timm:test_resnet", "pretrained": False}, QUICK)
    saved, log = tmp_path / "saved", []

    class LocalJob(Job):
        def input(self, role):
            return tmp_path / role

        def checkpoint(self):
            return saved if saved.exists() else None

        def save_checkpoint(self, path):
            path.replace(saved)

    def work():
        job = LocalJob(
            None, None, 1, 1, protocol, Place("m", "c", 0), {}, tmp_path, log.append, lambda *_: None
        )
        output = fine_tune.STAGE.work(job)
        return output.files["weights"].read_bytes(), len(output.rows[fine_tune.tables.epoch])

    whole = work()
    log.clear()
    assert work() == whole
    assert [line.partition(":")[0] for line in log[1:]] == ["Resuming after epoch 1.", "Epoch 2", "Epoch 3"]


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """One home and one warm child process for all the studies below."""
    return tmp_path_factory.mktemp("studies")


@pytest.fixture(scope="module")
def machine():
    with Machine() as machine:
        yield machine


@pytest.fixture
def run(studies, machine, shared_dataset, own_cache, monkeypatch):
    """Up to the evaluations. A timing would end the warm child, and torch would be imported again."""
    monkeypatch.setenv("EDGEPROOF_HOME", str(studies / "home"))
    goals = grid.judging
    monkeypatch.setattr(grid, "judging", lambda *given: [g for g in goals(*given) if g.kind != "benchmark"])
    return lambda **keys: run_study(write_study(studies, shared_dataset, **keys), machine)


def output_of(run_id, stage, role):
    (row,) = rows(
        "SELECT i.sha256 FROM stage_inputs i JOIN stages s ON s.stage_id = i.stage_id "
        f"WHERE s.run_id = {run_id} AND s.name = '{stage}' AND i.role = '{role}'"
    )
    return row["sha256"]


def test_qat_and_distillation_run_to_results_and_share_the_plain_training(run):
    plain = run(models=[STUDENT], configs=[{"name": "plain", **QUICK}], targets=on_cpu("fp32"))
    curve = rows(f"SELECT epoch, best, val_top1 FROM curves WHERE run_id = {plain} ORDER BY epoch")
    assert [row["epoch"] for row in curve] == [1, 2, 3]
    assert [row["val_top1"] for row in curve if row["best"]] == [max(row["val_top1"] for row in curve)]

    config = {"name": "qat", **QUICK, "qat_epochs": 1, "test_flip": True}
    qat = run(models=[STUDENT], configs=[config], targets=on_cpu("fp32", "int8"))
    assert "qat student/qat/seed0" in computed(qat) and "fine_tune student/qat/seed0" not in computed(qat)
    assert "learned" in {
        row["method"] for row in rows(f"SELECT method FROM int8_trials WHERE run_id = {qat}")
    }
    scores = rows(f"SELECT runtime, precision, top1 FROM evaluations WHERE run_id = {qat}")
    top1 = {(row["runtime"], row["precision"]): row["top1"] for row in scores}
    assert top1["pytorch", "fp32"] == top1["onnxruntime", "fp32"]
    assert top1["onnxruntime", "int8"] == pytest.approx(top1["onnxruntime", "fp32"], abs=0.1)

    config = {"name": "taught", **QUICK, "distill_from": "teacher"}
    taught = run(models=[STUDENT, TEACHER], configs=[config], targets=on_cpu("fp32"))
    teacher = output_of(taught, "fine_tune student/taught/seed0", "teacher")
    assert teacher == output_of(taught, "export teacher/taught/seed0", "weights")
    student = output_of(taught, "export student/taught/seed0", "weights")
    assert student != output_of(plain, "export student/plain/seed0", "weights")


def test_the_seeds_of_a_frozen_backbone_share_their_calibration_and_keep_their_own_answers(run, studies):
    save_file(new_network(classes=["a", "b"])[0].state_dict(), studies / "backbone.safetensors")
    model = {"name": "own", "weights": "timm:test_resnet", "checkpoint": "backbone.safetensors"}
    frozen = {"name": "frozen", **QUICK, "augment": "none", "freeze_backbone": True}
    configs = [frozen, frozen | {"name": "flipped", "test_flip": True}]
    run_id = run(models=[model], configs=configs, seeds=[0, 1], targets=on_cpu("fp32", "int8"))
    assert "calibrate own/frozen/seed0" in computed(run_id)
    assert "calibrate own/frozen/seed1" not in computed(run_id)

    def confidences(config, seed, runtime):
        found = rows(
            "SELECT confidence FROM predictions JOIN evaluations USING (evaluation_id)"
            f" WHERE run_id = {run_id} AND config = '{config}' AND seed = {seed}"
            f" AND runtime = '{runtime}' AND precision = 'fp32' ORDER BY path"
        )
        return [row["confidence"] for row in found]

    for place in product(("frozen", "flipped"), (0, 1)):
        assert confidences(*place, "pytorch") == pytest.approx(confidences(*place, "onnxruntime"), abs=1e-5)
    assert confidences("frozen", 0, "pytorch") != pytest.approx(confidences("frozen", 1, "pytorch"), abs=1e-3)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_checkpoint_and_its_onnx_file_predict_alike(run, studies):
    labels = ["unseen", *reversed(CLASSES)]
    network, _ = new_network(classes=labels)
    torch.save(network.state_dict(), studies / "mine.pth")
    torch.onnx.export(network, (torch.zeros(1, 3, 32, 32),), studies / "mine.onnx", dynamo=False)
    (studies / "labels.txt").write_text("\n".join(labels))
    preprocessing = {"image_size": 32, "resize": 36, "interpolation": "bilinear", "mean": 0.5, "std": 0.1}
    own = {"labels": "labels.txt", "preprocessing": preprocessing}
    models = [
        {"name": "torch", "weights": "timm:test_resnet", "checkpoint": "mine.pth", **own},
        {"name": "graph", "weights": "onnx:mine.onnx", **own},
    ]
    run_id = run(
        models=models, configs=[{"name": "as-is", "epochs": 0}], targets=on_cpu("int8", "fp32"), seeds=[0, 1]
    )
    assert not any("seed1" in name for name in computed(run_id))

    def predictions(model):
        return rows(
            "SELECT p.predicted, p.confidence FROM predictions p JOIN results r USING (evaluation_id) "
            f"WHERE run_id = {run_id} AND model = '{model}' AND precision = 'fp32' AND seed = 0 ORDER BY path"
        )

    assert predictions("graph") == [pytest.approx(row, abs=1e-4) for row in predictions("torch")] != []
    found = rows(
        f"SELECT weights_sha256, resize, std, n_outputs FROM models WHERE run_id = {run_id} AND seed = 0"
    )
    assert sorted(tuple(row.values()) for row in found) == sorted(
        (hash_file(studies / name), 36, "[0.1, 0.1, 0.1]", 7) for name in ("mine.pth", "mine.onnx")
    )


def test_a_wide_network_goes_on_at_another_size_under_a_teacher_of_its_own_size(run):
    first = {"name": "first", **QUICK, "epochs": 1}
    wide = first | {"name": "wide", "image_size": [24, 40], "continue_from": "first"}
    configs = [first, wide | {"distill_from": "student/first", "train_fraction": 0.5}]
    run_id = run(models=[STUDENT], configs=configs, targets=on_cpu("int8"))
    before = output_of(run_id, "export student/first/seed0", "weights")
    for role in ("start", "teacher"):
        assert output_of(run_id, "fine_tune student/wide/seed0", role) == before
    (found,) = rows(f"SELECT image_size, image_width FROM models WHERE run_id = {run_id} AND config = 'wide'")
    assert tuple(found.values()) == (24, 40)


def test_users_graphs_are_scored_in_their_own_precision_and_a_wrong_scale_is_noticed(run, studies):
    # The nearest class colour, for pixels from 0 to 1.
    tints = (106 + 45 * np.array([[(label + 1) >> bit & 1 for bit in range(3)] for label in range(6)])) / 255
    tail = [node("Add", ["z", "bias"], ["y"])]

    def graph(name, head=(), kind=1, inner=np.float32, batch="n", **more):
        constants = {"w": inner(200 * tints), "bias": inner(-100 * np.square(tints).sum(axis=1)), **more}
        keys = {"kind": kind, "inner": inner, "width": 6, "shape": (batch, 3, 32, 32), "constants": constants}
        write(studies / f"{name}.onnx", head, tail, **keys)
        unit = {"resize": 32, "mean": 0, "std": 1}
        return {"name": name, "weights": f"onnx:{name}.onnx", "labels": list(CLASSES), "preprocessing": unit}

    rounding = [node("QuantizeLinear", ["x", "s"], ["q"]), node("DequantizeLinear", ["q", "s"], ["in"])]
    first_only = [node("Gather", ["x", "zero"], ["in"])]
    models = [
        graph("half", kind=10, inner=np.float16),
        graph("small", rounding, s=np.float32(1 / 255)),
        graph("single", first_only, batch=1, zero=np.int64([0])),
        graph("wrong") | {"preprocessing": {"resize": 32, "mean": 0.5, "std": 0.5}},
    ]
    run_id = run(models=models, configs=[{"name": "as-is", "epochs": 0}], targets=on_cpu("fp32", "int8"))
    found = rows(f"SELECT model, precision, top1 FROM results WHERE run_id = {run_id} AND model <> 'wrong'")
    assert {(row["model"], row["precision"]) for row in found if row["top1"] > 0.7} == {
        ("half", "fp16"), ("small", "int8"), ("single", "fp32"), ("single", "int8"),
    }  # fmt: skip
    (warning,) = [note for note in load_evidence(connect(), run_id).warnings if "may be" in note.text]
    assert warning.about == ["wrong/as-is"] and "{mean: 0, std: 1}" in warning.text


def test_what_would_fail_a_stage_is_foreseen():
    def foreseen(weights="timm:resnet18.a1_in1k", configs=({"epochs": 0},), train=9, target=(), **facts):
        configs = [{"name": f"c{at}", **config} for at, config in enumerate(configs)]
        targets = [{"name": "t", **dict(target)}]
        keys = tiny_study(
            "data", models=[{"name": "m", "weights": weights}], configs=configs, targets=targets
        )
        resolved = resolve(Model(name="m", weights=weights)).model_copy(update=facts)
        dataset = Outline(["n01440764", "n01443537"], {"train": train, "test": 9}, ())
        return [
            line.partition(":")[0]
            for line in find_mistakes(ResolvedStudy(**keys, weights={"m": resolved}), dataset)
        ]

    assert foreseen() == foreseen(configs=[{}], labels=["a"]) == foreseen(train=0, precision="int8") == []
    assert foreseen(labels=["n01440764", "b"]) == ["models[0]"]
    assert foreseen(configs=[{}], train=0) == ["configs[0].epochs", "targets[0].precisions"]
    assert foreseen(one_at_a_time=True, target={"batch_sizes": [4]}) == ["targets[0].batch_sizes"]
    assert foreseen(tensorrt_fault="uint8") == []
    assert foreseen(tensorrt_fault="uint8", target={"runtime": "tensorrt"}) == ["targets[0].runtime"]
    resized = [{}, {"continue_from": "c0", "image_size": 96}]
    assert foreseen(configs=resized) == []
    assert foreseen("timm:test_vit", resized) == ["configs[1].continue_from"]
