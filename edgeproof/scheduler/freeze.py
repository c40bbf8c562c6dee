"""Starting a run: check the study against this machine, and freeze it into a protocol."""

import math
import subprocess
from contextlib import suppress
from itertools import product
from pathlib import Path

from edgeproof.data.readers import Outline, outline
from edgeproof.data.shapes import picture_sizes, typical_aspect
from edgeproof.db import workers
from edgeproof.db.connect import connect
from edgeproof.errors import InputError, StageError
from edgeproof.production.releases import after_release, in_production, is_warm, warm_weights
from edgeproof.scheduler import shares
from edgeproof.scheduler.machine import Machine
from edgeproof.scheduler.preflight import find_mistakes
from edgeproof.study.application import NO_OPENCV, has_opencv
from edgeproof.study.model import Model, Weights
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.schema import Study
from edgeproof.study.target import LONGEST_SIDE
from edgeproof.system.file_cache import remembered


def check_dataset(study: Study, origin: str) -> Outline | None:
    """Only where this machine will read it: a pool's worker may see folders that this one does not."""

    try:
        return outline(study.dataset) if study.pool is None else None
    except InputError as error:
        raise InputError(f"{origin}: dataset.path: {error}") from None


def freeze(study: Study, origin: str, machine: Machine, dataset: Outline | None = None) -> ResolvedStudy:
    """`origin` names the study's file in messages. `dataset` saves `check_dataset` a second listing."""
    with suppress(InputError):  # the caller has said so, or else the audit will
        dataset = dataset or check_dataset(study, origin)
    production = in_production(connect(), study)
    study = after_release(study, production, dataset.classes if dataset else [])
    study = _timed_as_it_will_run(study, dataset.size if dataset else None)
    weights, mistakes = {}, []
    if study.application and study.pool is None and not has_opencv():
        mistakes.append(f"application: {NO_OPENCV}")
    for index, model in enumerate(study.models):
        try:
            weights[model.name] = (
                warm_weights(model, study, production) if is_warm(model) else _resolve(model, machine)
            )
        except InputError as error:
            mistakes.append(f"models[{index}]{'' if model.is_own_file else '.weights'}: {error}")
    shape = {"frame_aspect": dataset.aspect if dataset else _aspect_of_region(study)}
    weights |= {
        name: found.model_copy(update=shape) for name, found in weights.items() if found.library != "onnx"
    }
    for (index, config), model in product(enumerate([] if mistakes else study.configs), study.models):
        try:
            config.check(model.name, weights)
        except InputError as error:
            mistakes.append(f"configs[{index}].{error}")
    for index, target in enumerate([] if mistakes or study.pool else study.targets):
        try:
            if target.ssh:  # now, and not after the trainings
                machine.device(target.runtime, target.ssh)
        except StageError as error:
            mistakes.append(f"targets[{index}].ssh: {error}")
    if not (mistakes or study.pool) and any(found.library != "onnx" for found in weights.values()):
        try:
            machine.trainer()  # a GPU that PyTorch cannot use would fail every training
        except StageError as error:
            mistakes.append(str(error))
    if not mistakes:
        keys = dict(study) | {"configs": [config.filled() for config in study.configs]}
        if study.search and study.search.side_by_side == "auto":
            keys["search"] = study.search.model_copy(update={"side_by_side": _n_trainers(study, machine)})
        protocol = ResolvedStudy(**keys, weights=weights, production=production)
        if not (mistakes := find_mistakes(protocol, dataset)):
            return protocol
    raise InputError("\n".join(f"{origin}: {mistake}" for mistake in dict.fromkeys(mistakes)))


def _timed_as_it_will_run(study: Study, picture: tuple[int, int] | None) -> Study:
    """Set the frame size at which each target times the preprocessing.

    Unless the study gives one, it is the default or the pictures' size, whichever is larger: a dataset's
    pictures are often shrunk copies of the camera's frames.
    """
    targets = []
    for target in study.targets:
        size = target.timing.frame_size
        if study.dataset.region:  # Only the region is resized, however large the frame around it is.
            size = study.dataset.region[2:]
        elif picture and "frame_size" not in target.timing.model_fields_set:
            size = max(size, picture, key=math.prod)
        size = min(size[0], LONGEST_SIDE), min(size[1], LONGEST_SIDE)
        timing = target.timing.model_copy(update={"frame_size": size})
        targets.append(target.for_application(study.application).model_copy(update={"timing": timing}))
    return study.model_copy(update={"targets": targets})


def _aspect_of_region(study: Study) -> float:
    """All that is known of the pictures' shape where only a pool's workers can see them."""

    return typical_aspect(picture_sizes(study.dataset, []))


def _n_trainers(study: Study, machine: Machine) -> int:
    if study.pool:
        with connect().read() as connection:
            return max(len(workers.live(connection, study.pool)), 1)
    with suppress(StageError):  # without PyTorch, nothing is trained
        return machine.trainer().gpus or max(shares.cores() // shares.MOST_TRAINING_THREADS, 1)
    return 1


def git_commit(folder: Path) -> str | None:
    """The commit of the repository that holds the study, with "-dirty" after it if tracked files differ."""
    command = ["git", "-C", str(folder), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None


def _resolve(model: Model, machine: Machine) -> Weights:
    """Remembered per library version, so that an unchanged study never has to import torch."""
    entry = model.model_dump(mode="json")

    if model.is_own_file:
        return Weights.model_validate(machine.call("resolve_weights", entry))
    question = [entry, list(Weights.model_fields), machine.version("timm"), machine.version("torchvision")]
    return Weights.model_validate(remembered(question, lambda: machine.call("resolve_weights", entry)))
