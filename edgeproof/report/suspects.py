"""The images whose label is probably wrong, in words and as a section of the audit's page."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from markupsafe import Markup

from edgeproof.data.audit.records import Audit
from edgeproof.images.decode import decode, on_disk, read_bytes
from edgeproof.report import pages, words
from edgeproof.report.pictures import as_base64

MOST_SHOWN = 200
PLAIN_DOUBT = 0.25
"""Below this, most suspects are merely hard images of classes that look alike."""


class Suspect(NamedTuple):
    path: str
    label: str
    likely: str
    split: str
    doubt: float  # from 0, where both classes fit alike, to about 1


def summary(audit: Audit, suspects: Sequence[Suspect]) -> str:
    if not suspects:
        return "No image looks more like another class than like its own."
    plain = sum(one.doubt >= PLAIN_DOUBT for one in suspects)
    return (
        f"{len(suspects):,} of {words.count(len(audit.samples), 'image')} look more like another class than "
        f"like their own, {plain:,} of them clearly (a doubt of {PLAIN_DOUBT} or more). Check them from the "
        "top, until the labels that you see are right."
    )


def section(audit: Audit, suspects: Sequence[Suspect]) -> Markup:
    """Each suspect stands beside an undoubted image of its label, and one of the class that it looks like."""
    doubted = {one.path for one in suspects}
    examples = {one.label: one.path for one in reversed(audit.samples) if one.path not in doubted}
    return Markup(
        pages.fill(
            "suspects.html",
            suspects=suspects,
            summary=summary(audit, suspects),
            examples=examples,
            thumbnail=cache(lambda path: as_base64(decode(read_bytes(audit.root / on_disk(path))))),
            limit=MOST_SHOWN,
        )
    )
