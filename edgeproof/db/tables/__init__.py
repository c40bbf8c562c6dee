"""The tables, one file per area. Users query the views instead, so these may change, with a migration."""

import importlib
import pkgutil

from edgeproof.db.tables.core import metadata

# Every table must be in `metadata`, whichever of these files a program happens to import.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["metadata"]
