"""What builds and runs an engine: one interface, with ONNX Runtime and TensorRT behind it."""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING

from edgeproof.errors import InputError
from edgeproof.study.runtimes import RUNTIMES

if TYPE_CHECKING:
    from edgeproof.runtimes.interface import Runtime

NAMES = tuple(RUNTIMES)


def get(name: str) -> Runtime:
    """The runtime of that name. Its native library is not loaded until it is used."""
    if name not in RUNTIMES:
        raise InputError(f'There is no runtime "{name}". Write {" or ".join(NAMES)}.')
    runtime: Runtime = pkgutil.resolve_name(f"{__name__}.{RUNTIMES[name].code}")()
    return runtime
