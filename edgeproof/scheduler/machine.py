"""This machine: its facts, and its child processes."""

import functools
import math
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib import metadata
from typing import Any

from edgeproof import runtimes
from edgeproof.errors import InputError, StageError
from edgeproof.planning.facts import Facts, Trainer
from edgeproof.runtimes.interface import Device
from edgeproof.scheduler.child import Child, Listener
from edgeproof.study.runtimes import RUNTIMES
from edgeproof.system.file_cache import remembered
from edgeproof.system.processes import this_boot
from edgeproof.system.scratch import remove_dead_scratch
from edgeproof.tasks import KINDS, stage_kind

_UNREACHABLE_SECONDS = 30  # a board that did not answer is not asked again by each stage that waits for it
_CALLS_WITHOUT_TORCH = ("describe_device", "rehearse_audit")


class _Aloud(Listener):
    """For what is said outside any stage, such as that a board is being set up."""

    def log(self, text: str) -> None:
        print(text, file=sys.stderr)


class Machine(Facts):
    """This machine, with its child processes. Use it in a `with` block. Threads may share it."""

    def __init__(self) -> None:
        self.is_closing = False  # set on Ctrl-C: stages that are running give up
        self._idle: defaultdict[str, list[Child]] = defaultdict(list)  # by `_purpose`
        self._lock = threading.Lock()
        self._devices: dict[tuple[str, str | None], Device] = {}
        self._unreachable: dict[str | None, tuple[float, str]] = {}
        self._trainer: Trainer | StageError | None = None

    def __enter__(self) -> "Machine":
        return self

    def __exit__(self, *_: object) -> None:
        self.end_child()
        remove_dead_scratch()  # the children were killed, so they could not tidy up

    @contextmanager
    def child(
        self, runtime: str | None = None, gpu: int | None = None, torch: bool = False
    ) -> Iterator[Child]:
        """A child for the block, warm if one is idle. After an error it is ended: it may still be working."""
        with self._lock:
            idle = self._idle[_purpose(runtime, gpu, torch)]
            child = idle.pop() if idle else Child()
        if not child.is_alive:
            child.close()
            child = Child()
        try:
            yield child
        except BaseException:
            child.close()
            raise
        with self._lock:
            idle.append(child)

    def call(self, name: str, *arguments: Any, runtime: str | None = None, gpu: int | None = None) -> Any:
        """Call a function of `work.py` in a child. Name the runtime or PyTorch's GPU, if it uses one."""
        with self.child(runtime, gpu, torch=name not in _CALLS_WITHOUT_TORCH) as child:
            try:
                return child.call(name, *arguments, listener=_Aloud())
            except InputError as error:
                refusal = error  # the child is sound, and stays warm
        raise refusal

    def warm_up(self, trains: bool) -> None:
        """Let a child import what the run will need first, while this process is busy importing Prefect."""
        modules = ["timm"] if trains else ["edgeproof.queries.evidence", "edgeproof.report.build"]
        with self.child(torch=trains) as child:
            child.send("warm_up", *modules)

    def end_child(self) -> None:
        """End every idle child, which frees its memory."""
        with self._lock:
            for idle in self._idle.values():
                while idle:
                    idle.pop().close()

    def forget_devices(self) -> None:
        """Read the power mode again when it is next needed."""
        self._devices.clear()

    def version(self, library: str) -> str:
        return _installed(library)

    def device(self, runtime: str, ssh: str | None = None) -> Device:
        if (device := self._devices.get((runtime, ssh))) is None:
            failed_at, error = self._unreachable.get(ssh, (-math.inf, ""))
            if time.monotonic() < failed_at + _UNREACHABLE_SECONDS:
                raise StageError(error)
            try:
                answer = self.call("describe_device", runtime, ssh, runtime=None if ssh else runtime)
            except StageError as fault:
                if ssh:
                    self._unreachable[ssh] = time.monotonic(), str(fault)
                raise
            device = self._devices[runtime, ssh] = Device.model_validate(answer)
        return device

    def trainer(self) -> Trainer:
        """Remembered until the next boot, so that an unchanged study never has to import torch."""
        if self._trainer is None:
            where = [this_boot(), sys.prefix, self.version("torch"), os.environ.get("CUDA_VISIBLE_DEVICES")]
            try:
                self._trainer = Trainer.model_validate(
                    remembered(["checked trainer", where], self._check_trainer)
                )
            except StageError as error:
                self._trainer = error
        if isinstance(self._trainer, StageError):
            raise self._trainer
        return self._trainer

    def _check_trainer(self) -> Any:
        answer = self.call("describe_trainer")
        if answer["gpus"]:
            check_gpus()
        return answer

    def to_register(self) -> dict[str, Any]:
        """A stage that needs what is missing here fails when it runs, with the cause."""
        libraries = {name: self.version(name) for kind in KINDS for name in stage_kind(kind).libraries}
        facts: dict[str, Any] = {"libraries": libraries, "devices": {}}
        for runtime in runtimes.NAMES:
            with suppress(StageError):
                facts["devices"][runtime] = self.device(runtime).model_dump(mode="json")
        with suppress(StageError):
            facts["trainer"] = self.trainer().model_dump(mode="json")
        return facts


def check_gpus() -> list[str]:
    """The GPUs' names, after PyTorch has trained on each. The child ends, since it took memory on all."""
    with closing(Child()) as child:
        return list(child.call("check_gpus"))


def _purpose(runtime: str | None, gpu: int | None, torch: bool) -> str:
    """Work reuses a child only for the same purpose."""
    if runtime and RUNTIMES[runtime].loads_cuda:
        return runtime  # PyTorch brings other CUDA libraries
    if gpu is not None:
        return f"GPU {gpu}"  # each process that has used a GPU keeps a context in its memory
    # On macOS, the wheels of torch and faiss each bring an OpenMP library, and two in one process crash it.
    return "torch" if torch and sys.platform == "darwin" else "any"


@functools.cache
def _installed(library: str) -> str:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return "absent"
