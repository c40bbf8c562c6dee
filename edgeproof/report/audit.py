"""The audit's page: each image beside its copies, in one file that needs no network and runs no script."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from edgeproof.data.audit.records import Audit, Leak
from edgeproof.data.audit.remedies import remedies
from edgeproof.images.decode import as_text
from edgeproof.report import pages, words
from edgeproof.report.pictures import as_base64

MOST_PICTURES = 1000
"""In one section."""
MOST_SUSPECTS = 200
PLAIN_DOUBT = 0.25
"""Below this, most suspects are merely hard images of classes that look alike."""
_LINKS = {"same_source": "named after the same photograph", "same_group": "of the same group"}


class Suspect(NamedTuple):
    """An image whose label is probably wrong."""

    path: str
    label: str
    likely: str
    split: str
    doubt: float  # from 0, where both classes fit alike, to about 1


class Picture(NamedTuple):
    path: str
    split: str
    label: str
    likeness: str = ""  # to the first picture of its card


@dataclass(frozen=True)
class Cards:
    """One section of the page."""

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
    identical, _, grouped, within, val, _ = (len(section.cards) for section in _sections(audit))
    copy = "a copy" if audit.near_duplicates_sought else "an identical copy"
    copy += ", or an image of the same group," * bool(grouped)
    sentences = []
    if identical:
        sentences.append(f"{_have(identical, 'image')} an identical one in another split.")
    if audit.counts["train"] or audit.counts["val"]:
        share = f" ({audit.n_leaked / n_test:.1%})" if audit.n_leaked else ""
        sentences.append(f"{_have(audit.n_leaked, 'test image')} {copy} in train or val{share}.")
    if within or audit.near_duplicates_sought:
        sentences.append(f"{_have(within, 'test image')} an earlier copy within the test split.")
    if val:
        sentences.append(
            f"{_have(val, 'validation image')} a near-duplicate, or an image of the same group, in train."
        )
    if audit.shortcuts:
        cues = ", ".join(shortcut.cue for shortcut in audit.shortcuts)
        sentences.append(f"A model could tell the classes apart by a shortcut: {cues}.")
    return sentences


def suspects_summary(audit: Audit, suspects: Sequence[Suspect]) -> str:
    if not suspects:
        return "No image looks more like another class than like its own."
    plain = sum(suspect.doubt >= PLAIN_DOUBT for suspect in suspects)
    return (
        f"{len(suspects):,} of {words.count(len(audit.samples), 'image')} look more like another class than "
        f"like their own, {plain:,} of them clearly (a doubt of {PLAIN_DOUBT} or more). Check them from the "
        "top, until the labels that you see are right."
    )


def render(audit: Audit, dataset: Path, suspects: Sequence[Suspect] | None = None) -> str:
    """`suspects` is None where the labels were not checked."""
    doubted = {suspect.path for suspect in suspects or ()}
    return pages.fill(
        "audit.html",
        name=as_text(dataset.name),
        audit=audit,
        summary=summary(audit),
        notes=[note for note in audit.warnings if note not in {cue.warning for cue in audit.shortcuts}],
        labels={image.path: image.label for image in (*audit.samples, *audit.dropped)},
        suspects=suspects,
        suspects_summary=suspects_summary(audit, suspects or ()),
        most_suspects=MOST_SUSPECTS,
        undoubted={image.label: image.path for image in reversed(audit.samples) if image.path not in doubted},
        remedies=remedies(audit),
        sections=[section for section in _sections(audit) if section.cards],
        left_out=[finding for finding in audit.findings if finding.kind in ("unreadable", "set_aside")],
        thumbnail=cache(lambda path: as_base64(audit.picture(path))),
    )


def _sections(audit: Audit) -> list[Cards]:
    labels = {(s.path, s.split): s.label for s in (*audit.samples, *audit.val_copies, *audit.dropped)}

    def cards(leaks: Iterable[Leak]) -> list[list[Picture]]:
        found: dict[tuple[str, str], list[Picture]] = {}
        for leak in sorted(leaks, key=lambda leak: -(leak.similarity or 0)):
            image, copy = (leak.path, leak.split), (leak.match, leak.match_split)
            card = found.setdefault(image, [Picture(*image, labels[image])])
            card.append(Picture(*copy, labels[copy], _likeness(leak)))
        return list(found.values())

    near = [leak for leak in audit.leaks if not leak.identical_across_splits]
    return [
        Cards(
            "Identical across splits",
            "These stop a study, unless its on_leak is drop or keep.",
            cards(leak for leak in audit.leaks if leak.identical_across_splits),
        ),
        Cards(
            "Test images with a near-duplicate in train or val",
            "A study gives its results with and without these test images.",
            cards(leak for leak in near if leak.leaked and leak.kind != "same_group"),
        ),
        Cards(
            "Test images whose group is also in train or val",
            "They count as leaks, as copies do. Give each group one split.",
            cards(leak for leak in near if leak.leaked and leak.kind == "same_group"),
        ),
        Cards(
            "Copies within the test split",
            "They are not independent evidence, so a study's intervals count each set of copies once.",
            cards(leak for leak in near if leak.split == leak.match_split),
        ),
        Cards(
            "Validation images with a near-duplicate or their group in train",
            "A study leaves them out, so that they take part in no choice.",
            cards(leak for leak in near if leak.split == "val"),
        ),
        Cards(
            "Identical images with different labels",
            "At most one label of each can be right. Correct the others, or remove those files.",
            _conflicts(audit),
        ),
    ]


def _conflicts(audit: Audit) -> list[list[Picture]]:
    """Every file of each picture that has several labels: how many say each helps to decide."""
    paths = {finding.path for finding in audit.findings if finding.kind == "label_conflict"}
    found: dict[str, list[Picture]] = defaultdict(list)
    for image in (*audit.samples, *audit.val_copies, *audit.dropped):
        if image.path in paths:
            found[image.pixels].append(Picture(image.path, image.split, image.label))
    return list(found.values())


def _likeness(leak: Leak) -> str:
    if leak.kind in _LINKS:
        return _LINKS[leak.kind]
    return (
        f"similarity {leak.similarity:.3f}" if leak.kind == "near_duplicate" else leak.kind.replace("_", " ")
    )


def _have(n: int, noun: str) -> str:
    return f"{n:,} {noun}s have" if n > 1 else f"{n or 'No'} {noun} has"
