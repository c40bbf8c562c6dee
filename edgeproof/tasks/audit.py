"""audit: look at the dataset, and write one manifest for each split."""

from __future__ import annotations

from statistics import median_low
from typing import TYPE_CHECKING

from edgeproof.errors import StageError
from edgeproof.tasks.stage import Output, StageKind

if TYPE_CHECKING:
    from edgeproof.data.audit.records import Audit
    from edgeproof.data.audit.splits import StoredSplits
    from edgeproof.tasks.job import Job

SHOWN_PAIRS = 10


def _work(job: Job) -> Output:
    from edgeproof.data.audit.run import audit
    from edgeproof.data.readers.listing import SPLITS
    from edgeproof.db.tables import audit as tables

    result = audit(job.protocol.dataset, job.progress, lambda name: _earlier_draw(job, name))
    if job.protocol.dataset.on_leak == "stop":
        _stop_at_identical_images(result)
    for warning in result.warnings:
        job.log(warning)
    slices = (
        {"path": sample.path, "slice": name, "value": value}
        for sample in result.samples
        if sample.split == "test"
        for name, value in (*sample.slices, ("group", sample.group))
        if value
    )
    return Output(
        files={split: result.manifest(split).model_dump_json().encode() for split in SPLITS} | result.draws,
        rows={
            tables.leak: [leak._asdict() for leak in result.leaks],
            tables.finding: [{"position": at, **row._asdict()} for at, row in enumerate(result.findings)],
            tables.image_slice: list(slices),
        },
        info=tables.AuditInfo(
            classes=result.classes,
            counts=result.counts,
            made=list(result.made),
            n_leaked=result.n_leaked,
            short_side=median_low(sample.short_side for sample in result.samples),
            warnings=result.warnings,
        ),
    )


def _earlier_draw(job: Job, name: str) -> StoredSplits | None:
    """The newest draw for this dataset, or else for this study: its folder may have moved."""
    from sqlalchemy import select

    from edgeproof.data.audit.splits import StoredSplits
    from edgeproof.db.tables.core import blob, output, run, stage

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
    name="audit",
    version=1,
    scope=(),
    work=_work,
    params=lambda protocol, place: protocol.dataset,
    libraries=("pillow",),
    reusable=False,
    reads_dataset=True,
    kept_for_history=True,
    cores="all",
)
