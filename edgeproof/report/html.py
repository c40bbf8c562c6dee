"""The verdict as one page that needs no network and runs no script."""

import json
from collections.abc import Mapping
from importlib import import_module

from edgeproof.metrics.declared import accuracy, device
from edgeproof.report import charts, pages
from edgeproof.verdict.schema import Verdict

_PARTS = (
    *("recommendation", "next_steps", "inspection", "candidates", "requirements", "not_sure", "notes"),
    *("production", "search", "ranking", "errors", "weights", "charts", "search_chart", "threshold_charts"),
    "words",
)
"""The modules of this package that the templates call."""


def render(verdict: Verdict, thumbnails: Mapping[str, str]) -> str:
    """`thumbnails` holds base64 JPEG files by path. An image without one is shown by its path."""
    tried = verdict.search.tried if verdict.search else []
    return pages.fill(
        "verdict/page.html",
        **{name: import_module(f"edgeproof.report.{name}") for name in _PARTS},
        accuracy=accuracy,
        device=device,
        verdict=verdict,
        thumbnails=thumbnails,
        colours=charts.model_colours(
            [weights.model for weights in verdict.weights] + [trial.model for trial in tried]
        ),
        protocol=json.dumps(verdict.protocol, indent=2, ensure_ascii=False),
    )
