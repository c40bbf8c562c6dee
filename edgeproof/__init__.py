"""Which image classifier, at which precision, should ship on a Jetson, and is the difference real?"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from edgeproof.version import __version__ as __version__

if TYPE_CHECKING:
    from edgeproof.api.repeat import repeat
    from edgeproof.api.runs import find, open_run, run
    from edgeproof.bundle.loading import load
    from edgeproof.db.query import query
    from edgeproof.errors import InputError, StageError
    from edgeproof.stats.compare import compare

__all__ = ["InputError", "StageError", "compare", "find", "load", "open_run", "query", "repeat", "run"]

# These libraries read their telemetry switches when they are imported, so the switches are set here.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")

_MODULES = {
    **dict.fromkeys(("InputError", "StageError"), "errors"),
    **dict.fromkeys(("find", "open_run", "run"), "api.runs"),
    "compare": "stats.compare",
    "load": "bundle.loading",
    "query": "db.query",
    "repeat": "api.repeat",
}


def __getattr__(name: str) -> Any:
    """Import on first use: `edgeproof.query` should not pay for Prefect, nor `--help` for pandas."""
    if name not in _MODULES:
        raise AttributeError(f"module 'edgeproof' has no attribute {name!r}")
    return getattr(importlib.import_module(f"edgeproof.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
