"""The audit's page: each image beside its copies, in one file that needs no network and runs no script."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from edgeproof.data.audit.leaks import files_to_remove
from edgeproof.data.audit.records import Audit, Leak
from edgeproof.data.readers.listing import Naming
from edgeproof.images.decode import as_text, decode, on_disk, read_bytes
from edgeproof.report import pages
from edgeproof.report.pictures import as_base64

MOST_PICTURES = 1000
"""In one section."""


class Picture(NamedTuple):
    path: str
    split: str
    label: str  # empty for an image that was dropped
    likeness: str = ""  # to the first picture of its card


@dataclass(frozen=True)
class Section:
    title: str
    meaning: str
    cards: list[list[Picture]]
    """Each is an image and then its copies, the closest first."""

    @property
    def shown(self) -> list[list[Picture]]:
        n = 0
        return [card for card in self.cards if (n := n + len(card)) - len(card) < MOST_PICTURES]


def summary(audit: Audit) -> list[str]:
    """The findings in a few sentences, for the terminal and the page."""
    n_test = audit.counts["test"]
    identical, _, within, val, _ = (len(section.cards) for section in _sections(audit))
    copy = "a copy" if audit.near_duplicates_sought else "an identical copy"
    sentences = []
    if identical:
        sentences.append(f"{_have(identical, 'image')} an identical one in another split.")
    if audit.counts["train"] or audit.counts["val"]:
        share = f" ({audit.n_leaked / n_test:.1%})" if audit.n_leaked else ""
        sentences.append(f"{_have(audit.n_leaked, 'test image')} {copy} in train or val{share}.")
    if within or audit.near_duplicates_sought:
        sentences.append(f"{_have(within, 'test image')} an earlier copy within the test split.")
    if val:
        sentences.append(f"{_have(val, 'validation image')} a near-duplicate in train.")
    return sentences


def render(audit: Audit, dataset: Path, first_section: str = "") -> str:
    """`first_section` is escaped unless it is Markup."""
    return pages.fill(
        "pairs.html",
        name=as_text(dataset.name),
        audit=audit,
        summary=summary(audit),
        is_long=lambda warning: isinstance(warning, Naming) and len(warning.names) > 5,
        first_section=first_section,
        remove=files_to_remove(audit.leaks),
        sections=[section for section in _sections(audit) if section.cards],
        left_out=[finding for finding in audit.findings if finding.kind in ("unreadable", "set_aside")],
        thumbnail=cache(lambda path: as_base64(decode(read_bytes(audit.root / on_disk(path))))),
    )


def _sections(audit: Audit) -> list[Section]:
    labels = {(sample.path, sample.split): sample.label for sample in (*audit.samples, *audit.val_copies)}

    def cards(leaks: Iterable[Leak]) -> list[list[Picture]]:
        found: dict[tuple[str, str], list[Picture]] = {}
        for leak in sorted(leaks, key=lambda leak: -(leak.similarity or 0)):
            image, copy = (leak.path, leak.split), (leak.match, leak.match_split)
            card = found.setdefault(image, [Picture(*image, labels.get(image, ""))])
            card.append(Picture(*copy, labels.get(copy, ""), _likeness(leak)))
        return list(found.values())

    near = [leak for leak in audit.leaks if not leak.identical_across_splits]
    return [
        Section(
            "Identical across splits",
            "These stop a study, unless its on_leak is drop or keep.",
            cards(leak for leak in audit.leaks if leak.identical_across_splits),
        ),
        Section(
            "Test images with a near-duplicate in train or val",
            "A study gives its results with and without these test images.",
            cards(leak for leak in near if leak.leaked),
        ),
        Section(
            "Copies within the test split",
            "They are not independent evidence, so a study's intervals count each set of copies once.",
            cards(leak for leak in near if leak.split == leak.match_split),
        ),
        Section(
            "Validation images with a near-duplicate in train",
            "A study leaves them out, so that they take part in no choice.",
            cards(leak for leak in near if leak.split == "val"),
        ),
        Section(
            "Identical images with different labels",
            "At most one label of each can be right. Correct the others, or remove those files.",
            _conflicts(audit),
        ),
    ]


def _conflicts(audit: Audit) -> list[list[Picture]]:
    """One file for each label that a picture has."""
    paths = {finding.path for finding in audit.findings if finding.kind == "label_conflict"}
    found: dict[str, dict[str, Picture]] = defaultdict(dict)
    for sample in (*audit.samples, *audit.val_copies):
        if sample.path in paths:
            found[sample.pixels].setdefault(sample.label, Picture(sample.path, sample.split, sample.label))
    return [list(by_label.values()) for by_label in found.values() if len(by_label) > 1]


def _likeness(leak: Leak) -> str:
    if leak.kind == "same_source":
        return "named after the same photograph"
    return (
        f"similarity {leak.similarity:.3f}" if leak.kind == "near_duplicate" else leak.kind.replace("_", " ")
    )


def _have(n: int, noun: str) -> str:
    return f"{n:,} {noun}s have" if n > 1 else f"{n or 'No'} {noun} has"
