"""The part of `audit --labels` that looks for wrong labels. It changes no label and no score."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from edgeproof.cli.output import print_table
from edgeproof.data.audit.records import Audit
from edgeproof.images.manifest import Item
from edgeproof.report.audit import Suspect, suspects_summary
from edgeproof.report.console import out
from edgeproof.stats.labels import doubt_labels
from edgeproof.stats.noise import Array
from edgeproof.stats.units import units_of

SHOWN = 10
FEWEST_GROUPS = 5
"""A class with fewer groups would be unrecognizable without one of them, so its groups are split up."""


def find_suspects(audit: Audit, progress: Callable[[float, str], None]) -> list[Suspect]:
    """The images of every split that fit another class better than their own, most suspect first."""
    from edgeproof.training.descriptors import describe_images

    samples = audit.samples
    classes, labels = np.unique([sample.label for sample in samples], return_inverse=True)
    if len(classes) < 2:
        return []
    items = [
        Item(path=sample.path, label=sample.label, sha256=sample.sha256, camera=audit.camera)
        for sample in samples
    ]
    likely, doubt = doubt_labels(describe_images(audit.root, items, progress), labels, _units(audit))
    return [
        Suspect(
            samples[at].path,
            samples[at].label,
            str(classes[likely[at]]),
            samples[at].split,
            round(float(doubt[at]), 3),
        )
        for at in np.argsort(-doubt, kind="stable")[: np.count_nonzero(doubt > 0)]
    ]


def print_suspects(audit: Audit, suspects: Sequence[Suspect]) -> None:
    out.print("", suspects_summary(audit, suspects), sep="\n")
    if suspects:
        out.print()
        rows = [(*suspect[:3], f"{suspect.doubt:.2f}") for suspect in suspects[:SHOWN]]
        print_table(("image", "label", "looks like", "doubt"), rows)
    if len(suspects) > SHOWN:
        out.print(f"and {len(suspects) - SHOWN:,} more: --html FILE shows them, --json lists them")


def _units(audit: Audit) -> Array:
    """Copies, and the frames of one group, would share a wrong label and confirm it to each other."""
    samples = audit.samples
    groups = Counter(label for label, group in {(image.label, image.group) for image in samples} if group)
    place = {image.path: at for at, image in enumerate(samples)}
    copies = [(place[leak.path], place[leak.match]) for leak in audit.leaks if {*leak[:2]} <= place.keys()]
    frames = [
        image.group and groups[image.label] >= FEWEST_GROUPS and (image.label, image.group)
        for image in samples
    ]
    units = units_of([image.pixels for image in samples], frames, pairs=copies)
    return np.arange(len(samples)) if units is None else units
