"""The audit's page: pairs of copies side by side, in one file that needs no network and runs no script."""

import base64
import io
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from edgeproof.data.audit.records import Audit, Leak
from edgeproof.images.decode import decode, read_bytes
from edgeproof.report import pages

MOST_IN_SECTION = 500
THUMBNAIL = 256


@dataclass(frozen=True)
class Section:
    title: str
    meaning: str
    pairs: list[Leak]
    """Each image with its closest copy, the closest first."""


def summary(audit: Audit) -> list[str]:
    """The findings in a few sentences, for the terminal and the page."""
    n_test = audit.counts["test"]
    identical, _, within, val = (len(section.pairs) for section in _sections(audit))
    sentences = []
    if identical:
        sentences.append(f"{_have(identical, 'image')} an identical one in another split.")
    if audit.counts["train"] or audit.counts["val"]:
        share = f" ({audit.n_leaked / n_test:.1%})" if audit.n_leaked else ""
        sentences.append(f"{_have(audit.n_leaked, 'test image')} a copy in train or val{share}.")
    sentences.append(f"{_have(within, 'test image')} an earlier copy within the test split.")
    if val:
        sentences.append(f"{_have(val, 'validation image')} a near-duplicate in train.")
    return sentences


def render(audit: Audit, dataset: Path) -> str:
    @cache
    def thumbnail(path: str) -> str:
        image, file = decode(read_bytes(audit.root / path)), io.BytesIO()
        image.thumbnail((THUMBNAIL, THUMBNAIL))
        image.save(file, "JPEG", quality=80 if max(image.size) == THUMBNAIL else 95)
        return base64.b64encode(file.getvalue()).decode()

    return pages.fill(
        "pairs.html",
        name=dataset.name,
        audit=audit,
        summary=summary(audit),
        sections=[section for section in _sections(audit) if section.pairs],
        labels={sample.path: sample.label for sample in (*audit.samples, *audit.val_copies)},
        thumbnail=thumbnail,
        limit=MOST_IN_SECTION,
    )


def _sections(audit: Audit) -> list[Section]:
    near = [leak for leak in audit.leaks if not leak.identical_across_splits]
    return [
        Section(
            "Identical across splits",
            "These stop a study, unless its on_leak is drop or keep.",
            _closest([leak for leak in audit.leaks if leak.identical_across_splits]),
        ),
        Section(
            "Test images with a near-duplicate in train or val",
            "A study gives its results with and without these test images.",
            _closest([leak for leak in near if leak.leaked]),
        ),
        Section(
            "Copies within the test split",
            "They are not independent evidence, so a study's intervals count each set of copies once.",
            _closest([leak for leak in near if leak.split == leak.match_split]),
        ),
        Section(
            "Validation images with a near-duplicate in train",
            "A study leaves them out, so that they take part in no choice.",
            _closest([leak for leak in near if leak.split == "val"]),
        ),
    ]


def _closest(leaks: list[Leak]) -> list[Leak]:
    closest: dict[str, Leak] = {}
    for leak in sorted(leaks, key=lambda leak: -leak.similarity):
        closest.setdefault(leak.path, leak)
    return list(closest.values())


def _have(n: int, noun: str) -> str:
    return f"{n:,} {noun}s have" if n > 1 else f"{n or 'No'} {noun} has"
