"""photographs: list the field photographs as they are now, with their hashes and any labels.

For `explain` it is a draw of those, or of the file's validation images.
"""

import json
from collections.abc import Iterator

from edgeproof.data.photographs import read_photographs
from edgeproof.db.info import Info
from edgeproof.explain.sample import draw
from edgeproof.images.manifest import Manifest, Photographs
from edgeproof.study.explained import Explained
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Output, StageKind


def _work(job: Job) -> Output:
    (file,) = job.protocol.production.values()
    dataset, explained = job.protocol.dataset, job.protocol.explained
    if explained and explained.on_validation:
        found, warnings = _validation_images(job, explained), list[str]()
    else:
        found, warnings = read_photographs(dataset.path, file.classes, job.progress, dataset.every)
    if explained:
        groups = {item.path: group for item, group in zip(found.images, found.groups, strict=True)}
        found.images = draw(
            found.images, file.classes, file.rule.good if file.rule else (), explained.n_images
        )
        found.groups, found.slices = [groups[item.path] for item in found.images], {}
        warnings += _seen_before(job, explained, found)
    return Output(files={"field": found.model_dump_json().encode()}, info=Info(warnings=warnings))


def _validation_images(job: Job, explained: Explained) -> Photographs:
    manifest = Manifest.read(job.artifacts.fetch(explained.manifests["val"]))
    units = json.loads(job.artifacts.fetch(explained.units).read_bytes()) if explained.units else {}
    groups = [str(units.get(item.path, "")) for item in manifest.images]
    return Photographs(**dict(manifest), groups=groups, slices={}, unreadable={})


def _seen_before(job: Job, explained: Explained, found: Photographs) -> Iterator[str]:
    meanings = {
        "train": "Images that the file was trained on flatter it.",
        "test": "Test images that guide a change no longer give a fair test score.",
    }
    drawn = {item.sha256 for item in found.images}
    for split in sorted(meanings.keys() & explained.manifests.keys()):
        images = Manifest.read(job.artifacts.fetch(explained.manifests[split])).images
        if count := len(drawn.intersection(item.sha256 for item in images)):
            yield f"{meanings[split]} That goes for {count:,} of these."


STAGE = StageKind(
    version=1,
    work=_work,
    params=lambda protocol, place: {"path": protocol.dataset.path},
    reusable=False,
    reads_dataset=True,
)
