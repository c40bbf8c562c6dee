"""photographs: list the field photographs as they are now, with their hashes and any labels.

For `explain` it is a draw of those, or of the file's validation images.
"""

import json
from collections.abc import Iterator, Sequence

from edgeproof.data.photographs import read_photographs
from edgeproof.db.info import Info
from edgeproof.images.manifest import Item, Manifest, Photographs
from edgeproof.images.sampling import spread_over_classes
from edgeproof.study.explained import Explained
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Output, StageKind


def _work(job: Job) -> Output:
    file = job.protocol.field_file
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


def draw(images: Sequence[Item], classes: Sequence[str], good: Sequence[int], count: int) -> list[Item]:
    """A sample in random order, so its first few are a sample too. If any have labels, it takes those.

    The classes keep their shares, as top-1 needs. But an inspection's good and defective parts take turns:
    each has a rate of its own, and defects are rare.
    """
    known, good_names = set(classes), {classes[column] for column in good}
    by_path = {item.path: item for item in [item for item in images if item.label in known] or images}
    kinds = [item.model_copy(update={"label": str(item.label in good_names)}) for item in by_path.values()]
    return [by_path[item.path] for item in spread_over_classes(kinds, count, 0)]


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
