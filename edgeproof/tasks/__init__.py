"""Each kind of stage is a file here that defines `STAGE`, and is named as that file is.

The scheduler imports these files, so they import torch, ONNX and SciPy only inside the work itself.
"""

import functools
import importlib
import pkgutil
from dataclasses import replace

from edgeproof.errors import InputError
from edgeproof.tasks.stage import StageKind

_SHARED = ("costs", "job", "scoring", "stage")  # the files that define no kind
KINDS = tuple(file.name for file in pkgutil.iter_modules(__path__) if file.name not in _SHARED)


@functools.cache
def stage_kind(name: str) -> StageKind:
    if name not in KINDS:
        raise InputError(f"This run has a stage `{name}`, which edgeproof no longer has. Start it again.")
    kind: StageKind = importlib.import_module(f"edgeproof.tasks.{name}").STAGE
    return replace(kind, name=name)
