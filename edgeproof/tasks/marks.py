"""marks: the masks of the images that `explain` looks at, cut as those images are."""

from pathlib import PurePosixPath

import numpy as np

from edgeproof.data.photographs import folder_of
from edgeproof.data.readers.masks import Masks
from edgeproof.db.info import Info
from edgeproof.images.manifest import Manifest
from edgeproof.tasks.job import Job
from edgeproof.tasks.pack import FIELD
from edgeproof.tasks.stage import Output, StageKind, packed


def _work(job: Job) -> Output:
    from edgeproof.explain.marks import in_crop

    file, wanted, pack = job.protocol.field_file, job.protocol.explained, job.pack("images")
    assert wanted and wanted.masks
    folder = folder_of(job.protocol.dataset.path)
    manifests = (Manifest.read(job.artifacts.fetch(sha256)) for sha256 in wanted.manifests.values())
    audited = {item.sha256: item for manifest in manifests for item in manifest.images}
    taken = {PurePosixPath(item.path).stem.casefold() for item in audited.values()}
    of_dataset, of_others = Masks(wanted.masks, wanted.image_folder or folder), Masks(wanted.masks, folder)
    good = [file.classes[column] for column in file.rule.good] if file.rule else []

    masks, clean = {}, []
    for row, image in enumerate(pack.images):
        if image.sha256 in audited:
            mask = of_dataset.of(audited[image.sha256].model_copy(update={"camera": file.camera}))
        elif PurePosixPath(image.path).stem.casefold() in taken:
            continue  # A mask of this name belongs to another picture.
        else:
            mask = of_others.of(image.model_copy(update={"camera": file.camera}))
        if mask is not None and mask.any() and image.label not in good:
            masks[row] = in_crop(mask, pack.preprocessing)
        else:
            clean.append(row)
    # An image of a class that has masks may just lack its own, so it says nothing of what paint does.
    marked_classes = {pack.images[row].label for row in masks}
    unmarked = [row for row in clean if pack.images[row].label not in marked_classes]
    np.savez_compressed(
        job.scratch / "masks.npz",
        masks=np.array(list(masks.values()), bool),
        marked=np.array(list(masks), int),
        unmarked=np.array(unmarked, int),
    )
    none = f"No mask in {wanted.masks} marks any of these images. Name each mask as its image is named."
    return Output(files={"masks": job.scratch / "masks.npz"}, info=Info(warnings=[] if masks else [none]))


STAGE = StageKind(
    version=1,
    scope=("model", "config"),
    work=_work,
    inputs=lambda _, place: {"images": packed(place, FIELD)},
    reusable=False,
    reads_dataset=True,
)
