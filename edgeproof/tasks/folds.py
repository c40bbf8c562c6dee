"""folds: the manifests of each fold of a cross-validation but the first, which is the audit's."""

import json

from edgeproof.data.folds import Splits, further_splits
from edgeproof.db.tables.audit import AuditInfo
from edgeproof.errors import InputError
from edgeproof.images.manifest import Manifest
from edgeproof.study.folds import further_folds, in_fold, split_fold
from edgeproof.tasks.job import Job
from edgeproof.tasks.stage import Input, Output, Place, StageKind

SPLITS = ("train", "val", "test")


def redirected(needed: Input, place: Place) -> Input:
    """A stage of a fold reads that fold's splits wherever its kind asks for the audit's."""
    fold = split_fold(place.config)[1]
    if fold and needed.kind == "audit" and needed.output in SPLITS:
        return Input("folds", Place(), in_fold(needed.output, fold), needed.keyed)
    return needed


def _work(job: Job) -> Output:
    dataset, manifests = job.protocol.dataset, [Manifest.read(job.input(split)) for split in SPLITS]
    first, units = (
        Splits(*(manifest.images for manifest in manifests)),
        json.loads(job.input("units").read_bytes()),
    )
    spares = job.protocol.spares_validation
    folds = further_splits(first, units, dataset.folds or 0, dataset.split_seed, spares)
    files = {}
    for fold, splits in zip(further_folds(dataset.folds), folds, strict=True):
        if not splits.test or not splits.train:
            raise InputError(f"The dataset has too few parts for {dataset.folds} folds. Ask for fewer.")
        for split, manifest, images in zip(SPLITS, manifests, splits, strict=True):
            files[in_fold(split, fold)] = (
                manifest.model_copy(update={"images": images}).model_dump_json().encode()
            )
    return Output(files=files, info=job.info("train", AuditInfo).model_copy(update={"warnings": []}))


STAGE = StageKind(
    version=4,
    work=_work,
    inputs=lambda protocol, place: {name: Input("audit", place, name) for name in (*SPLITS, "units")},
    params=lambda protocol, place: {
        "folds": protocol.dataset.folds,
        "seed": protocol.dataset.split_seed,
        "spares_validation": protocol.spares_validation,
    },
    kept_for_history=True,
)
