"""What a small pretrained network sees in each image. Nothing is trained, so no label has a say in it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from edgeproof.images.decode import open_image
from edgeproof.images.manifest import Item
from edgeproof.models.networks import NetworkSpec
from edgeproof.models.start import starting_network
from edgeproof.models.weights import resolve
from edgeproof.study.model import Model, PreprocessingKeys
from edgeproof.training import hardware

WEIGHTS = "timm:resnet18.a1_in1k"
IMAGE_SIZE = 128
BATCH = 64


@torch.inference_mode()
def describe_images(
    folder: Path, images: Sequence[Item], progress: Callable[[float, str], None]
) -> NDArray[np.float16]:
    """One row for each image: the input of the network's last layer."""
    weights = resolve(Model(name="features", weights=WEIGHTS))
    view = PreprocessingKeys(image_size=IMAGE_SIZE).applied_to(weights.preprocessing, weights.crop_ratio)
    spec = NetworkSpec.of(weights, IMAGE_SIZE, ["any"])
    device = hardware.training_device()
    network = starting_network(weights, spec, 0, will_train=True).network
    network.fc = torch.nn.Identity()
    network.eval().to(device)
    rows = []
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        for start in range(0, len(images), BATCH):
            progress(start / len(images), f"looking at image {start + 1:,} of {len(images):,}")
            crops = threads.map(
                lambda item: view.crop(open_image(folder, item)), images[start : start + BATCH]
            )
            batch = torch.from_numpy(view.normalize(np.stack(list(crops)))).to(device)
            rows.append(network(batch).cpu().numpy().astype(np.float16))
    return np.concatenate(rows)
