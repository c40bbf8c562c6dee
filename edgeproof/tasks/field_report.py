"""field_report: how the shipped file did on the photographs, and whether they have drifted."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlalchemy import Table

from edgeproof.data.photographs import folder_of
from edgeproof.db.info import Info
from edgeproof.db.tables import field as tables
from edgeproof.images.appearance import appearance
from edgeproof.images.manifest import Manifest, Photographs
from edgeproof.metrics.figures import Figure
from edgeproof.report.pictures import make_thumbnails
from edgeproof.stats.scores import predict
from edgeproof.study.model_file import ModelFile, Profile
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks.build import place_of
from edgeproof.tasks.job import Job
from edgeproof.tasks.pack import FIELD
from edgeproof.tasks.stage import Input, Output, Place, StageKind
from edgeproof.version import __version__

if TYPE_CHECKING:
    from edgeproof.production.field import Field
    from edgeproof.production.field_schema import FieldReport


def _inputs(protocol: ResolvedStudy, _: Place) -> dict[str, Input]:
    place = place_of(protocol.field_file, FIELD)
    return {
        "photographs": Input("photographs", place, FIELD),
        "engine": Input("build", place, "engine"),
        "logits": Input("predict", place, "logits"),
        **{name: Input("pack", place, name) for name in ("pack", "unreadable")},
    }


def _work(job: Job) -> Output:
    from edgeproof.production import field_page
    from edgeproof.production.field import judge_field
    from edgeproof.production.field_schema import FieldReport

    file, fetch = job.protocol.field_file, job.artifacts.fetch
    photographs = Photographs.model_validate_json(job.input("photographs").read_bytes())
    unreadable = photographs.unreadable | json.loads(job.input("unreadable").read_bytes())
    profile = Profile.model_validate_json(fetch(str(file.profile)).read_bytes())
    field, good = _field(job, file, photographs, unreadable), file.rule.good if file.rule else []
    findings = judge_field(field, profile, file.classes, [file.classes[column] for column in good])
    findings.test_not_sure = None if field.picked else file.rates
    moved = [
        (shift.measure, shift.field / shift.test) for shift in findings.shifts if shift.drifted and shift.test
    ]
    left = [own for own in file.ranges if any(own.is_left(*shift) for shift in moved)]
    findings.out_of_range = [own.name for own in left]

    manifests = (Manifest.read(fetch(sha256)) for images in file.lessons for sha256 in images.manifests)
    learned = {item.sha256 for manifest in manifests for item in manifest.images}
    n_learned = sum(item.sha256 in learned for item in photographs.images)
    warnings = [text for role in ("pack", "engine", "photographs") for text in job.info(role, Info).warnings]
    folder = folder_of(job.protocol.dataset.path)
    report = FieldReport(
        **dict(findings),
        **file.model_dump(include={"study", "release", "candidate", "sha256", "runtime"}),
        edgeproof_version=__version__,
        run_id=job.run_id,
        photographs=str(job.protocol.dataset.path),
        folder=str(folder),
        file_run_id=file.run_id,
        device=job.inputs["logits"].device,
        headline=field_page.headline(findings),
        reason=field_page.reason(findings, left),
        notes=[*warnings, *field_page.notes(findings, profile, unreadable, n_learned)],
        unreadable=unreadable,
    )
    job.log(report.headline)

    examples = (shift.examples for shift in report.shifts)
    shown = {answer.path for answer in (*report.to_label, *report.mistakes)}.union(*examples)
    thumbnails = make_thumbnails(folder, photographs.images, shown, file.camera)
    files = {"report": report.model_dump_json().encode(), "thumbnails": json.dumps(thumbnails).encode()}
    return Output(files=files, rows=_rows(report, field))


def _field(job: Job, file: ModelFile, photographs: Photographs, unreadable: dict[str, str]) -> Field:
    from edgeproof.metrics.outputs import Outputs
    from edgeproof.production.field import Field
    from edgeproof.stats.units import units_of

    rows = [at for at, item in enumerate(photographs.images) if item.path not in unreadable]
    images, logits = [photographs.images[row] for row in rows], Outputs.read(job.input("logits")).logits
    predicted, confidence, _ = predict(logits, np.zeros(len(logits), np.int64))
    answers, classes = file.rule.apply(logits) if file.rule else None, np.array(file.classes, object)
    return Field(
        paths=[item.path for item in images],
        labels=np.array([item.label for item in images], object),
        predicted=classes[predicted],
        confidence=confidence,
        looks=np.stack([*map(appearance, job.pack("pack").crops())]),
        units=units_of([item.sha256 for item in images], [photographs.groups[row] for row in rows]),
        slices={name: np.array(cells, object)[rows] for name, cells in photographs.slices.items()},
        decisions=answers.decisions if answers else None,
        named=classes[answers.named] if answers else None,
        picked=photographs.picked,
    )


def _rows(report: FieldReport, field: Field) -> dict[Table, Any]:
    parts = [
        {"position": at, "part": part.column, "value": part.name, "top1": part.top1.value}
        | part.model_dump(include={"n_images", "test_top1", "clearly_worse"})
        | {f"change_{end}": part.change and getattr(part.change, end) for end in ("low", "high")}
        for at, part in enumerate([*report.classes, *report.slices])
    ]
    rates = {name: getattr(report.not_sure, name, None) for name in ("missed", "false_rejects", "answered")}
    return {
        tables.field_score: [report.model_dump(include=set(tables.field_score.c.keys())) | rates],
        tables.field_part: parts,
        tables.field_measure: [
            dict.fromkeys(set(tables.field_measure.c.keys()) - {"result_id"}) | {"position": at} | row
            for at, row in enumerate(_measures(report))
        ],
        tables.field_prediction: (field.answer(at).model_dump() for at in range(len(field.paths))),
    }


def _measures(report: FieldReport) -> Iterator[dict[str, Any]]:
    def ends(column: str, figure: Figure | None) -> dict[str, float]:
        names = column, f"{column}_low", f"{column}_high"
        return dict(zip(names, (figure.value, figure.low, figure.high), strict=True)) if figure else {}

    if report.top1 is not None:
        row = {"kind": "rate", "measure": "top1", "test": report.test_top1, "flagged": report.clearly_worse}
        top1 = {"field": report.top1, "field_low": report.top1_low, "field_high": report.top1_high}
        yield row | top1 | ends("change", report.change)
    for rate in report.rates:
        row = {"kind": "rate", "measure": rate.metric, "test": rate.test, "flagged": rate.clearly_worse}
        yield row | ends("field", rate.field) | ends("change", rate.change)
    for decision, share in report.decisions.items():
        yield {"kind": "decision", "measure": decision, "field": share, "flagged": False}
    for shift in report.shifts:
        row = {"kind": "drift", "class_name": shift.name, "change": shift.distance, "flagged": shift.drifted}
        yield row | shift.model_dump(include={"measure", "test", "field"}) | {"change_high": shift.at_most}


STAGE = StageKind(
    version=2,
    work=_work,
    inputs=_inputs,
    reusable=False,
    closing=True,
    kept_for_history=True,
)
