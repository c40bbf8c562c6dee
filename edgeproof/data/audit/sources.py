"""What the names of exported and augmented files say about the photograph that each was made from."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from edgeproof.data.audit.records import DatasetImage
from edgeproof.data.audit.units import Pair

MOST_COPIES = 50
"""More files than this under one name, such as `image`, are not copies of one photograph."""

# Roboflow writes photo.jpg as photo_jpg.rf.HASH.jpg, and adds to that name when it is exported again.
_ROBOFLOW = re.compile(r"(.+?)[_.][a-z]{3,4}\.rf\.[0-9a-z]{16,}.*", re.IGNORECASE)
_AUGMENTOR = re.compile(r".+?_original_(.+)\.\w+_[0-9a-f-]{36}")
_EDIT = r"(?:aug|augmented|copy|[hv]?flip(?:ped|lr|tb)?|mirror(?:ed)?|rot|rotated?|crop(?:ped)?|deg)"
_EDITED = re.compile(
    rf"(.+?)[ _-]+(?:\d+(?=deg))?{_EDIT}(?:[ _()-]|\d|{_EDIT})*|{_EDIT}\d*[ _-](.+)", re.IGNORECASE
)


def same_source(samples: Sequence[DatasetImage]) -> Iterator[Pair]:
    """Pairs of pixel hashes whose files have one label, and are named after one photograph."""
    sources: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    edits: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    originals = {}
    for sample in samples:
        folder, _, name = sample.path.rpartition("/")
        stem = name.rpartition(".")[0]
        if exported := _ROBOFLOW.fullmatch(stem) or _AUGMENTOR.fullmatch(stem):
            sources[sample.label, "", exported[1]].add(sample.pixels)
        elif len(stem) < 120 and (edited := _EDITED.fullmatch(stem)):
            # People number the files of each folder afresh, so such a name counts only within its folder.
            edits[sample.label, folder, edited[1] or edited[2]].add(sample.pixels)
        else:
            originals[sample.label, folder, stem] = sample.pixels
    for (label, folder, source), pictures in edits.items():
        if original := originals.get((label, folder, source)):
            sources[label, folder, source] = {original, *pictures}
        # In cat_aug_1.jpg and cat_aug_2.jpg, the number tells two photographs apart, not two edits.
        elif source != label and any(map(str.isdigit, source)):
            sources[label, folder, source] = pictures
    for pictures in sources.values():
        if len(pictures) <= MOST_COPIES:
            yield from combinations(sorted(pictures), 2)
