"""Class folders, with or without a folder for each split above them or inside them."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from edgeproof.data.readers.listing import (
    Entry,
    Listing,
    besides_the_split,
    composed,
    naming,
    plain_split_name,
    some,
    split_named,
)
from edgeproof.data.readers.tree import Folder, Tree
from edgeproof.errors import InputError
from edgeproof.study.dataset import Subfolders

_WRAPPER = re.compile(r"(images?|imgs?|data|dataset|photos)", re.IGNORECASE)
_SORT = "Sort the images into a folder for each class, or list them with their labels in a CSV manifest."
_NO_CLASS = re.compile(r"holdout|extra|eval|pred(ict|iction|ictions)?", re.IGNORECASE)


def read_folders(tree: Tree, subfolders: Subfolders, grouped: bool = False) -> Listing:
    """With `grouped`, the folders inside a class are groups of its images."""
    root, top = tree.root, tree.top
    if not top.folders:
        raise InputError(f"{root} has {'no class folders' if top.images else 'no images'}. {_SORT}")
    # An unpacked archive often adds a folder around the dataset.
    while len(top.folders) == 1 and top.folders[0].folders and not split_named(top.folders[0].name):
        top = top.folders[0]

    warnings: list[str] = []
    splits = _find_splits(root, top, warnings)
    if splits.get("train") is top and _has_splits_inside_classes(top):
        entries = list(_entries_of_splits_inside(top))
    else:
        nesting = "merge" if grouped and subfolders == "stop" else subfolders
        shared = _classes_of_every_split(splits)
        for at in splits.values():
            _refuse_splits_among_classes(root, at, shared, nesting)
        entries = [e for split, at in splits.items() for e in _entries(root, split, at, nesting, grouped)]
    if loose := [folder.path + name for folder in splits.values() for name in folder.images]:
        warnings.append(naming("Left out, since they are in no class folder", loose))
    in_class = re.compile("|".join(re.escape(folder.path) + ".+/" for folder in splits.values()))
    if passed_over := list(filter(in_class.match, tree.others)):
        warnings.append(naming("Left out, since they are not named as images", passed_over))
    unused = [path for path in tree.label_files() if not in_class.match(path)]
    if (
        splits.get("train") is top
        and len(top.folders) == 1
        and (unused or _WRAPPER.fullmatch(top.folders[0].name))
    ):
        raise InputError(f"{root} has all its images in one folder, so its folders are not classes. {_SORT}")
    if unused:
        warnings.append(naming("The labels are the folders' names, and these files were not read", unused))
    return Listing(root, entries, warnings)


def _find_splits(root: Path, top: Folder, warnings: list[str]) -> dict[str, Folder]:
    named = [(split, folder) for folder in top.folders if (split := split_named(folder.name))]
    unnamed = [folder.path for folder in top.folders if not split_named(folder.name)]
    # Beside `bus/` and `car/`, a `train/` of images is a class.
    if unnamed and not any(folder.folders for _, folder in named):
        return {"train": top}

    splits: dict[str, Folder] = {}
    for split, folder in sorted(named, key=lambda pair: not pair[1].folders):
        if splits.setdefault(split, folder) is not folder and folder.folders:
            raise InputError(
                f"{root}: both {splits[split].path} and {folder.path} could be the {split} split. "
                "Merge them, or move one elsewhere."
            )
    if unnamed and len(splits) == 1:
        raise InputError(
            f"{root}: {named[0][1].path} looks like a split, but {some(unnamed)} beside it could be "
            "splits or classes. Name the splits train, val and test, and move other folders elsewhere."
        )
    splits = {}
    for split, folder in sorted(named, key=lambda pair: pair[0] != "train"):
        if (inner := _unwrapped(folder, split)).folders:
            splits[split] = inner
        elif split != "train" and "train" in splits:  # as in a competition, which keeps those labels secret
            warnings.append(f"Left out, since its images are in no class folders: {folder.path}.")
        else:
            raise InputError(f"{root / inner.path} has images and no class folders. {_SORT}")
    if unnamed:
        warnings.append(naming("Left out, since they are not named as splits", unnamed))
    return splits


def _unwrapped(folder: Folder, split: str) -> Folder:
    """The inner folder of `train/train/` or `train/images/`."""
    while len(folder.folders) == 1 and not folder.images:
        [inner] = folder.folders
        if (
            inner.name != folder.name
            and plain_split_name(inner.name) != split
            and not _WRAPPER.fullmatch(inner.name)
        ):
            break
        folder = inner
    return folder


def _has_splits_inside_classes(top: Folder) -> bool:
    """As in `cat/train/` and `cat/test/`."""
    return all(
        not label.images and all(plain_split_name(part.name) and not part.folders for part in label.folders)
        for label in top.folders
    )


def _entries_of_splits_inside(top: Folder) -> Iterator[Entry]:
    for label in top.folders:
        for part in label.folders:
            split = str(split_named(part.name))
            yield from (Entry(part.path + name, composed(label.name), split) for name in part.images)


def _entries(root: Path, split: str, top: Folder, subfolders: Subfolders, grouped: bool) -> Iterator[Entry]:
    if subfolders == "stop":
        _refuse_ambiguous_nesting(root, top)
    for outer in top.folders:
        for folder in outer.with_images():
            label = composed((folder if subfolders == "classes" else outer).path[len(top.path) : -1])
            group = folder.path[len(outer.path) : -1] if grouped and subfolders != "classes" else ""
            yield from (Entry(folder.path + name, label, split, group) for name in folder.images)


def _classes_of_every_split(splits: Mapping[str, Folder]) -> set[str]:
    """A folder of images that each split has is a class, whatever its name, as in `val/test/`."""
    names = [{inner.name.casefold() for inner in top.folders if not inner.folders} for top in splits.values()]
    return set.intersection(*names) if len(names) > 1 else set()


def _refuse_splits_among_classes(root: Path, top: Folder, classes: set[str], subfolders: Subfolders) -> None:
    """At any depth: a split's name must not become a class, or be merged into one."""
    names = {folder.name.casefold() for folder in top.folders}
    # A train is also a vehicle, and "valid" is also the opposite of "invalid".
    harmless = set(classes)
    if any(re.fullmatch(r"(in|not?n?[ _-]?)valid", name) for name in names):
        harmless.add("valid")
    if any(not split_named(name) and not _NO_CLASS.fullmatch(name) for name in names) or len(names) == 1:
        harmless.add("train")
    first_split: dict[tuple[str, ...], str] = {}
    for folder in top.folders:
        if (split := split_named(folder.name)) and folder.name.casefold() not in harmless:
            rest = besides_the_split(folder.name)
            # As in cat_train beside cat_test, or cat beside cat_test.
            is_twin = re.sub(r"[ _-]\w+?$", "", folder.name.casefold()) in names - {folder.name.casefold()}
            if not rest or is_twin or first_split.setdefault(rest, split) != split:
                raise InputError(
                    f"{root / folder.path} is named like a split, but lies where a class should. Put the "
                    "class folders inside the split folders, or list the images in a CSV manifest."
                    + f" If {root / top.path} is a dataset of its own, name that folder."
                    * bool(folder.folders and top.path)
                )
        # Among the recordings that are merged into a class, `test1/` and `test2/` are two more.
        numbered = {inner.name.casefold() for inner in folder.folders if inner.name[-1].isdigit()}
        _refuse_splits_among_classes(root, folder, numbered if subfolders == "merge" else set(), subfolders)


def _refuse_ambiguous_nesting(root: Path, top: Folder) -> None:
    below = {
        # A class that was unpacked into a folder of its own name is still one class.
        folder.path[len(outer.path) :].removeprefix(f"{outer.name}/"): (outer, folder)
        for outer in top.folders
        for folder in outer.with_images()
    }
    # One and the same subfolder in every class, such as `images/`, can only be part of the class.
    if len(below) == 1:
        return
    outer, inner = below[max(below)]
    raise InputError(
        f'{root / inner.path} could be a part of the class "{outer.name}", or a class of its own.\n'
        f'Set "subfolders: merge" for the first, or "subfolders: classes" for the second, under "dataset" in '
        "the study file (--subfolders for `edgeproof audit`)."
    )
