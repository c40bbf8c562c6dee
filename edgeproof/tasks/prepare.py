"""prepare: a pack of today's test images, or of field photographs, as a shipped file expects them."""

from __future__ import annotations

import json
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from edgeproof.errors import EdgeproofError, InputError
from edgeproof.images.appearance import WIDTH, appearance
from edgeproof.images.manifest import Item, Manifest
from edgeproof.images.packs import PackedImage, PackIndex, shard_ranges
from edgeproof.system.resources import granted_threads
from edgeproof.tasks.stage import Input, Output, Place, StageKind

if TYPE_CHECKING:
    from edgeproof.study.resolved import ResolvedStudy
    from edgeproof.tasks.job import Job

FIELD = "field"
SHARD_BYTES = 2 << 20
"""Smaller than a study's, so that memory is at its peak after the first few dozen photographs."""


def _inputs(protocol: ResolvedStudy, place: Place) -> dict[str, Input]:
    return {"manifest": Input("photographs" if place.split == FIELD else "audit", place, str(place.split))}


def _work(job: Job) -> Output:
    from edgeproof.data.photographs import folder_of
    from edgeproof.images.decode import open_image

    in_field = job.place.split == FIELD
    folder = folder_of(job.protocol.dataset.path) if in_field else job.image_folder
    preprocessing = job.protocol.production[str(job.place.target)].preprocessing
    images = Manifest.read(job.input("manifest")).images
    unreadable: dict[str, str] = {}

    def crop(item: Item) -> Any:
        try:
            return preprocessing.crop(open_image(folder, item))
        except EdgeproofError as error:
            if not in_field:
                raise
            # Cameras leave half-written files, and delete old ones. Neither should stop the rest.
            is_damaged = isinstance(error, InputError)
            unreadable[item.path] = str(error) if is_damaged else "changed or removed during the run"
            return None

    shard, shards = job.scratch / "shard.npy", []
    packed: list[PackedImage] = []
    looks = np.zeros((len(images), WIDTH), np.float32)
    with ThreadPoolExecutor(granted_threads()) as threads:
        for rows in shard_ranges([item.path for item in images], preprocessing.image_size, SHARD_BYTES):
            items, crops = images[rows.start : rows.stop], []
            for item, pixels in zip(items, threads.map(crop, items), strict=True):
                if pixels is not None:
                    looks[len(packed)] = appearance(pixels)
                    packed.append(PackedImage(path=item.path, label=item.label, sha256=item.sha256))
                    crops.append(pixels)
            if crops:
                np.save(shard, np.stack(crops))
                shards.append(job.store(shard))
            job.progress(rows.stop / len(images), f"{rows.stop:,} of {len(images):,} images")
    if not packed:
        example = "".join(f" {path}: {why}." for path, why in sorted(unreadable.items())[:1])
        raise InputError(f"No photograph in {job.protocol.dataset.path} can be read.{example}")
    np.save(job.scratch / "looks.npy", looks[: len(packed)])
    index = PackIndex(preprocessing=preprocessing, images=packed, shards=shards)
    return Output(
        files={
            "pack": index.model_dump_json().encode(),
            "looks": job.scratch / "looks.npy",
            "unreadable": json.dumps(unreadable, sort_keys=True).encode(),
        },
        stored={f"shard/{position}": sha256 for position, sha256 in enumerate(shards)},
    )


STAGE = StageKind(
    name="prepare",
    version=1,
    scope=("target", "split"),
    work=_work,
    inputs=_inputs,
    params=lambda protocol, place: protocol.production[str(place.target)].preprocessing,
    libraries=("pillow",),
    reads_dataset=True,
)
