"""Miniatures in the published formats. torchvision's readers are real; only their checksums are ours."""

import hashlib
import pickle
import tarfile

import numpy as np
import pytest
from scipy.io import savemat
from torchvision import datasets

from edgeproof.data.readers import Outline, image_folder, outline
from edgeproof.errors import InputError
from edgeproof.images.decode import open_image
from edgeproof.study.dataset import Dataset
from tests.data.images import audited, encoded, scene, write


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


def pack(archive, folder, mode="w"):
    with tarfile.open(archive, mode) as tar:
        for child in sorted(folder.iterdir()):
            tar.add(child, child.name)
    return archive


@pytest.fixture(params=[datasets.CIFAR10, datasets.CIFAR100])
def cifar(request, tmp_path, monkeypatch):
    """The folder of batches, which has its archive two levels up."""
    reader, folder = request.param, tmp_path / "unpacked" / request.param.base_folder
    key = "fine_labels" if reader is datasets.CIFAR100 else "labels"
    for attribute, first in (("train_list", 10), ("test_list", 0)):
        names = [name for name, _ in getattr(reader, attribute)]
        for index, name in enumerate(names):
            seeds = range(first + 2 * index, first + 2 * index + 2)
            data = np.stack([np.asarray(scene(seed, (32, 32))).transpose(2, 0, 1).ravel() for seed in seeds])
            write(folder, {name: pickle.dumps({"data": data, key: [1, 0]})})
        monkeypatch.setattr(reader, attribute, [[name, md5(folder / name)] for name in names])
    write(folder, {reader.meta["filename"]: pickle.dumps({reader.meta["key"]: ["bird", "cat"]})})
    monkeypatch.setitem(reader.meta, "md5", md5(folder / reader.meta["filename"]))
    monkeypatch.setattr(reader, "tgz_md5", md5(pack(tmp_path / reader.filename, folder.parent, "w:gz")))
    return folder


def test_cifar_by_its_folder_its_parent_or_its_archive(cifar, tmp_path):
    before = sorted(tmp_path.rglob("*"))
    for path in (cifar, cifar.parent, *tmp_path.glob("*.tar.gz")):
        images = audited(path).manifest("test").images
        assert [(item.path, item.label) for item in images] == [
            ("test/bird/00001.png", "bird"),
            ("test/cat/00000.png", "cat"),
        ]
        assert open_image(image_folder(path), images[0]).tobytes() == scene(1, (32, 32)).tobytes()
    assert sorted(tmp_path.rglob("*")) == before


def test_a_machine_that_did_not_audit_it_unpacks_it_too(cifar, tmp_path, monkeypatch):
    item = audited(cifar).manifest("test").images[0]
    monkeypatch.setenv("EDGEPROOF_HOME", str(tmp_path / "another machine"))
    assert open_image(image_folder(cifar), item).tobytes() == scene(1, (32, 32)).tobytes()


def test_a_pickle_without_the_published_checksum_is_never_opened(cifar, monkeypatch):
    audited(cifar)
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("a pickle was opened"))
    for file in sorted(cifar.iterdir()):
        original = file.read_bytes()
        file.write_bytes(original + b"changed")
        with pytest.raises(InputError, match=f"{file.name} does not have the published checksum"):
            audited(cifar)
        file.write_bytes(original)


@pytest.fixture
def imagenet(tmp_path, monkeypatch):
    root = tmp_path / "imagenet"
    root.mkdir()
    names = {key: name for key, (name, _) in datasets.imagenet.ARCHIVE_META.items()}
    devkit = tmp_path / "devkit/ILSVRC2012_devkit_t12/data"
    write(devkit, {"ILSVRC2012_validation_ground_truth.txt": b"1\n2\n1\n"})
    # As in the real devkit, the ids are not in the order of the WordNet ids.
    synsets = [(1, "n02", "kit fox", "", 0), (2, "n01", "tench", "", 0), (3, "n00", "animal", "", 2)]
    fields = [(name, object) for name in ("ILSVRC2012_ID", "WNID", "words", "gloss", "num_children")]
    savemat(devkit / "meta.mat", {"synsets": np.array(synsets, fields)})
    pack(root / names["devkit"], tmp_path / "devkit", "w:gz")
    val = {f"ILSVRC2012_val_{index:08}.JPEG": encoded(scene(index), "JPEG") for index in (1, 2, 3)}
    pack(root / names["val"], write(tmp_path / "val", val))
    (tmp_path / "train").mkdir()
    for first, wnid in ((10, "n01"), (20, "n02")):
        images = write(tmp_path / wnid, {f"{wnid}_{index}.JPEG": first + index for index in range(3)})
        pack(tmp_path / "train" / f"{wnid}.tar", images)
    pack(root / names["train"], tmp_path / "train")
    for key, name in names.items():
        monkeypatch.setitem(datasets.imagenet.ARCHIVE_META, key, (name, md5(root / name)))
    return root


def test_imagenet_is_tested_on_its_validation_images(imagenet):
    result = audited(imagenet)
    assert result.counts == {"train": 4, "val": 2, "test": 3}
    labels = {item.path[-6:]: item.label for item in result.manifest("test").images}
    assert labels == {"1.JPEG": "n02", "2.JPEG": "n01", "3.JPEG": "n02"}
    assert len(list(imagenet.iterdir())) == 3


def test_imagenets_validation_archive_alone_is_outlined_without_unpacking(imagenet, home):
    (imagenet / "ILSVRC2012_img_train.tar").unlink()
    assert outline(Dataset(path=imagenet)) == Outline(["n01", "n02"], {"test": 3}, ())
    assert not list(home.rglob("*.JPEG"))
    assert audited(imagenet).counts == {"train": 0, "val": 0, "test": 3}


@pytest.mark.parametrize("name", ["ILSVRC2012_img_val.tar", "ILSVRC2012_devkit_t12.tar.gz"])
def test_a_damaged_imagenet_archive_is_refused(imagenet, name):
    (imagenet / name).write_bytes(b"half a download")
    with pytest.raises(InputError, match=f"{name} does not have the published checksum"):
        audited(imagenet)
