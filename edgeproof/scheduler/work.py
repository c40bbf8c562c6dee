"""What the child process can be asked to do. Arguments and answers are JSON values."""

import gc
import hashlib
import importlib
import os
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from threadpoolctl import threadpool_limits

from edgeproof import runtimes
from edgeproof.db import attempts, runs, stages
from edgeproof.db.connect import connect
from edgeproof.db.store import Store
from edgeproof.errors import StageError
from edgeproof.remote.rig import describe_board
from edgeproof.runtimes.jetson.board import Board
from edgeproof.scheduler.child import Listener
from edgeproof.study.config import Config
from edgeproof.study.model import Model, Weights
from edgeproof.study.paths import nearest_path
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.system.hashing import hash_file
from edgeproof.system.memory import collector_paused, keep_freed_memory
from edgeproof.system.scratch import scratch_folder
from edgeproof.tasks import audit, stage_kind
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Place


def perform(parent: Listener, stage_id: int, attempt_id: int, threads: int | None, gpu: int | None) -> None:
    """Do a claimed stage's work, and publish it."""
    db = connect(upgrade=False)
    with db.read() as connection:
        stage = stages.get(connection, stage_id)
        protocol = ResolvedStudy.model_validate(runs.get(connection, stage.run_id).protocol)
        inputs = stages.inputs(connection, stage_id)
    place = Place.of(stage)
    with scratch_folder() as scratch:
        store = Store(db, scratch)
        job = Job(
            db, store, stage.run_id, attempt_id, protocol, place, inputs, scratch, parent.log, parent.progress
        )
        kind = stage_kind(stage.kind)
        if kind.reads_dataset and stage.pool and not protocol.dataset.path.exists():
            raise StageError(
                f'{socket.gethostname()}, a worker of pool "{stage.pool}", cannot see the dataset'
                f" {protocol.dataset.path}. {nearest_path(protocol.dataset.path)} If the path is wrong,"
                " correct the study and run it again. Otherwise mount it at that path, or give the study"
                " another `pool`."
            )
        if "torch" in kind.libraries:
            keep_freed_memory()
        _use(threads, gpu)
        output = kind.work(job)
        hashes = {name: store.put(_as_file(content, scratch)) for name, content in output.files.items()}
        info = output.info.model_dump(mode="json")
        attempts.publish(store, attempt_id, {**output.stored, **hashes}, output.rows, info, output.device)


def rehearse_audit(parent: Listener, protocol: Mapping[str, Any]) -> Any:
    """The hashes that the audit would publish, by output name, and its facts. Nothing is stored."""
    db = connect(upgrade=False)
    with scratch_folder() as scratch:
        frozen = ResolvedStudy.model_validate(protocol)
        job = Job(db, Store(db), 0, 0, frozen, Place(), {}, scratch, parent.log, parent.progress)
        output = audit.STAGE.work(job)
        hashes = {name: hash_file(_as_file(content, scratch)) for name, content in output.files.items()}
        return hashes, output.info.model_dump(mode="json")


def warm_up(*modules: str) -> None:
    """A broken import is left to fail the stage that needs it."""
    with collector_paused(), suppress(Exception):  # searching for garbage would take a third of the time
        for module in modules:
            importlib.import_module(module)
        gc.freeze()


def describe_device(parent: Listener, runtime: str, ssh: str | None) -> Any:
    if ssh:
        return describe_board(runtime, ssh, parent.log).model_dump(mode="json")
    return runtimes.get(runtime).describe().model_dump(mode="json")


def describe_trainer(parent: Listener) -> Any:
    import torch

    from edgeproof.training import hardware

    device = hardware.training_device()
    choices: tuple[bool | Literal["auto"], ...] = (False, True, "auto")
    arithmetic = {str(choice): str(hardware.arithmetic(device, choice)) for choice in choices}
    return {"device": device.type, "gpus": torch.cuda.device_count(), "arithmetic": arithmetic}


def check_gpus(parent: Listener) -> Any:
    from edgeproof.training.gpu_check import usable_gpus

    return usable_gpus(Board().is_jetson())


def release_gpu_memory() -> None:
    """PyTorch keeps freed GPU memory for its own process. An idle child would keep it from all others."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()  # a finished training's tensors may be in a reference cycle
        torch.cuda.empty_cache()


@collector_paused()  # most of its time goes into importing torch
def resolve_weights(parent: Listener, model: Mapping[str, Any]) -> Any:
    from edgeproof.models.weights import resolve

    return resolve(Model.model_validate(model)).model_dump(mode="json")


def profile_network(parent: Listener, weights: Any, config: Any) -> Any:
    from edgeproof.training.untrained import profile

    _use(1, None)
    return profile(Weights.model_validate(weights), Config.model_validate(config))


def _use(threads: int | None, gpu: int | None) -> None:
    """Libraries that are loaded later read the variable. Those of earlier stages must be told."""
    if threads:
        os.environ["OMP_NUM_THREADS"] = str(threads)
        threadpool_limits(threads)
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(threads)
    if gpu is not None:
        importlib.import_module("torch").cuda.set_device(gpu)


def _as_file(content: Path | bytes, scratch: Path) -> Path:
    if isinstance(content, Path):
        return content
    path = scratch / hashlib.sha256(content).hexdigest()
    path.write_bytes(content)
    return path
