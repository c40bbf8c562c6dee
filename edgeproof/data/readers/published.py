"""CIFAR-10, CIFAR-100 and ImageNet as they are distributed.

torchvision verifies and reads them, once, into class folders under edgeproof's home. The user's folder is
never written to, and everything after this module sees plain image files.
"""

import shutil
import tempfile
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from PIL import Image

from edgeproof.data.readers.listing import path_key
from edgeproof.errors import InputError
from edgeproof.system import settings
from edgeproof.system.hashing import hash_json

_CIFAR = {
    "CIFAR10": ("cifar-10-python.tar.gz", "cifar-10-batches-py", "batches.meta"),
    "CIFAR100": ("cifar-100-python.tar.gz", "cifar-100-python", "meta"),
}
"""By torchvision's reader: the archive, the folder that it unpacks to, and a file in that folder."""

_DEVKIT = "ILSVRC2012_devkit_t12.tar.gz"
_TRAIN, _VAL = "ILSVRC2012_img_train.tar", "ILSVRC2012_img_val.tar"


@dataclass(frozen=True)
class Published(ABC):
    source: Path

    @property
    def folder(self) -> Path:
        """Named after the state of the source files, so that changed ones are verified again."""
        stamps = [(file.name, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in self._files()]
        return settings.home() / "unpacked" / hash_json(path_key(self.source))[:16] / hash_json(stamps)[:16]

    def unpack(self) -> Path:
        folder = self.folder
        if folder.exists():
            return folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent.with_suffix(".lock")):
            if not folder.exists():
                for stale in folder.parent.iterdir():
                    shutil.rmtree(stale)
                with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                    self._write(Path(scratch), Path(scratch, "images"))
                    Path(scratch, "images").rename(folder)
        return folder

    @abstractmethod
    def _files(self) -> list[Path]: ...

    @abstractmethod
    def _write(self, scratch: Path, images: Path) -> None: ...


@dataclass(frozen=True)
class Cifar(Published):
    """`source` is the archive, or the folder of batches."""

    reader: str

    def _files(self) -> list[Path]:
        return sorted(filter(Path.is_file, self.source.iterdir())) if self.source.is_dir() else [self.source]

    def _write(self, scratch: Path, images: Path) -> None:
        from torchvision import datasets

        reader = getattr(datasets, self.reader)
        if self.source.is_dir():
            (scratch / reader.base_folder).symlink_to(self.source.resolve())
        else:
            _verify(self.source, reader.tgz_md5)
            datasets.utils.extract_archive(self.source, scratch)
        # These are pickles, and opening one runs whatever it holds.
        for name, md5 in [
            *reader.train_list,
            *reader.test_list,
            (reader.meta["filename"], reader.meta["md5"]),
        ]:
            _verify((scratch / reader.base_folder).resolve() / name, md5)
        for split in ("train", "test"):
            data = reader(scratch, train=split == "train")
            for name in data.classes:
                (images / split / name).mkdir(parents=True)
            for index, (pixels, target) in enumerate(zip(data.data, data.targets, strict=True)):
                Image.fromarray(pixels).save(images / split / data.classes[target] / f"{index:05}.png")


@dataclass(frozen=True)
class ImageNet(Published):
    """`source` is the folder of the ILSVRC 2012 archives. Classes are named by their WordNet ids."""

    def outline(self) -> tuple[list[str], dict[str, int]]:
        """The classes and the sizes of the splits, without unpacking 140 GB to count them."""
        with tempfile.TemporaryDirectory() as scratch:
            val_classes = self._stage(Path(scratch))
        counts = {"train": (_TRAIN, 1_281_167), "test": (_VAL, len(val_classes))}
        present = {split: n for split, (archive, n) in counts.items() if (self.source / archive).exists()}
        return sorted(set(val_classes)), present

    def _files(self) -> list[Path]:
        return [self.source / name for name in (_DEVKIT, _TRAIN, _VAL) if (self.source / name).exists()]

    def _stage(self, scratch: Path) -> list[str]:
        """Link the archives into `scratch`, where torchvision may write. Gives each val image's class."""
        from torchvision.datasets import imagenet

        _verify(self.source / _DEVKIT, imagenet.ARCHIVE_META["devkit"][1])
        for file in self._files():
            (scratch / file.name).symlink_to(file.resolve())
        imagenet.parse_devkit_archive(scratch)
        return list(imagenet.load_meta_file(scratch)[1])

    def _write(self, scratch: Path, images: Path) -> None:
        from torchvision.datasets import imagenet

        self._stage(scratch)
        for archive, parse, split in (
            (_VAL, imagenet.parse_val_archive, "val"),
            (_TRAIN, imagenet.parse_train_archive, "train"),
        ):
            try:
                if (scratch / archive).exists():
                    parse(scratch, folder=str(images / split))
            except RuntimeError:  # torchvision's own check, which saves reading the archive once more
                raise _not_as_published(self.source / archive) from None


def find(path: Path) -> Published | None:
    """The published dataset at this path, unless its owner has already made class folders of it."""
    found: list[Published] = []
    for reader, (archive, folder, marker) in _CIFAR.items():
        if path.name == archive and path.is_file():
            return Cifar(path, reader)
        if (path / marker).is_file() and ((path / "test_batch").is_file() or (path / "test").is_file()):
            return Cifar(path, reader)
        found += [Cifar(path / name, reader) for name in (folder, archive) if (path / name).exists()][:1]
    if (path / _VAL).exists() or (path / _TRAIN).exists():
        found.append(ImageNet(path))
    if not found or (path / "train").is_dir() or (path / "val").is_dir():
        return None
    if len(found) > 1:
        raise InputError(f"{path} holds more than one dataset. Name one of them, such as {found[0].source}.")
    return found[0]


def _verify(path: Path, md5: str) -> None:
    from torchvision.datasets.utils import check_integrity

    if not path.exists():
        raise InputError(f"{path} is missing. Download it with the rest of the dataset.")
    if not check_integrity(path, md5):
        raise _not_as_published(path)


def _not_as_published(path: Path) -> InputError:
    return InputError(
        f"{path} does not have the published checksum, so it was not opened. Download it again."
    )
