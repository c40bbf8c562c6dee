"""A dataset's folder: whether its labels are in its folders, in label files, or in the images' names."""

from pathlib import PurePosixPath

from edgeproof.data.readers import file_names
from edgeproof.data.readers.folders import read_folders
from edgeproof.data.readers.listing import (
    Listing,
    means_no_label,
    naming,
    plain_split_name,
    printable,
    set_key,
    some,
)
from edgeproof.data.readers.manifests import read_manifests
from edgeproof.data.readers.masks import common_folder, find_masks
from edgeproof.data.readers.paths import split_of
from edgeproof.data.readers.tables import LIST_SUFFIXES, SUFFIXES
from edgeproof.data.readers.tree import Tree
from edgeproof.errors import InputError
from edgeproof.images.decode import as_text
from edgeproof.study.dataset import Dataset

MOST_TRIED = 3
"""The most files that are opened to see whether they hold labels."""
_EXPORTS = (
    "_classes.csv",
    "metadata.csv",
    "metadata.jsonl",
    "metadata.parquet",
    "annotations.xml",
    "info.labels",
)
"""Roboflow's, Hugging Face's, CVAT's and Edge Impulse's. Each describes the images in its folder."""


def read_tree(tree: Tree, dataset: Dataset) -> Listing:
    """The labelled images of a folder. Masks are left out, wherever they lie."""
    root = tree.root.resolve()
    if dataset.masks and root in dataset.masks.resolve().parents:
        inside = f"{as_text(dataset.masks.resolve().relative_to(root).as_posix())}/"
        tree = tree.without(lambda path: path.startswith(inside))
    masks, doubtful = find_masks(tree.root, tree.images())
    tree, notes = tree.without(masks.__contains__) if masks else tree, list[str]()
    if masks:
        notes.append(naming("Left out, since they are masks", sorted(masks)))
    if masks and not dataset.masks:
        key = f"masks: {printable(as_text(str(tree.root / common_folder(masks))))}"
        notes.append(f'To check heat maps against those masks, set "{key}" under "dataset".')
    try:
        listing = _read_labels(tree, dataset)
    except InputError as error:
        hint = "" if dataset.labels_from or "labels_from" in str(error) else file_names.advice(tree)
        masked = (
            f"Masks are not a class, and {len(masks):,} were left out, such as {min(masks)}." if masks else ""
        )
        raise InputError("\n".join(filter(None, (str(error), masked, hint)))) from None
    read = {entry.path.rpartition("/")[0] for entry in listing.entries} if doubtful else set()
    if not dataset.labels_from and (folder := min(read.intersection(doubtful), default=None)) is not None:
        raise InputError(
            f"The images in {tree.root / folder} look like masks, and have the names of photographs. If they "
            f'are masks, rename it "masks". If they are a class, {set_key("labels_from", "folders")}.'
        )
    listing.warnings[:0] = notes
    return listing


def _read_labels(tree: Tree, dataset: Dataset) -> Listing:
    """By its class folders, or failing those by its label files. A refusal names every such file."""
    if dataset.labels_from == "names":
        return file_names.read_names(tree)
    folders = (folder.path for folder in tree.top.with_images())
    unsorted = tuple(path for path in folders if any(map(means_no_label, path.split("/"))))
    labelled = tree.without(lambda path: path.startswith(unsorted)) if unsorted else tree
    try:
        listing = read_folders(labelled, dataset.subfolders, grouped=dataset.split_by == "group")
    except InputError as error:
        return _by_label_files(tree, error)
    if unsorted:
        listing.warnings.append(naming("Left out, since their images have no label", unsorted))
    if dataset.labels_from:
        return listing
    if (
        len({entry.label for entry in listing.entries}) == 1
        and (hint := file_names.advice(labelled))
        and not _exports(tree)
    ):
        raise InputError(f"{tree.root} has only one class folder, and a classifier needs two.\n{hint}")
    if not (chosen := _exports(tree) or _split_lists(tree.label_files())):
        _refuse_other_classes(tree, listing)
        file_names.check_folders(labelled, listing)
        return listing
    try:
        described = read_manifests(tree, chosen)
    except InputError:
        return listing  # whose warnings name the files
    by_folder = {entry.path: entry.label for entry in listing.entries}
    if _folders_mix(listing, described):
        described.warnings.append(f"The folders mix the classes of {some(chosen)}, whose labels are used.")
        return described
    if len({entry.split for entry in listing.entries}) == 1 < len({e.split for e in described.entries}):
        entries = [e._replace(label=by_folder.get(e.path, e.label)) for e in described.entries]
        note = f"The labels are the folders' names, and the splits are those of {some(chosen)}."
        return Listing(tree.root, entries, [*described.warnings, note])
    return listing


def _folders_mix(by_folder: Listing, described: Listing) -> bool:
    """Folders such as part-1/ and part-2/ only look like classes, and a file of labels shows that."""
    folders = {entry.path: entry.label for entry in by_folder.entries}
    pairs = {(folders.get(entry.path), entry.label) for entry in described.entries}
    return len(pairs) > len({folder for folder, _ in pairs})


def _refuse_other_classes(tree: Tree, by_folder: Listing) -> None:
    """A manifest beside the folders may sort the same images into wholly other classes."""
    folders = {entry.label for entry in by_folder.entries}
    for name in [name for name in tree.label_files() if "/" not in name][:MOST_TRIED]:
        described = _try_to_read(tree, name)
        labels = {entry.label for entry in described.entries} if described else folders
        if described and labels.isdisjoint(folders) and _folders_mix(by_folder, described):
            raise InputError(
                f"The classes could be the folders {some(sorted(folders))}, or those of {name}: "
                f"{some(sorted(labels))}. For the file's, name {tree.root / name} as the dataset. For the "
                f"folders, {set_key('labels_from', 'folders')}."
            )


def _try_to_read(tree: Tree, name: str) -> Listing | None:
    try:
        return read_manifests(tree, {name: None}) if name.lower().endswith(SUFFIXES) else None
    except InputError:
        return None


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
    # What is wrong with a table is said once it is named. An export of another tool cannot be mended.
    manifests = [name for name in files if name.lower().endswith(LIST_SUFFIXES)]
    manifests += [name for name in files[:MOST_TRIED] if name not in manifests and _try_to_read(tree, name)]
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
    found = [name for name in tree.label_files() if PurePosixPath(name).name in _EXPORTS]
    # Edge Impulse describes each image twice: at the top, and in its split's folder.
    return {name: split_of(name) for name in (["info.labels"] if "info.labels" in found else found)}


def _split_lists(files: list[str]) -> dict[str, str | None]:
    """Such as train.txt beside test.txt. A lone one may be of anything, so the user has to name it."""
    paths = (PurePosixPath(name) for name in files if name.lower().endswith(LIST_SUFFIXES))
    lists = {
        str(path): split
        for path in paths
        if (split := plain_split_name(path.stem.lower().replace("labels", "")))
    }
    return dict(lists) if 1 < len(lists) == len(set(lists.values())) else {}
