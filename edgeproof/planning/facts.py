"""The facts of a machine that enter keys."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel

from edgeproof.errors import StageError
from edgeproof.runtimes.interface import Device


class Trainer(BaseModel):
    """What PyTorch would train on."""

    device: Literal["cpu", "cuda"]
    gpus: int
    arithmetic: dict[str, str]  # by the value of `mixed_precision`, as text


class Facts(ABC):
    @abstractmethod
    def version(self, library: str) -> str: ...

    @abstractmethod
    def device(self, runtime: str, ssh: str | None = None) -> Device:
        """Its own, or a board's that it reaches over ssh. Raises StageError where the runtime cannot work."""

    @abstractmethod
    def trainer(self) -> Trainer:
        """Raises StageError where PyTorch is missing."""


class Registered(Facts):
    """What a worker registered, so that keys resolve without waking it."""

    def __init__(self, facts: Mapping[str, Any]) -> None:
        self._facts = facts

    def version(self, library: str) -> str:
        return str(self._facts["libraries"].get(library))

    def trainer(self) -> Trainer:
        if "trainer" not in self._facts:
            raise StageError("This worker has no PyTorch.")
        return Trainer.model_validate(self._facts["trainer"])

    def device(self, runtime: str, ssh: str | None = None) -> Device:
        if ssh:
            raise StageError("A worker registers only its own devices.")
        if runtime not in self._facts["devices"]:
            raise StageError(f"This worker has no {runtime}.")
        return Device.model_validate(self._facts["devices"][runtime])
