"""What a study can require of a file, how each is measured, and the rule that turns outputs into decisions.

A study's schema follows from `METRICS`, so importing this package must stay cheap: no numpy and no scipy.
"""

import importlib
import pkgutil
from typing import get_args

from edgeproof.metrics import declared
from edgeproof.metrics.metric import Metric, Requirement, Topic

__all__ = ["METRICS", "Metric", "Requirement"]


def _declared_metrics() -> dict[str, Metric]:
    names = [f"{declared.__name__}.{module.name}" for module in pkgutil.iter_modules(declared.__path__)]
    values = [value for name in names for value in vars(importlib.import_module(name)).values()]
    metrics = [value for value in values if isinstance(value, Metric)]
    return {metric.key: metric for metric in sorted(metrics, key=lambda m: get_args(Topic).index(m.topic))}


METRICS = _declared_metrics()
"""By key, in the order in which they are shown."""
