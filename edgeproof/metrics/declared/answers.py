"""What a file does when it may say "not sure", or send a part to a person."""

from __future__ import annotations

from typing import TYPE_CHECKING

from edgeproof.metrics.metric import Estimate, Metric, Obstacle

if TYPE_CHECKING:
    from edgeproof.metrics.observations import Observations


def _unknown_accepted(seen: Observations) -> Estimate | Obstacle:
    if seen.unknown is None:
        return "no_threshold"
    return seen.unknown.rate(seen.unknown.every_image, seen.unknown.is_answered) or "no_images"


ERROR = Metric(
    "max_error",
    "error when it answers",
    'The most that may be wrong among the images that the model answers. It says "not sure" to the rest.',
    "answers",
    is_ceiling=True,
    tally=lambda seen: (seen.is_answered, ~seen.is_named_rightly),
    if_none="nothing_answered",
)
ANSWERED = Metric(
    "min_answered",
    "share answered",
    "The least share of the images that the model must answer. In an inspection, the rest go to a person.",
    "answers",
    tally=lambda seen: (seen.every_image, seen.is_answered),
)
UNKNOWN_ACCEPTED = Metric(
    "max_unknown_accepted",
    "share of unknown objects accepted",
    "The largest share of the objects in `dataset.unknown` that may get an answer.",
    "answers",
    is_ceiling=True,
    measure=_unknown_accepted,
    evidence="unknown picture",
    n_evidence=lambda seen: 2 * len(seen.unknown or ()),  # only half of them go to the part that judges
    needs_unknown=True,
)
