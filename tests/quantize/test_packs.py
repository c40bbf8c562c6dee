import numpy as np
import pytest

from edgeproof.images.manifest import Item
from edgeproof.images.packs import Pack, PackIndex
from edgeproof.quantize.fidelity import choose_sample
from tests.quantize import nets
from tests.support import CLASSES


def pack(folder, name, labels):
    """Each image's pixels are its class's index."""
    np.save(folder / name, np.array(labels, np.uint8).reshape(-1, 1, 1, 1) * np.ones((4, 4, 3), np.uint8))
    images = [Item(path=f"{at}", label=CLASSES[label], sha256="") for at, label in enumerate(labels)]
    index = PackIndex(preprocessing=nets.PREPROCESSING, images=images, shards=[f"{name}.npy"])
    return Pack(index, folder.joinpath)


def test_a_large_validation_split_is_thinned_evenly_and_labelled_by_name(model, tmp_path):
    val = pack(tmp_path, "val", [1] * 500 + [5] * 500)
    sample = choose_sample(model, val, pack(tmp_path, "calibration", [0] * 50))
    assert sample.labels.tolist() == sample.crops[:, 0, 0, 0].tolist() == [1] * 128 + [5] * 128


@pytest.mark.parametrize("n_val", [0, 5])
def test_too_few_validation_images_give_way_to_calibration_images(model, tmp_path, n_val):
    sample = choose_sample(model, pack(tmp_path, "val", [1] * n_val), pack(tmp_path, "calibration", [0] * 50))
    assert sample.labels is None and len(sample.crops) == 50
