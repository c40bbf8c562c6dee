"""pack: decode and preprocess a split's images once, into shards that any machine can stream.

Of the training split only draws are packed: "calibration", a "sample" on which the export is checked, and a
"trial", which also draws on the validation split, on which other preprocessings are tried. For `score`,
the split "field" is the photographs.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from edgeproof.bundle.manifest import odd_frame
from edgeproof.data.photographs import folder_of
from edgeproof.db.info import Info
from edgeproof.errors import EdgeproofError, InputError
from edgeproof.images.decode import open_image
from edgeproof.images.manifest import Item, Manifest
from edgeproof.images.packs import PackIndex, shard_ranges
from edgeproof.images.sampling import spread_over_classes
from edgeproof.study.dataset import UNKNOWN_PARTS
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.system.resources import granted_threads
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Input, Output, Place, StageKind

SAMPLE_IMAGES = 16
TRIAL_IMAGES = 128
FIELD = "field"


def _inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    if protocol.scores_the_field:
        return {"manifest": Input("photographs", place, FIELD)}
    if place.split == "trial":
        return {"manifest": Input("audit", place, "train"), "more": Input("audit", place, "val")}
    split = "train" if place.split in ("calibration", "sample") else str(place.split)
    # Only a dataset without training images is sampled from its test split. Any real images serve that check,
    # so the test split stays out of the key.
    spare = {"spare": Input("audit", place, "test", keyed=False)} if place.split == "sample" else {}
    return {"manifest": Input("audit", place, split), **spare}


def _params(protocol: ResolvedStudy, place: Place) -> dict[str, Any]:
    draws = {
        "calibration": {"count": protocol.calibration.images, "seed": protocol.calibration.seed},
        "sample": {"count": SAMPLE_IMAGES, "seed": 0},
        "trial": {"count": TRIAL_IMAGES, "seed": 0},
    }
    file = protocol.released(place.config)
    return {
        "preprocessing": protocol.preprocessing(place.model, place.config),
        "draw": draws.get(str(place.split)),
    } | (file.model_dump(include={"camera", "frame_sizes"}) if file else {})


def _work(job: Job) -> Output:
    preprocessing = job.protocol.preprocessing(job.place.model, job.place.config)
    images = _images(job)
    unknown = job.protocol.dataset.unknown if job.place.split in UNKNOWN_PARTS else None
    in_field, file = job.protocol.scores_the_field, job.protocol.released(job.place.config)
    folder = folder_of(job.protocol.dataset.path) if in_field else unknown or job.image_folder
    judged_sizes = file.model_dump()["frame_sizes"] if file and in_field else None
    unreadable: dict[str, str] = {}
    odd: dict[str, str] = {}

    def crop(item: Item) -> Any:
        try:
            picture = open_image(folder, item, file.camera if file else None)
        except EdgeproofError as error:
            if not in_field:
                raise
            # Cameras leave half-written files, and delete old ones. Neither should stop the rest.
            is_damaged = isinstance(error, InputError)
            unreadable[item.path] = str(error) if is_damaged else "changed or removed during the run"
            return None
        if warning := odd_frame(*picture.size, judged_sizes):
            odd[item.path] = warning
        return preprocessing.crop(picture)

    shard, shards = job.scratch / "shard.npy", []
    with ThreadPoolExecutor(granted_threads()) as threads:
        for rows in shard_ranges([image.path for image in images], preprocessing.image_size):
            if crops := [x for x in threads.map(crop, images[rows.start : rows.stop]) if x is not None]:
                np.save(shard, np.stack(crops))
                shards.append(job.artifacts.put(shard))
            job.progress(rows.stop / len(images), f"{rows.stop} of {len(images)} images")
    if job.place.split == FIELD and not shards:
        example = "".join(f" {path}: {why}." for path, why in sorted(unreadable.items())[:1])
        raise InputError(f"No photograph in {job.protocol.dataset.path} can be read.{example}")
    packed = [image for image in images if image.path not in unreadable]
    index = PackIndex(preprocessing=preprocessing, images=packed, shards=shards)
    files = {"unreadable": json.dumps(unreadable, sort_keys=True).encode()} if in_field else {}
    return Output(
        files={"pack": index.model_dump_json().encode(), **files},
        stored={f"shard/{position}": sha256 for position, sha256 in enumerate(shards)},
        info=Info(
            warnings=[f"{odd[min(odd)]} That goes for {len(odd):,} of the photographs."] if odd else []
        ),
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
    draw = _params(job.protocol, job.place)["draw"]
    return spread_over_classes(images, **draw) if draw else images


STAGE = StageKind(
    version=2,
    scope=("model", "config", "split"),
    work=_work,
    inputs=_inputs,
    params=_params,
    libraries=("pillow",),
    reads_dataset=True,
)
