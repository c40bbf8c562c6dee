"""explanation: what the shipped file looks at, whether those maps are true, and what breaks it."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from edgeproof.db import runs
from edgeproof.db.info import Info
from edgeproof.explain.remedy import hardened_study
from edgeproof.explain.schema import Explanation
from edgeproof.images.manifest import Photographs
from edgeproof.report.explanation_rows import explanation_rows
from edgeproof.report.pictures import as_base64
from edgeproof.study.model_file import ModelFile
from edgeproof.study.pixels import sides
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.tasks.build import place_of
from edgeproof.tasks.job import Job
from edgeproof.tasks.pack import FIELD
from edgeproof.tasks.stage import Input, Output, Place, StageKind
from edgeproof.version import __version__

if TYPE_CHECKING:
    from edgeproof.explain.robustness import Scorer


def _inputs(protocol: ResolvedStudy, _: Place) -> dict[str, Input]:
    file = protocol.field_file
    place = place_of(file, FIELD)
    inputs = {
        "photographs": Input("photographs", place, FIELD),
        "images": Input("pack", place, "pack"),
        "engine": Input("build", place, "engine"),
        "stressed": Input("stress", place, "logits"),
        "maps": Input("class_maps", place, "maps"),
        "checks": Input("check_maps", place, "outputs"),
    }
    if file.fp32_graph and file.fp32_graph != file.graph and file.precision != "fp32":
        inputs["fp32"] = Input("stress", replace(place, precision="fp32"), "logits")
    if protocol.explained and protocol.explained.masks:
        inputs["masks"] = Input("marks", place, "masks")
    return inputs


def _work(job: Job) -> Output:
    from edgeproof.explain import robustness, truth
    from edgeproof.explain.gallery import MapGallery
    from edgeproof.images.conditions import CONDITIONS, LEVELS, UNCHANGED
    from edgeproof.report import explanation as wording

    file, wanted, pack = job.protocol.field_file, job.protocol.explained, job.pack("images")
    assert wanted
    crops, checks, scorer = list(pack.crops()), dict(np.load(job.input("checks"))), _scorer(job, file)
    logits, maps = checks["logits"], checks.get("occlusion", np.load(job.input("maps")))
    stressed = np.load(job.input("stressed"))
    first = np.arange(stressed.shape[1])
    fp32 = np.load(job.input("fp32")) if "fp32" in job.inputs else None
    limits, levels = robustness.under_conditions(
        scorer.take(first), wanted.requirements.listed, stressed, fp32
    )

    marks = dict(np.load(job.input("masks"))) if "masks" in job.inputs else {}
    rows, marked, survived = marks.get("marked", first[:0]), None, first[:0]
    if len(mapped := rows[rows < len(maps)]):
        marked, survives = truth.on_marks(
            scorer.take(rows), logits[rows], maps[mapped], marks["masks"], checks["painted"]
        )
        survived = rows[survives]
    masks = dict(zip(rows.tolist(), marks.get("masks", ()), strict=True))
    gallery = MapGallery(scorer, [image.path for image in pack.images], crops, logits, maps, masks)

    is_occlusion, short_side = "occlusion" in checks, min(sides(file.preprocessing.resize))
    found = Explanation(
        **file.model_dump(
            include={"study", "release", "candidate", "seed", "sha256", "precision", "runtime"}
        ),
        edgeproof_version=__version__,
        run_id=job.run_id,
        file_run_id=file.run_id,
        device=job.inputs["stressed"].device,
        maps_device=job.inputs["checks" if is_occlusion else "maps"].device,
        photographs=None if wanted.on_validation else str(job.protocol.dataset.path),
        inspects=bool(scorer.good),
        n_images=len(crops),
        n_mapped=len(maps),
        n_stressed=len(first),
        frame_scale=np.mean(file.frame_sizes.short_side) / short_side if file.frame_sizes else 1,
        method="occlusion" if is_occlusion else "class_activation",
        deletion=truth.deletion(logits[checks["deleted"]], checks["covered"], scorer.good),
        pointing=marked and marked.near,
        marked=marked,
        classes=gallery.classes(),
        survivors=gallery.survivors(survived.tolist()),
        limits=limits,
        conditions=levels,
        ranges=robustness.ranges(levels, crops[: len(first)]),
    )
    # The pack warns of frames unlike the dataset's, which says nothing of that dataset's own images.
    roles = ["photographs", *["images"] * (not wanted.on_validation), "engine", *["masks"] * bool(marks)]
    wording.put_in_words(found, [text for role in roles for text in job.info(role, Info).warnings])
    _suggest_a_study(job, file, found)
    job.log(found.headline)

    pictures = gallery.pictures | {f"{UNCHANGED}/0": crops[0]}
    for name, level in LEVELS:
        (pictures[f"{name}/{level:g}"],) = CONDITIONS[name].applied(crops[:1], level)
    encoded = {key: as_base64(Image.fromarray(pixels)) for key, pixels in pictures.items()}
    files = {"explanation": found.model_dump_json().encode(), "pictures": json.dumps(encoded).encode()}
    return Output(files=files, rows=explanation_rows(found))


def _scorer(job: Job, file: ModelFile) -> Scorer:
    from edgeproof.explain.robustness import Scorer
    from edgeproof.stats.units import units_of

    drawn, images = (
        Photographs.model_validate_json(job.input("photographs").read_bytes()),
        job.pack("images").images,
    )
    groups = {item.path: group for item, group in zip(drawn.images, drawn.groups, strict=True)}
    columns = {name: column for column, name in enumerate(file.classes)}
    labels = np.array([columns[image.label] for image in images]) if images[0].label in columns else None
    return Scorer(file.classes, file.rule, labels, units_of([groups[image.path] for image in images]))


def _suggest_a_study(job: Job, file: ModelFile, found: Explanation) -> None:
    """It needs the file's own run, and a network that can be trained."""

    if file.lessons and (weak := [found.name for found in found.ranges if found.is_weak]):
        made_by = ResolvedStudy.model_validate(runs.read(job.db, file.run_id).protocol)
        found.next_study = hardened_study(made_by, file, weak)


STAGE = StageKind(
    version=1,
    work=_work,
    inputs=_inputs,
    reusable=False,
    closing=True,
    kept_for_history=True,
)
