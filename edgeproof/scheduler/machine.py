"""This machine: its facts, and its child processes."""

import functools
from importlib import metadata
from typing import Any

from edgeproof import runtimes
from edgeproof.errors import StageError
from edgeproof.planning.facts import Facts
from edgeproof.runtimes.device import Device
from edgeproof.scheduler.child import Child
from edgeproof.study.runtimes import RUNTIMES
from edgeproof.tasks import KINDS, stage_kind


class Machine(Facts):
    """This machine, with its one child process. Use it in a `with` block."""

    def __init__(self) -> None:
        self._child: Child | None = None
        self._child_is_for_gpu = False
        self._devices: dict[str, Device] = {}

    def __enter__(self) -> "Machine":
        return self

    def __exit__(self, *_: object) -> None:
        self.end_child()

    def child(self, runtime: str | None = None) -> Child:
        """The warm child. TensorRT never shares one with torch: they bring rival CUDA libraries."""
        for_gpu = runtime is not None and RUNTIMES[runtime].loads_cuda
        if self._child and (self._child_is_for_gpu != for_gpu or not self._child.is_alive):
            self.end_child()
        if self._child is None:
            self._child, self._child_is_for_gpu = Child(), for_gpu
        return self._child

    def end_child(self) -> None:
        if self._child:
            self._child.close()
            self._child = None

    def forget_devices(self) -> None:
        """Read the power mode again when it is next needed."""
        self._devices.clear()

    def version(self, library: str) -> str:
        return _installed(library)

    def device(self, runtime: str) -> Device:
        if runtime not in self._devices:
            self._devices[runtime] = Device.model_validate(
                self.child(runtime).call("describe_device", runtime)
            )
        return self._devices[runtime]

    def to_register(self) -> dict[str, Any]:
        devices = {}
        for runtime in runtimes.NAMES:
            try:
                devices[runtime] = self.device(runtime).model_dump(mode="json")
            except StageError:
                continue  # a stage that needs this runtime will fail here, with the cause
        libraries = {name: self.version(name) for kind in KINDS for name in stage_kind(kind).libraries}
        return {"libraries": libraries, "devices": devices}


@functools.cache
def _installed(library: str) -> str:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return "absent"
