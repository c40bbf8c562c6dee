"""fine_tune: a model's weights, trained with a config's recipe. With `epochs: 0`, as they are."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from edgeproof.db.tables import training as tables
from edgeproof.images.manifest import Manifest
from edgeproof.study.recipe import Recipe
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks.stage import Input, Output, Place, StageKind

if TYPE_CHECKING:
    from pathlib import Path

    import numpy as np
    from numpy.typing import NDArray
    from torch import nn

    from edgeproof.models.networks import NetworkSpec
    from edgeproof.models.start import Start
    from edgeproof.tasks.job import Job

LIBRARIES = ("torch", "torchvision", "timm", "pillow", "numpy")
TIMED_VALIDATION_IMAGES = 600  # about the most that a training by the clock spends its time on
CHECKPOINT_SHARE = 0.02  # of a training's time


def training_inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    inputs = {split: Input("audit", Place(), split) for split in ("train", "val")}
    if teacher := protocol.config(place.config).teacher_of(place.model):
        inputs["teacher"] = Input("fine_tune", replace(place, model=teacher[0], config=teacher[1]), "weights")
    return inputs


def training_params(protocol: ResolvedStudy, place: Place, recipe: Recipe) -> dict[str, Any]:
    config = protocol.config(place.config)
    params = {
        "recipe": recipe,
        "view": protocol.training_view(place.model, place.config),
        "seed": place.seed,
    }
    if teacher := config.teacher_of(place.model):
        params["teacher_view"] = protocol.training_view(*teacher)
    return params


def train(
    job: Job, network: nn.Module, spec: NetworkSpec, recipe: Recipe, sha256: str | None, **start: bool
) -> Output:
    """Run a recipe to its end, from the last checkpoint of an earlier attempt."""
    import torch

    from edgeproof.models.networks import load_network, save_tensors
    from edgeproof.training import hardware
    from edgeproof.training.images import share_of
    from edgeproof.training.qat import learned_ranges
    from edgeproof.training.symmetry import MOVES
    from edgeproof.training.trainer import TrainingData, training_loop

    params = training_params(job.protocol, job.place, recipe)
    images, val = (Manifest.read(job.input(split)) for split in ("train", "val"))
    images = share_of(images, recipe.train_fraction)
    if recipe.minutes and len(val.images) > TIMED_VALIDATION_IMAGES:
        val = share_of(val, TIMED_VALIDATION_IMAGES / len(val.images))
    data = TrainingData(job.image_folder, images, val, params["view"], takes_any_size=not spec.image_size)
    teacher = (load_network(job.input("teacher"))[0], params["teacher_view"]) if recipe.distillation else None
    job.progress(0, "decoding")
    loop = training_loop(
        network, recipe, data, params["seed"], teacher=teacher, progress=job.progress, log=job.log, **start
    )
    if checkpoint := job.checkpoint():
        loop.resume(checkpoint)
        job.log(f"Resuming after epoch {len(loop.history.epochs)}.")
    next_checkpoint = 0.0
    while not loop.done:
        job.log(loop.run_epoch().describe())
        if not loop.done and (started := time.monotonic()) >= next_checkpoint:
            loop.save(job.scratch / "epoch")
            job.save_checkpoint(job.scratch / "epoch")
            next_checkpoint = started + (time.monotonic() - started) / CHECKPOINT_SHARE
    val_top1 = loop.finish()

    path = job.scratch / "weights"
    learned = {"learned_ranges": learned_ranges(loop.model), "preprocessing": params["view"]}
    save_tensors(path, network.state_dict(), spec.model_copy(update=learned))
    best, device = loop.history.best, hardware.training_device()
    summary = {
        "weights_sha256": sha256,
        "best_epoch": best.epoch,
        "val_top1": val_top1,
        "lr": loop.lr,
        "arithmetic": str(loop.dtype).removeprefix("torch."),
        "threads": torch.get_num_threads(),
    }
    course = {
        "epoch_seconds": loop.history.seconds,
        "epochs": loop.history.n_images / len(images.images),
        "ran_out": loop.history.ran_out,
        "moves": [move for move in MOVES if getattr(loop.recipe.augmentation, move)],
    }
    files = {"weights": path}
    if loop.val_logits is not None:
        files["logits"] = validation_logits(job, val, loop.val_logits.numpy())
    return Output(
        files=files,
        rows={
            tables.training: [summary],
            tables.epoch: [epoch.model_dump(exclude={"val_score"}) for epoch in loop.history.epochs],
        },
        info=tables.TrainingInfo.model_validate(summary | course),
        device=hardware.device_name(device),
    )


def _inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    config = protocol.config(place.config)
    if config.continue_from:
        start = Input("fine_tune", replace(place, config=config.continue_from), "weights")
        return {"start": start, **training_inputs(protocol, place)}
    if config.epochs:
        return training_inputs(protocol, place)
    return {"train": Input("audit", Place(), "train")}  # for its class names


def _params(protocol: ResolvedStudy, place: Place) -> dict[str, Any]:
    config, weights = protocol.config(place.config), protocol.weights[str(place.model)]
    if config.epochs:
        return {"weights": weights.identity(), **training_params(protocol, place, config.recipe(place.model))}
    return {
        "weights": weights.identity(),
        "image_size": None if weights.sizes == "any" else config.training_view(weights).image_size,
        "seed": place.seed if weights.origin == "random" else None,
        "all_outputs": weights.is_users and not config.trains(weights),
    }


def start_of(job: Job, classes: list[str]) -> tuple[Start, NetworkSpec]:
    """The job's network before any training."""
    from edgeproof.models.networks import NetworkSpec
    from edgeproof.models.start import starting_network, warm_start

    config, weights = job.protocol.config(job.place.config), job.protocol.weights[str(job.place.model)]
    spec = NetworkSpec.of(weights, config.training_view(weights).image_size, classes)
    seed, will_train = job.place.seed or 0, config.epochs > 0
    if weights.origin == "production":
        return warm_start(job.artifacts.fetch(str(weights.sha256)), spec, seed, will_train=will_train), spec
    return starting_network(weights, spec, seed, will_train=will_train), spec


def validation_logits(job: Job, images: Manifest, logits: NDArray[np.float32]) -> Path:
    """In the form in which `validate` keeps an engine's."""
    import numpy as np

    file, column = job.scratch / "logits.npz", {name: at for at, name in enumerate(images.classes)}
    labels, paths, hashes = zip(*((column[i.label], i.path, i.sha256) for i in images.images), strict=True)
    np.savez(file, logits=logits, label=labels, paths=paths, sha256=hashes)
    return file


def _work(job: Job) -> Output:
    from edgeproof.models.labels import all_outputs
    from edgeproof.models.networks import load_network, save_tensors

    config, weights = job.protocol.config(job.place.config), job.protocol.weights[str(job.place.model)]
    if config.continue_from:
        network, spec = load_network(job.input("start"))
        recipe, scratch = config.recipe(job.place.model), weights.origin == "random"
        return train(
            job,
            network,
            spec,
            recipe,
            job.info("start", tables.TrainingInfo).weights_sha256,
            from_scratch=scratch,
        )
    classes = Manifest.read(job.input("train")).classes
    if weights.is_users and not config.trains(weights):
        classes = all_outputs(classes, weights)
    start, spec = start_of(job, classes)
    if config.epochs:
        recipe, scratch = config.recipe(job.place.model), weights.origin == "random"
        if weights.origin == "production":  # its last layer already knows the earlier classes
            recipe = recipe.model_copy(update={"fit_head": False})
        return train(
            job, start.network, spec, recipe, start.sha256, from_scratch=scratch, new_head=start.new_head
        )
    path = job.scratch / "weights"
    save_tensors(path, start.network.state_dict(), spec)
    summary = {"weights_sha256": start.sha256, "val_top1": None}
    return Output(
        files={"weights": path},
        rows={tables.training: [summary]},
        info=tables.TrainingInfo.model_validate(summary),
    )


STAGE = StageKind(
    version=5,
    scope=("model", "config", "seed"),
    work=_work,
    inputs=_inputs,
    params=_params,
    libraries=LIBRARIES,
    reads_dataset=True,
    time_limit="training_minutes",
    cores="training",
    mixed_precision=lambda params: "recipe" in params and params["recipe"]["mixed_precision"],
)
