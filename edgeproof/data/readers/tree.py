"""One walk through a dataset's folder: its images, and the files that may hold their labels."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from edgeproof.errors import InputError
from edgeproof.images.decode import as_text, on_disk
from edgeproof.images.video import VIDEO_NAME

MAX_DEPTH = 12

# Formats that we cannot decode are here too, so that they are reported and not passed over.
IMAGE_NAME = re.compile(
    r"\.(jpe?g|jpe|jfif|mpo|a?png|webp|bmp|dib|tiff?|gif|p[pgbn]m|jp2|avif|hei[cf]|hif|jxl|dng|cr2|nef|arw|dcm)$",
    re.IGNORECASE,
)
_TABLE_NAME = re.compile(
    r"\.(csv|tsv|txt|jsonl?|ndjson|parquet|arrow|xlsx?|ods|xml|mat|np[yz]|h5|tfrecords?|labels)$",
    re.IGNORECASE,
)
_PROSE_NAME = re.compile(r"read_?me|licen[cs]e|notice|citation|changelog|dataset_info", re.IGNORECASE)
_LITTER = frozenset(
    {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "icon\r"}
)


@dataclass
class Folder:
    path: str  # relative to the root, ending in a slash; empty for the root
    images: list[str] = field(default_factory=list)  # and videos
    folders: list["Folder"] = field(default_factory=list)  # only those with an image somewhere below

    @property
    def name(self) -> str:
        return self.path[:-1].rpartition("/")[2]

    def with_images(self) -> list["Folder"]:
        """This folder and those below it, as far as they hold images themselves."""
        below = [inner for folder in self.folders for inner in folder.with_images()]
        return [self, *below] if self.images else below

    def without(self, unwanted: Callable[[str], bool]) -> "Folder":
        inner = (folder.without(unwanted) for folder in self.folders)
        images = [name for name in self.images if not unwanted(self.path + name)]
        return Folder(self.path, images, [folder for folder in inner if folder.images or folder.folders])


@dataclass(frozen=True)
class Tree:
    root: Path
    top: Folder
    others: list[str]  # the files that are not named as images

    def images(self) -> Iterator[str]:
        return (folder.path + name for folder in self.top.with_images() for name in folder.images)

    def without(self, unwanted: Callable[[str], bool]) -> "Tree":
        """As if the images with these paths were not there."""
        return Tree(self.root, self.top.without(unwanted), self.others)

    def label_files(self) -> list[str]:
        """The files of a kind that labels are kept in, those nearest the root first."""
        tables = filter(_TABLE_NAME.search, self.others)
        found = (path for path in tables if not _PROSE_NAME.match(path.rpartition("/")[2]))
        return sorted(found, key=lambda path: path.count("/"))


def walk(root: Path) -> Tree:
    """Follows links."""
    others: list[str] = []
    return Tree(root, _walk(root, "", (), others), others)


def list_images(root: Path) -> list[str]:
    """Every image and video below `root`, relative to it, with forward slashes."""
    return sorted(walk(root).images())


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def _walk(root: Path, path: str, ancestors: tuple[Path, ...], others: list[str]) -> Folder:
    real = (root / on_disk(path)).resolve()
    if real in ancestors:
        raise InputError(f"{root / path} is a link back to a folder that holds it. Remove the link.")
    if len(ancestors) > MAX_DEPTH:
        raise InputError(f"{root / path} is more than {MAX_DEPTH} folders deep. Is {root} the dataset?")
    folder = Folder(path)
    try:
        with os.scandir(real) as scan:
            children = {as_text(child.name): child for child in scan if not is_litter(child.name)}
        stills = {name.rpartition(".")[0] for name in children if IMAGE_NAME.search(name)}
        for name, child in sorted(children.items()):
            if child.is_dir():
                inner = _walk(root, f"{path}{name}/", (*ancestors, real), others)
                if inner.images or inner.folders:
                    folder.folders.append(inner)
            # A phone keeps a short video beside a photograph of the same name.
            elif IMAGE_NAME.search(name) or (
                VIDEO_NAME.search(name) and name.rpartition(".")[0] not in stills
            ):
                folder.images.append(name)
            elif child.is_symlink() and not child.is_file():
                raise InputError(f"{root / path / name} is a link to nothing. Repair or remove it.")
            else:
                others.append(path + name)
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None
    return folder
