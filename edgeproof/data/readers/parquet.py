"""Hugging Face's parquet files. Their images are written out once, as files under edgeproof's home."""

import json
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from edgeproof.data.readers.listing import Entry, Listing, composed, naming, some, split_named
from edgeproof.data.readers.published import Published
from edgeproof.data.readers.tables import REQUIRED, from_records
from edgeproof.data.readers.tree import IMAGE_NAME, is_litter
from edgeproof.data.sheets import Sheet, heading
from edgeproof.errors import InputError, first_line

MAX_DEPTH = 3
ROWS_AT_ONCE = 64
BYTES_AT_ONCE = 256 << 20
MAX_GROWTH = 200
"""Images are compressed already. A file that unpacks to this many times its size holds something else."""
_NUMBERED = re.compile(r"(.*?)(\d+)-of-(\d{1,6})(?:-[0-9a-f]+)?\.parquet", re.IGNORECASE)
_INDEX = TypeAdapter(tuple[list[Entry], list[str]])


@dataclass(frozen=True)
class Shards(Published):
    """`source` is one parquet file, or a folder with several."""

    shards: tuple[Path, ...]

    def listing(self) -> Listing:
        missing = some(_missing(self.shards))
        if missing and self.source.is_dir():
            raise InputError(
                f"{self.source} lacks some of its parquet files: {missing}. Download them. To use only "
                f"one file, name it as the dataset, such as {self.shards[0]}."
            )
        folder = self.unpack()
        listing = Listing(folder, *_INDEX.validate_json((folder / "index.json").read_bytes()))
        if missing:
            listing.warnings.append(f"This file is only a part of its dataset. Not read: {missing}.")
        return listing

    def _files(self) -> list[Path]:
        return list(self.shards)

    def _write(self, scratch: Path, images: Path) -> None:
        base = self.source if self.source.is_dir() else self.source.parent
        names = {shard: shard.relative_to(base).with_suffix("") for shard in self.shards}
        splits = {
            shard: next(filter(None, map(split_named, name.parts[::-1])), None)
            for shard, name in names.items()
        }
        versions = {
            name.parent.parent if split_named(name.parent.name) else name.parent for name in names.values()
        }
        if len(versions) > 1:
            raise InputError(
                f"{base} holds more than one dataset. Name one of them, such as {base / max(versions)}."
            )
        entries: list[Entry] = []
        unlabelled, by_column = [], len(set(splits.values())) == 1
        for shard, name in names.items():
            split = splits[shard] if any(splits.values()) and self.source.is_dir() else "train"
            found = list(_unpack(shard, images, name.as_posix(), split, by_column)) if split else []
            entries += filter(None, found)
            if not found or None in found:
                unlabelled.append(f"{name}.parquet" + (f" ({found.count(None):,} rows)" if found else ""))
        if not entries:
            raise InputError(f"No image in {self.source} has a label.")
        warnings: list[str] = [naming("Left out, since they have no label or are of no split", unlabelled)]
        (images / "index.json").write_bytes(_INDEX.dump_json((entries, warnings if unlabelled else [])))


def find(path: Path) -> Shards | None:
    if path.is_file():
        return Shards(path, (path,)) if _is_shard(path.name) else None
    shards, with_images = [], 0
    folders = [(path, 0)]
    for folder, depth in folders:
        try:
            with os.scandir(folder) as scan:
                for child in (child for child in scan if not is_litter(child.name)):
                    if depth and IMAGE_NAME.search(child.name):
                        with_images += 1
                        break
                    if _is_shard(child.name):
                        shards.append(Path(child))
                    elif depth < MAX_DEPTH and child.is_dir():
                        folders.append((Path(child), depth + 1))
        except OSError:
            return None  # The reader of folders says what is wrong.
        if with_images > 1:  # One such folder may hold the pictures of a README, but two are a dataset.
            return None
    return Shards(path, tuple(sorted(shards))) if shards else None


def read_metadata(path: Path) -> Sheet:
    """A metadata.parquet, which names image files."""
    with _opened(path) as file:
        return from_records(path, enumerate(file.read().to_pylist(), 1))


def _is_shard(name: str) -> bool:
    return name.lower().endswith(".parquet") and name != "metadata.parquet"


def _missing(shards: Sequence[Path]) -> Iterator[str]:
    """The files that names such as train-00000-of-00003.parquet promise, and that are not among these."""
    series: dict[tuple[Path, str, str], set[str]] = defaultdict(set)
    for shard in shards:
        if name := _NUMBERED.fullmatch(shard.name):
            series[shard.parent, name[1], name[3]].add(name[2])
    for (_, prefix, count), found in series.items():
        numbers = set(map(int, found))
        first = int(int(count) in numbers)  # Some tools count from 1.
        for number in sorted(set(range(first, first + int(count))) - numbers):
            yield f"{prefix}{number:0{len(min(found))}}-of-{count}.parquet"


def _unpack(shard: Path, images: Path, folder: str, split: str, by_column: bool) -> Iterator[Entry | None]:
    """An entry for each row, or None where it has no label. With `by_column`, rows may name their splits."""
    (images / folder).mkdir(parents=True)
    with _opened(shard) as file:
        image_column, label_column, names = _columns(shard, file.schema_arrow)
        # Parquet stores a repeated value once, so the stated sizes are only the least that it can unpack to.
        stated = [file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups)]
        require_room = partial(_require_room, shard, shard.stat().st_size, shutil.disk_usage(images).free)
        require_room(sum(stated))
        groups, splits = _cells(file, "group"), _cells(file, "split") if by_column else []
        if odd := [cell for cell in dict.fromkeys(splits) if not split_named(cell)]:
            raise InputError(f'{shard}: a row\'s split is "{odd[0]}". Write train, val or test.')
        at_once = max(1, min(ROWS_AT_ONCE, BYTES_AT_ONCE // max([1, *stated])))
        batches = file.iter_batches(at_once, columns=[image_column, label_column])
        written = 0
        for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
            image, label = row[image_column], row[label_column]
            if label in (None, "", -1):
                yield None
                continue
            parts = image.values() if isinstance(image, dict) else [image]
            data = next((part for part in parts if isinstance(part, bytes)), None)
            name = image.get("path") if isinstance(image, dict) else None
            if not data or not isinstance(label, int | str) or (names and label not in range(len(names))):
                raise InputError(f"{shard}, row {number}: it needs an image's bytes and one of the classes.")
            # Only the extension is the row's own: a name from a download must not decide where we write.
            extension = IMAGE_NAME.search(str(name))
            path = f"{folder}/{number:06}{extension[0] if extension else '.img'}"
            require_room(written := written + len(data))
            (images / path).write_bytes(data)
            yield Entry(
                path,
                composed(str(names[int(label)] if names else label)),
                str(split_named(splits[number])) if splits else split,
                groups[number] if groups else "",
            )


def _require_room(shard: Path, size: int, free: int, unpacked: int) -> None:
    if unpacked > MAX_GROWTH * size + (16 << 20):
        raise InputError(
            f"{shard} unpacks to more than {MAX_GROWTH} times its size, which images do not. "
            "If it does hold images, save them as files in class folders."
        )
    if unpacked > free:
        raise InputError(
            f"The images of {shard} need more than the {free / 1e6:,.0f} MB that are free in edgeproof's "
            "home. Free some space, or set EDGEPROOF_HOME to a folder on a larger disk."
        )


def _cells(file: Any, column: str) -> list[str]:
    """One of a manifest's optional columns, as text. Empty if the file lacks it."""
    names = [name for name in file.schema_arrow.names if heading(name) in (column, f"{column}_id")]
    cells = file.read(columns=names[:1]).column(0).to_pylist() if names else []
    return ["" if cell is None else str(cell) for cell in cells]


def _columns(shard: Path, schema: Any) -> tuple[str, str, list[str]]:
    """The columns of images and of labels, and the names that the labels' numbers stand for, if known."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"].items()
    except (LookupError, TypeError, AttributeError, ValueError):  # Without them, labels stay numbers.
        features = []
    named = {
        key: kind["names"]
        for key, kind in features
        if key in schema.names and isinstance(kind, dict) and isinstance(kind.get("names"), list)
    }
    pictures = [
        field.name for field in schema if "binary" in str(field.type) and "list" not in str(field.type)
    ]
    pictures = ["image"] if "image" in pictures else pictures
    usual = [name for name in ("label", *REQUIRED["label"], "fine_label") if name in schema.names]
    labels = usual[:1] or list(named)
    if len(pictures) != 1 or len(labels) != 1:
        raise InputError(
            f'{shard} needs a column "image" with each image\'s bytes, and a column "label". '
            f"It has {some(schema.names, 10)}. Save a table of paths and labels as a CSV manifest instead."
        )
    return pictures[0], labels[0], named.get(labels[0], [])


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError(f"{path} is a parquet file. To read it, run `pip install pyarrow`.") from None
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            yield file
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(
            f"{path} cannot be unpacked as parquet: {first_line(error)}\n"
            "If it is a small pointer from Git LFS, fetch the real file with `git lfs pull`."
        ) from None
