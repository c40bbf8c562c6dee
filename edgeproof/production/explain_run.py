"""The run that explains a shipped file. It is a run of `score`, with other stages after the pack."""

import math
from pathlib import Path

from edgeproof.data.readers import image_folder
from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.errors import InputError
from edgeproof.production.field_run import field_protocol
from edgeproof.production.files import find_file, is_bundle
from edgeproof.queries.evidence import load_manifest
from edgeproof.queries.verdicts import load_verdict
from edgeproof.study.explained import Explained
from edgeproof.study.model_file import ModelFile
from edgeproof.study.resolved import ResolvedStudy

IMAGES = 300
STRESSED_PIXELS = 120 * 224 * 224
"""Each stressed image is run 22 times, so a large input gets fewer of them, down to a third of `IMAGES`."""


def file_to_explain(
    db: Database, source: str, target: str | None = None, candidate: str | None = None
) -> tuple[ModelFile, ResolvedStudy]:
    """The file that ships or, where a run recommends none, the one that came nearest."""
    try:
        return find_file(db, source, target, candidate)
    except InputError:
        verdict = None if candidate or is_bundle(source) else load_verdict(db, runs.find(db, source).run_id)
        own = next((own for own in (verdict.targets if verdict else ()) if target in (None, own.name)), None)
        if not (own and own.candidates) or own.recommended:
            raise
        return find_file(db, source, target, own.decision.nearest or own.candidates[0].name)


def explain_protocol(
    db: Database,
    file: ModelFile,
    made_by: ResolvedStudy,
    photographs: Path | None,
    images: int | None = None,
    masks: Path | None = None,
) -> ResolvedStudy:
    """Without `photographs`, the file's validation images."""
    if images is not None and images < 1:
        raise InputError(f"--images is {images}. Write how many images to look at, such as {IMAGES}.")
    affordable = max(IMAGES // 3, STRESSED_PIXELS // math.prod(file.preprocessing.shape))
    wanted = Explained(
        n_images=images or IMAGES,
        n_stressed=images or min(IMAGES, affordable),
        on_validation=photographs is None,
        requirements=made_by.requirements,
        masks=masks and masks.absolute(),
    )
    if file.lessons:  # Its run is in this database.
        dataset = ResolvedStudy.model_validate(runs.read(db, file.run_id).protocol).dataset
        splits = {split: runs.artifact(db, file.run_id, "audit", split) for split in ("train", "val", "test")}
        wanted.manifests = {split: sha256 for split, sha256 in splits.items() if sha256}
        wanted.units = runs.artifact(db, file.run_id, "audit", "units")
        wanted.image_folder = image_folder(dataset.path) if dataset.path.exists() else None
        wanted.masks = wanted.masks or dataset.masks
    if wanted.masks and not wanted.masks.is_dir():
        raise InputError(f"The masks' folder {wanted.masks} does not exist. Name it with --masks.")
    if photographs is None:
        validation = load_manifest(db, file.run_id, "val") if wanted.image_folder else None
        if not (validation and validation.images):
            why = "has no validation images" if validation else "was made from images that are not here"
            raise InputError(f"The file, {file.name}, {why}. Name some: edgeproof explain RUN DIR")
    source = photographs or wanted.image_folder
    assert source
    changes = {"name": f"{file.study[:56]}.explain", "pool": None, "explained": wanted}
    return field_protocol(file, made_by, source, here=photographs is not None).model_copy(update=changes)
