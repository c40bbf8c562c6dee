"""The verdict as one page that needs no network and runs no script."""

import json
from collections.abc import Mapping

from edgeproof.report import (
    candidates,
    charts,
    errors,
    inspection,
    next_steps,
    not_sure,
    notes,
    pages,
    phrases,
    ranking,
    reasons,
    search,
    search_chart,
    threshold_charts,
    weights,
    words,
)
from edgeproof.verdict.schema import Verdict

_PARTS = (
    candidates,
    charts,
    errors,
    inspection,
    not_sure,
    phrases,
    next_steps,
    notes,
    ranking,
    reasons,
    search,
    search_chart,
    threshold_charts,
    words,
    weights,
)


def render(verdict: Verdict, thumbnails: Mapping[str, str]) -> str:
    """`thumbnails` holds base64 JPEG files by path. An image without one is shown by its path."""
    tried = verdict.search.tried if verdict.search else []
    return pages.fill(
        "verdict/page.html",
        **{part.__name__.rpartition(".")[2]: part for part in _PARTS},
        verdict=verdict,
        thumbnails=thumbnails,
        colours=charts.model_colours(
            [weights.model for weights in verdict.weights] + [trial.model for trial in tried]
        ),
        protocol=json.dumps(verdict.protocol, indent=2, ensure_ascii=False),
    )
