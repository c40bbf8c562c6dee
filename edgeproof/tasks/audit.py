"""audit: look at the dataset, and write one manifest for each split."""

import json
from collections import Counter
from collections.abc import Sequence
from statistics import median_low
from typing import Any

from sqlalchemy import Table, func, select

from edgeproof.data.audit.records import VAL_COPIES, Audit
from edgeproof.data.audit.run import audit
from edgeproof.data.audit.splits import StoredSplits
from edgeproof.data.folds import Splits
from edgeproof.data.readers.listing import SPLITS
from edgeproof.db.tables import audit as tables
from edgeproof.db.tables.audit import image, image_list
from edgeproof.db.tables.core import blob, output, run, stage
from edgeproof.errors import InputError, StageError
from edgeproof.images.manifest import Manifest
from edgeproof.system.hashing import hash_json
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Output, StageKind

SHOWN_PAIRS = 10
RAREST_IMAGES = 500  # of train, whose parts are counted so that a search can say which classes need more


def _work(job: Job) -> Output:
    from edgeproof.report import provable

    dataset = job.protocol.dataset
    in_train = None if dataset.folds or dataset.good else RAREST_IMAGES if job.protocol.search else 0
    result = audit(dataset, job.progress, lambda name: _earlier_draw(job, name), _learned(job), in_train)
    if dataset.on_leak == "stop":
        _stop_at_identical_images(result)
    trains = any(weights.library != "onnx" for weights in job.protocol.weights.values())
    if job.protocol.search and trains and not result.counts["val"]:
        raise InputError(
            "A search chooses by validation images, and this dataset leaves none that differ from its "
            "training images. Add more photographs of each class, or remove `search` from the study."
        )
    leaked = {leak.path for leak in result.leaks if leak.leaked}
    judged = Splits(*([i for i in result.manifest(split).images if i.path not in leaked] for split in SPLITS))
    provable.require_fitting(job.protocol, result.classes)
    for warning in result.warnings:
        job.log(str(warning))
    slices = (
        {"path": sample.path, "slice": name, "value": value}
        for sample in result.samples
        if sample.split == "test"
        for name, value in (*sample.slices, ("group", sample.group))
        if value
    )
    names = (*SPLITS, VAL_COPIES, *result.unknown_counts)
    manifests = {name: result.manifest(name).model_dump_json().encode() for name in names}
    units = result.units if in_train is None else _units_outside_test(result)
    widths, heights = zip(*(sample.size for sample in result.samples), strict=True)
    sizes = Counter(item.label for item in result.manifest("train").images)
    return Output(
        files=manifests | result.draws | {"units": json.dumps(units).encode()},
        rows={
            tables.leak: [leak._asdict() for leak in result.leaks],
            tables.finding: [{"position": at, **row._asdict()} for at, row in enumerate(result.findings)],
            tables.image_slice: list(slices),
            **_image_rows(job, result),
        },
        info=tables.AuditInfo(
            classes=result.classes,
            counts=result.counts,
            made=list(result.made),
            n_leaked=result.n_leaked,
            short_side=median_low(min(sample.size) for sample in result.samples),
            sizes=list(zip(_spread(widths), _spread(heights), strict=True)),
            aspects=_spread([width / height for width, height in zip(widths, heights, strict=True)]),
            provable=list(provable.what_it_can_prove(job.protocol, result.classes, judged, result.units)),
            n_val_copies=len(result.val_copies),
            majority=next((name for name, size in sizes.items() if 2 * size > sizes.total()), None),
            has_one_layout=result.has_one_layout,
            warnings=[str(warning) for warning in result.warnings],
        ),
    )


def _units_outside_test(result: Audit) -> dict[str, int]:
    """Numbered afresh, so that no change to the test split reaches the stages that choose by them."""
    numbers: dict[int, int] = {}
    paths = sorted(sample.path for sample in result.samples if sample.split != "test")
    return {path: numbers.setdefault(result.units[path], len(numbers)) for path in paths}


def _spread(values: Sequence[Any]) -> list[Any]:
    """The 5th, 50th and 95th percentiles."""
    ordered = sorted(values)
    return [ordered[round(share * (len(ordered) - 1))] for share in (0.05, 0.5, 0.95)]


def _learned(job: Job) -> set[str]:
    """The hashes of the training images of the release that a model starts from, if one does."""

    origin = job.protocol.origin
    trained_on = (job.artifacts.fetch(lessons.manifests[0]) for lessons in (origin.lessons if origin else ()))
    return {item.sha256 for file in trained_on for item in Manifest.read(file).images}


def _image_rows(job: Job, result: Audit) -> dict[Table, list[dict[str, Any]]]:
    """The rows behind the view `images`. A split that an earlier audit stored is only pointed to."""

    lists, images = [], []
    for split in result.counts | result.unknown_counts:
        rows = [
            {"split": split, "path": s.path, "sha256": s.sha256, "label": s.label, "group": s.group or None}
            for s in (*result.samples, *result.unknown)
            if s.split == split
        ]
        if not rows:
            continue
        digest = hash_json(rows)
        holders = select(func.min(image_list.c.result_id)).where(
            image_list.c.digest == digest, image_list.c.stored_with.is_(None)
        )
        with job.db.read() as connection:
            stored_with = connection.scalar(holders)
        lists.append({"split": split, "digest": digest, "stored_with": stored_with})
        if stored_with is None:
            images += rows
    return {image_list: lists, image: images}


def _earlier_draw(job: Job, name: str) -> StoredSplits | None:
    """The newest draw for this dataset, or else for this study: its folder may have moved."""

    query = (
        select(output.c.sha256)
        .join(blob, blob.c.sha256 == output.c.sha256)
        .join(stage, stage.c.result_id == output.c.result_id)
        .join(run, run.c.run_id == stage.c.run_id)
        .where(stage.c.kind == "audit", output.c.name == name, blob.c.state == "stored")
        .order_by(output.c.result_id.desc())
        .limit(1)
    )
    path = str(job.protocol.dataset.path)
    with job.db.read() as connection:
        same_path = connection.scalar(query.where(stage.c.params["path"].as_string() == path))
        sha256 = same_path or connection.scalar(query.where(run.c.study == job.protocol.name))
    if sha256 is None:
        return None
    draw = StoredSplits.read(job.artifacts.fetch(sha256))
    # Another folder may hold other pictures under the same names, so there only the pictures count.
    return draw if same_path else StoredSplits(splits=draw.splits)


def _stop_at_identical_images(result: Audit) -> None:
    pairs = [f"  {leak.path} = {leak.match}\n" for leak in result.leaks if leak.identical_across_splits]
    if pairs:
        more = f"  and {len(pairs) - SHOWN_PAIRS:,} more: `edgeproof audit --json` lists them all\n"
        raise StageError(
            f"Identical images are in more than one split:\n{''.join(pairs[:SHOWN_PAIRS])}"
            f"{more if len(pairs) > SHOWN_PAIRS else ''}"
            'Remove them, or set "on_leak: drop" under "dataset" in the study file to keep the test copy.'
        )


STAGE = StageKind(
    version=5,
    work=_work,
    params=lambda protocol, place: protocol.dataset,
    libraries=("pillow",),
    reusable=False,
    reads_dataset=True,
    kept_for_history=True,
    cores="all",
)
