"""What to remove, so that no picture has a copy in another split. Following it never costs a test image
that could stay, and never decides between two labels."""

from collections import Counter
from typing import NamedTuple

from edgeproof.data.audit.leaks import MAX_MATCHES
from edgeproof.data.audit.records import Audit
from edgeproof.images.decode import on_disk
from edgeproof.images.video import FRAME_NAME


class Conflict(NamedTuple):
    """Two copies of which only the user can say which should go."""

    path: str
    match: str
    why: str


class Remedies(NamedTuple):
    files: list[str]
    rows: list[tuple[str, str]]  # a manifest's path and split, where another split still needs the file
    conflicts: list[Conflict]


def remedies(audit: Audit) -> Remedies:
    labels = {(s.path, s.split): s.label for s in (*audit.samples, *audit.val_copies, *audit.dropped)}
    conflicts, pairs = [], []
    for leak in audit.leaks:
        if leak.split == leak.match_split or leak.kind == "same_group":
            continue
        image, copy = (leak.path, leak.split), (leak.match, leak.match_split)
        ours, theirs = (audit.root / on_disk(path) for path in leak[:2])
        if labels[image] != labels[copy]:
            why = f'"{labels[image]}" in {leak.split}, and "{labels[copy]}" in {leak.match_split}'
            conflicts.append(Conflict(*leak[:2], f"{why}: correct the wrong label"))
        elif FRAME_NAME.fullmatch(leak.path) or FRAME_NAME.fullmatch(leak.match):
            conflicts.append(Conflict(*leak[:2], "a frame cannot be removed: move or cut its video"))
        elif leak.path != leak.match and not theirs.is_symlink() and ours.resolve() == theirs.resolve():
            conflicts.append(Conflict(*leak[:2], "one file, by way of a link: remove the link"))
        else:
            pairs.append((image, copy))

    # A list this long may have been cut short. Only removing the test image itself is then sure to help.
    n_copies = Counter(image for image, _ in pairs)
    gone = {copy if n_copies[image] < MAX_MATCHES else image for image, copy in pairs if image[1] == "test"}
    gone |= {image for image, copy in pairs if image[1] == "val" and copy not in gone}
    needed = {path for path, _ in labels.keys() - gone}
    return Remedies(
        files=sorted({path for path, _ in gone} - needed),
        rows=sorted(row for row in gone if row[0] in needed),
        conflicts=conflicts,
    )
