"""recognize: the test images that the file in production was trained on, or that are copies of such images.

The audit knows only today's splits. Since the release, an image may have moved from train to test.
"""

import json

from edgeproof.data import miniatures
from edgeproof.images.decode import open_image
from edgeproof.images.manifest import Manifest
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Input, Output, StageKind


def _work(job: Job) -> Output:
    from edgeproof.data.copies.between import copies_between

    test = Manifest.read(job.input("test")).images
    audited = {item.sha256 for split in ("train", "val") for item in Manifest.read(job.input(split)).images}
    found: dict[str, tuple[str, str]] = {}  # by test image: the training image's path then, and the kind
    for lessons in job.protocol.lessons:
        manifests = (Manifest.read(job.artifacts.fetch(sha256)) for sha256 in lessons.manifests)
        learned = {item.sha256: item.path for manifest in manifests for item in manifest.images}
        found |= {
            item.path: (learned[item.sha256], "identical_file") for item in test if item.sha256 in learned
        }
        # The audit has already looked for copies of the images that are still in train or val.
        if lessons.miniatures and not audited.issuperset(learned):
            job.progress(0, "looking for copies of production's training images")
            archive = job.artifacts.fetch(lessons.miniatures)
            hashes = miniatures.hashes(archive)
            queries = (open_image(job.image_folder, item) for item in test)
            for query, match in copies_between(queries, miniatures.read(archive, hashes)):
                found.setdefault(test[query].path, (learned[hashes[match]], "near_duplicate"))
    return Output(files={"seen": json.dumps(found, sort_keys=True).encode()})


STAGE = StageKind(
    version=1,
    work=_work,
    inputs=lambda _, place: {split: Input("audit", place, split) for split in ("train", "val", "test")},
    params=lambda protocol, place: protocol.lessons,
    libraries=("pillow",),
    reads_dataset=True,
    kept_for_history=True,
    cores="all",
)
