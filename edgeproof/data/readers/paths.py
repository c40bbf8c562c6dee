"""From a path or an id in a table to the image that it means."""

import contextlib
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from edgeproof.data.readers.listing import composed, split_named
from edgeproof.errors import InputError
from edgeproof.images.decode import as_text, on_disk


class PathFinder:
    """Finds files as Windows and macOS would: whatever the slashes, letter case or Unicode form."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.found_any = False
        self._listings: dict[str, dict[str, list[str]]] = {}

    def find(self, written: str, folder: str = "") -> str:
        """The path as it is on disk. A path to nothing stays as written, for the audit to report."""
        path = posixpath.normpath(posixpath.join(folder, written.replace("\\", "/")))
        if posixpath.isabs(path):
            file = Path(on_disk(path))
            path = as_text(os.path.relpath(file.parent.resolve() / file.name, self._root.resolve()))
        found = ""
        for part in path.split("/"):
            listing, name = self._listing(found), composed(part).casefold()
            names = listing.get(name) or listing.get(f"/{_without_zeros(name)}", [])
            exact = [name for name in names if composed(name) == part]
            choices = exact or names
            found = posixpath.join(found, choices[0] if len(choices) == 1 else part)
        self.found_any = self.found_any or (bool(choices) and not (self._root / on_disk(found)).is_dir())
        return found

    def _listing(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings.setdefault(folder, defaultdict(list))
            with contextlib.suppress(OSError):
                for name in (as_text(child.name) for child in (self._root / on_disk(folder)).iterdir()):
                    listing[composed(name).casefold()].append(name)
                    if "." in name and (short := _without_zeros(name.casefold())) != name.casefold():
                        listing[f"/{short}"].append(name)  # No name has a slash.
        return self._listings[folder]


class SuffixIndex:
    """Finds images by the end of their paths, with or without the extension: `7` may mean `train/7.jpg`."""

    def __init__(self, images: Iterable[str]) -> None:
        self._paths: dict[str, list[str]] = defaultdict(list)
        self._loosely: dict[str, list[str]] = defaultdict(list)
        for path in images:
            parts = composed(path).casefold().split("/")
            for start in range(len(parts)):
                ending = "/".join(parts[start:])
                self._paths[ending].append(path)
                self._paths[ending.rpartition(".")[0]].append(path)
                for name in (ending, ending.rpartition(".")[0]):
                    self._loosely[_loose(name)].append(path)

    def find(self, written: str, label: str, split: str, where: str) -> str | None:
        for ending in _endings(written):
            if matches := self._paths.get(ending) or self._loosely.get(_loose(ending), []):
                break
        if not split_of(ending):
            # Competitions number their training and test images alike, so a test image is never a stand-in.
            own = [path for path in matches if split_of(path) == split]
            matches = own or [path for path in matches if split_of(path) != "test"]
        matches = [path for path in matches if label in composed(path).split("/")] or matches
        if len(matches) > 1:
            raise InputError(
                f'{where}: "{written}" could be {matches[0]} or {matches[1]}. Write the whole path.'
            )
        return matches[0] if matches else None


def _endings(written: str) -> list[str]:
    """A path on another machine, such as a labelling server, may match by any end. Longest first."""
    path = written.replace("\\", "/")
    is_foreign = bool(re.match(r"/|\w+:/", path))
    if re.match(r"\w\w+://|/data/(local-files|upload)/", path):
        with contextlib.suppress(ValueError):
            address = urlsplit(path)
            path = parse_qs(address.query).get("d", [unquote(address.path)])[0]
    parts = composed(posixpath.normpath(path)).casefold().lstrip("/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts) if is_foreign else 1)]


def _loose(path: str) -> str:
    """Label Studio puts eight hexadecimal digits before an uploaded file's name, and `_` for its spaces."""
    folder, slash, name = path.rpartition("/")
    return folder + slash + _without_zeros(re.sub(r"^[0-9a-f]{8}-(?=.)", "", name).replace(" ", "_"))


def _without_zeros(name: str) -> str:
    """A spreadsheet turns the id 004 into 4, and pandas into 4.0."""
    return re.sub(r"^0*(\d+)(?:\.0)?(?=$|\.[a-z]\w*$)", r"\1", name)


def split_of(path: str) -> str | None:
    """The split that one of a file's folders is named after."""
    return next(filter(None, map(split_named, path.split("/")[:-1])), None)
