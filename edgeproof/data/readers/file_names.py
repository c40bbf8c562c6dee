"""Classes in the names of files, as in `lime_7.jpg`."""

import re
from collections import defaultdict

from edgeproof.data.readers.listing import Entry, Listing, composed, quoted, set_key, some
from edgeproof.data.readers.paths import split_of
from edgeproof.data.readers.tree import Tree
from edgeproof.errors import InputError

_SCHEMES = (
    re.compile(r"([^.]+)\..+"),  # cat.12, and Edge Impulse's cat.4f3k9a2b
    re.compile(r"(\D+?)[ _-][0-9a-f]{6,}(?:[ _-].*)?"),  # crack-9f03ab12
    re.compile(r"(\D+?)[ _(-]*\d.*"),  # rolled-in_scale_12
    re.compile(r".*\d[ _.-]+(\D+)"),  # 0012_crack
    re.compile(r"[0-9a-f]{6,}[ _-](\D+)"),  # 9f03ab1c_crack
    re.compile(r".*?\d[ _.-]+(\D+?)[ _.(-]*\d.*"),  # 20240101_crack_12
    re.compile(r"([^_]+)_.+"),  # M8_0012
)
_ADDED = re.compile(r"^(img|image|dsc|photo)[ _-](?=\D)|_[a-z]{3,4}\.rf\..*", re.IGNORECASE)
"""By a camera, or by Roboflow."""
_NO_CLASS = re.compile(
    r"(img|image|dscn?|pxl|frame|photo|pic|screenshot|cam|file|copy|aug)[\d_]*", re.IGNORECASE
)
_NO_CLASS_FOLDER = re.compile(
    r"image|img|photo|^(batch|part|day|lot|set|run|folder)[ _-]?\d+$", re.IGNORECASE
)


def read_names(tree: Tree) -> Listing:
    if not (labels := _labels(tree)):
        raise InputError(
            f'labels_from is "names", but the names of the images in {tree.root} do not all have a class, as '
            "lime_7.jpg and 0007_lime.jpg do. Rename the others, or list the labels in a CSV manifest."
        )
    entries = [Entry(path, label, split_of(path) or "train") for path, label in labels.items()]
    return Listing(tree.root, entries, [f"The files' names give the classes: {_listed(labels)}."])


def advice(tree: Tree) -> str:
    """Empty unless the names seem to hold classes. They may as well be cameras or lines, so we only ask."""
    labels = _labels(tree)
    if all(label in path.split("/") for path, label in labels.items()):
        return ""
    return (
        f"The files' names, such as {min(labels)}, seem to hold the classes {_listed(labels)}. If they do, "
        f"{set_key('labels_from', 'names')}."
    )


def check_folders(tree: Tree, listing: Listing) -> None:
    """Where every class folder has the same few kinds of name, the names may be the real classes."""
    labels, kinds = _labels(tree), defaultdict(set)
    for entry in listing.entries if labels else ():
        kinds[entry.label].add(labels[entry.path])
    if len(kinds) < 2 or len(set.intersection(*kinds.values())) < 2 or not (text := advice(tree)):
        return
    if all(map(_NO_CLASS_FOLDER.search, kinds)):
        raise InputError(f'{text}\nIf {some(sorted(kinds))} are the classes, set "labels_from: folders".')
    if len({name.rstrip("0123456789") for name in labels.values()}) > 1:  # exp1 and exp2 are exposures
        listing.warnings.append(f"The labels are the folders' names. {text}")


def _labels(tree: Tree) -> dict[str, str]:
    """By the first scheme that every name follows, and that sorts the images into a few kinds."""
    stems = {path: composed(path.rpartition("/")[2].rpartition(".")[0]) for path in tree.images()}
    stems = {path: _ADDED.sub("", stem) for path, stem in stems.items()}
    for scheme in _SCHEMES:
        if all(map(scheme.fullmatch, stems.values())):
            labels = {path: scheme.sub(r"\1", stem, count=1) for path, stem in stems.items()}
            kinds = set(labels.values())
            if 1 < len(kinds) <= len(labels) / 3 and not any(map(_NO_CLASS.fullmatch, kinds)):
                return labels
    return {}


def _listed(labels: dict[str, str]) -> str:
    return some(map(quoted, sorted(set(labels.values()))), 10)
