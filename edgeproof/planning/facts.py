"""The facts of a machine that enter keys."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from edgeproof.errors import StageError
from edgeproof.runtimes.device import Device


class Facts(ABC):
    @abstractmethod
    def version(self, library: str) -> str: ...

    @abstractmethod
    def device(self, runtime: str) -> Device:
        """Raises StageError, with the fix, where the runtime cannot work there."""


class Registered(Facts):
    """What a worker registered, so that keys resolve without waking it."""

    def __init__(self, facts: Mapping[str, Any]) -> None:
        self._facts = facts

    def version(self, library: str) -> str:
        return str(self._facts["libraries"].get(library))

    def device(self, runtime: str) -> Device:
        if runtime not in self._facts["devices"]:
            raise StageError(f"This worker has no {runtime}.")
        return Device.model_validate(self._facts["devices"][runtime])
