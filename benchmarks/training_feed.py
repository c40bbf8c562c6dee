"""How many training images one core prepares in a second, and so how many cores a GPU needs.

    python benchmarks/training_feed.py DATA

DATA has train/ class folders. Times are CPU time.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from edgeproof.images.manifest import Item, Manifest
from edgeproof.models.weights import resolve
from edgeproof.study.config import PRESETS, Config
from edgeproof.study.model import Model
from edgeproof.system.hashing import hash_file
from edgeproof.training.feeds import ImageFeed, shuffled
from edgeproof.training.images import Images


def images_per_second(feed: ImageFeed, config: Config) -> float:
    started = time.process_time()
    for _ in feed.batches(shuffled(feed.labels, config.recipe("model"), np.random.default_rng(0))):
        pass
    return len(feed.labels) / (time.process_time() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--images", type=int, default=512)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    items = [
        Item(path=path.relative_to(arguments.data).as_posix(), label=path.parent.name, sha256=hash_file(path))
        for path in sorted(arguments.data.glob("train/*/*"))[: arguments.images]
    ]
    manifest = Manifest(classes=sorted({item.label for item in items}), images=items)
    weights = resolve(Model(name="model", weights="timm:resnet50.a1_in1k"))
    weights = weights.model_copy(update={"frame_aspect": 1})
    with tempfile.TemporaryDirectory() as home:
        os.environ["EDGEPROOF_HOME"] = home
        for preset in PRESETS:
            config = Config(name="config", augment=preset)
            augmentation = config.recipe("model").augmentation
            images = Images(arguments.data, manifest, config.training_view(weights), augmentation.crop_area)
            feed = ImageFeed(images, augmentation, torch.device("cpu"), workers=0)
            decoding = images_per_second(feed, config)
            images.keep_decoded(threads=1)
            kept = images_per_second(feed, config)
            print(f"{preset:6} at 224 px: {kept:6,.0f} images/s decoded once, {decoding:4,.0f} each time")


if __name__ == "__main__":
    main()
