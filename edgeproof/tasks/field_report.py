"""field_report: how the shipped file did on the photographs, and whether they have drifted."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import TYPE_CHECKING

from edgeproof.errors import EdgeproofError
from edgeproof.tasks.prepare import FIELD
from edgeproof.tasks.stage import Input, Output, Place, StageKind

if TYPE_CHECKING:
    from edgeproof.images.photographs import Photographs
    from edgeproof.study.release import ShippedFile
    from edgeproof.study.resolved import ResolvedStudy
    from edgeproof.tasks.job import Job
    from edgeproof.verdict.field import Field


def _inputs(protocol: ResolvedStudy, _: Place) -> dict[str, Input]:
    place = Place(target=protocol.targets[0].name, split=FIELD)
    return {
        "photographs": Input("photographs", place, FIELD),
        "engine": Input("recall", place, "engine"),
        "answers": Input("predict", place, "answers"),
        **{name: Input("prepare", place, name) for name in ("looks", "unreadable")},
    }


def _work(job: Job) -> Output:
    from edgeproof.data.photographs import folder_of
    from edgeproof.db.info import Info
    from edgeproof.db.tables import field as tables
    from edgeproof.images.decode import open_image
    from edgeproof.images.manifest import Manifest
    from edgeproof.images.photographs import Photographs
    from edgeproof.queries.field import device_of
    from edgeproof.report import field as wording
    from edgeproof.report.pictures import as_base64
    from edgeproof.verdict.field import judge_field
    from edgeproof.verdict.field_schema import FieldReport, Profile
    from edgeproof.version import __version__

    (file,) = job.protocol.production.values()
    photographs = Photographs.model_validate_json(job.input("photographs").read_bytes())
    unreadable = photographs.unreadable | json.loads(job.input("unreadable").read_bytes())
    profile = Profile.model_validate_json(job.artifacts.fetch(file.profile).read_bytes())
    findings = judge_field(_field(job, file, photographs, unreadable), profile, file.classes)
    findings.test_not_sure = file.rates

    manifests = (
        Manifest.read(job.artifacts.fetch(one)) for lessons in file.lessons for one in lessons.manifests
    )
    learned = {item.sha256 for manifest in manifests for item in manifest.images}
    n_learned = sum(item.sha256 in learned for item in photographs.images)
    warnings = [text for role in ("engine", "photographs") for text in job.info(role, Info).warnings]
    folder = folder_of(job.protocol.dataset.path)
    report = FieldReport(
        **dict(findings),
        **file.model_dump(include={"study", "release", "candidate", "sha256", "runtime"}),
        edgeproof_version=__version__,
        run_id=job.run_id,
        photographs=str(job.protocol.dataset.path),
        folder=str(folder),
        file_run_id=file.run_id,
        device=device_of(job.db, job.inputs["answers"].result_id),
        headline=wording.headline(findings),
        reason=wording.reason(findings),
        notes=[*warnings, *wording.notes(findings, profile, unreadable, n_learned)],
        unreadable=unreadable,
    )
    job.log(report.headline)

    shown = {one.path for one in (*report.to_label, *report.mistakes)}.union(
        *(s.examples for s in report.shifts)
    )
    thumbnails = {}
    for item in photographs.images:
        if item.path in shown:
            with suppress(EdgeproofError):
                thumbnails[item.path] = as_base64(open_image(folder, item))
    parts = [
        {"position": at, "part": part.column, "value": part.name, "top1": part.top1.value}
        | part.model_dump(include={"n_images", "test_top1", "clearly_worse"})
        | {f"change_{end}": part.change and getattr(part.change, end) for end in ("low", "high")}
        for at, part in enumerate([*report.classes, *report.slices])
    ]
    return Output(
        files={"report": report.model_dump_json().encode(), "thumbnails": json.dumps(thumbnails).encode()},
        rows={
            tables.field_score: [report.model_dump(include=set(tables.field_score.c.keys()))],
            tables.field_part: parts,
        },
    )


def _field(job: Job, file: ShippedFile, photographs: Photographs, unreadable: dict[str, str]) -> Field:
    import numpy as np

    from edgeproof.stats.units import units_of
    from edgeproof.verdict.field import Field

    rows = [at for at, item in enumerate(photographs.images) if item.path not in unreadable]
    images = [photographs.images[row] for row in rows]
    with np.load(job.input("answers")) as answers:
        return Field(
            paths=[item.path for item in images],
            labels=np.array([item.label for item in images], object),
            predicted=np.array(file.classes, object)[answers["predicted"]],
            confidence=answers["confidence"],
            looks=np.load(job.input("looks")),
            units=units_of([item.sha256 for item in images], [photographs.groups[row] for row in rows]),
            slices={name: np.array(cells, object)[rows] for name, cells in photographs.slices.items()},
            answered=answers.get("answered"),
        )


STAGE = StageKind(
    name="field_report",
    version=1,
    scope=(),
    work=_work,
    inputs=_inputs,
    reusable=False,
    closing=True,
    kept_for_history=True,
)
