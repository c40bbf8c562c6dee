"""pack: decode and preprocess a split's images once, into shards that any machine can stream.

Of the training split only draws are packed: "calibration", a "sample" on which the export is checked, and a
"trial", which also draws on the validation split, on which other preprocessings are tried.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from edgeproof.errors import InputError
from edgeproof.images.manifest import Item, Manifest
from edgeproof.images.packs import PackedImage, PackIndex, shard_ranges
from edgeproof.images.sampling import spread_over_classes
from edgeproof.study.dataset import UNKNOWN_PARTS
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.system.resources import granted_threads
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Input, Output, Place, StageKind

SAMPLE_IMAGES = 16
TRIAL_IMAGES = 128


def inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    if place.split == "trial":
        return {"manifest": Input("audit", place, "train"), "more": Input("audit", place, "val")}
    split = "train" if place.split in ("calibration", "sample") else str(place.split)
    # Only a dataset without training images is sampled from its test split. Any real images serve that check,
    # so the test split stays out of the key.
    spare = {"spare": Input("audit", place, "test", keyed=False)} if place.split == "sample" else {}
    return {"manifest": Input("audit", place, split), **spare}


def params(protocol: ResolvedStudy, place: Place) -> dict[str, Any]:
    draws = {
        "calibration": {"count": protocol.calibration.images, "seed": protocol.calibration.seed},
        "sample": {"count": SAMPLE_IMAGES, "seed": 0},
        "trial": {"count": TRIAL_IMAGES, "seed": 0},
    }
    return {
        "preprocessing": protocol.preprocessing(place.model, place.config),
        "draw": draws.get(str(place.split)),
    }


def work(job: Job) -> Output:
    from edgeproof.images.decode import open_image

    preprocessing = job.protocol.preprocessing(job.place.model, job.place.config)
    images = _images(job)
    unknown = job.protocol.dataset.unknown if job.place.split in UNKNOWN_PARTS else None
    folder = unknown or job.image_folder
    shard, shards = job.scratch / "shard.npy", []
    with ThreadPoolExecutor(granted_threads()) as threads:
        for rows in shard_ranges([image.path for image in images], preprocessing.image_size):
            crops = threads.map(lambda row: preprocessing.crop(open_image(folder, images[row])), rows)
            np.save(shard, np.stack(list(crops)))
            shards.append(job.store(shard))
            job.progress(rows.stop / len(images), f"{rows.stop} of {len(images)} images")
    packed = [PackedImage(path=image.path, label=image.label, sha256=image.sha256) for image in images]
    index = PackIndex(preprocessing=preprocessing, images=packed, shards=shards)
    return Output(
        files={"pack": index.model_dump_json().encode()},
        stored={f"shard/{position}": sha256 for position, sha256 in enumerate(shards)},
    )


def _images(job: Job) -> list[Item]:
    images = Manifest.read(job.input("manifest")).images
    if "more" in job.inputs:
        images += Manifest.read(job.input("more")).images
    if not images and job.place.split == "calibration":
        raise InputError(
            "INT8 is calibrated on training images, never on test images, and this dataset has none."
            " Add a train split, or remove int8 from the targets' precisions."
        )
    if not images and "spare" in job.inputs:
        images = Manifest.read(job.input("spare")).images
    draw = params(job.protocol, job.place)["draw"]
    return spread_over_classes(images, **draw) if draw else images


STAGE = StageKind(
    name="pack",
    version=1,
    scope=("model", "config", "split"),
    work=work,
    inputs=inputs,
    params=params,
    libraries=("pillow",),
    reads_dataset=True,
)
