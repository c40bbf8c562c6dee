"""Folders whose labels are in files with well-known names."""

from pathlib import PurePosixPath

from edgeproof.data.readers.files import split_of
from edgeproof.data.readers.folders import read_folders
from edgeproof.data.readers.listing import Listing, plain_split_name, some
from edgeproof.data.readers.sheet import read_manifests
from edgeproof.data.readers.tables import SUFFIXES
from edgeproof.data.readers.tree import Tree
from edgeproof.errors import InputError
from edgeproof.study.dataset import Dataset

_EXPORTS = ("_classes.csv", "metadata.csv", "metadata.jsonl", "metadata.parquet")
"""Roboflow's and Hugging Face's. Each describes the images in and below its own folder."""


def read_tree(tree: Tree, dataset: Dataset) -> Listing:
    """By its class folders, or failing those by its label files. A refusal names every such file."""
    try:
        listing = read_folders(tree, dataset.subfolders, grouped=dataset.split_by == "group")
    except InputError as error:
        return _by_label_files(tree, error)
    if not (chosen := _exports(tree) or _split_lists(tree.label_files())):
        return listing
    try:
        described = read_manifests(tree, chosen)
    except InputError:
        return listing  # whose warnings name the files
    by_folder = {entry.path: entry.label for entry in listing.entries}
    pairs = {(by_folder.get(entry.path), entry.label) for entry in described.entries}
    # Folders such as part-1/ and part-2/ only look like classes, and the label files show that.
    if len(pairs) > len({folder for folder, _ in pairs}):
        described.warnings.append(f"The folders mix the classes of {some(chosen)}, whose labels are used.")
        return described
    if len({entry.split for entry in listing.entries}) == 1 < len({e.split for e in described.entries}):
        entries = [e._replace(label=by_folder.get(e.path, e.label)) for e in described.entries]
        note = f"The labels are the folders' names, and the splits are those of {some(chosen)}."
        return Listing(tree.root, entries, [*described.warnings, note])
    return listing


def _by_label_files(tree: Tree, refusal: InputError) -> Listing:
    files = tree.label_files()
    if not files:
        raise refusal
    reason = ""
    if chosen := _exports(tree) or _split_lists(files):
        try:
            return read_manifests(tree, chosen)
        except InputError as error:
            if _exports(tree):
                raise
            reason = f"{error}\n"
    manifests = [name for name in files if name.lower().endswith(SUFFIXES)]
    likeliest = min(
        manifests, key=lambda name: not any(w in name.lower() for w in ("train", "label")), default=None
    )
    advice = (
        f"If one lists images and labels, name it as the dataset, such as {tree.root / likeliest}."
        if likeliest
        else "Save their labels as a CSV manifest, with the columns path and label."
    )
    raise InputError(
        f"{refusal}\n{reason}These files may hold labels, and were not used: {some(files, 10)}. {advice}"
    )


def _exports(tree: Tree) -> dict[str, str | None]:
    return {name: split_of(name) for name in tree.label_files() if PurePosixPath(name).name in _EXPORTS}


def _split_lists(files: list[str]) -> dict[str, str | None]:
    """Such as train.txt beside test.txt. A lone one may be of anything, so the user has to name it."""
    paths = (PurePosixPath(name) for name in files if name.lower().endswith(SUFFIXES))
    lists = {
        str(path): split
        for path in paths
        if (split := plain_split_name(path.stem.lower().replace("labels", "")))
    }
    return dict(lists) if 1 < len(lists) == len(set(lists.values())) else {}
