"""What a bundle says of how its file was made, so that someone else can make it again."""

from typing import Any

from pydantic import BaseModel
from sqlalchemy import text

from edgeproof.bundle import privacy
from edgeproof.bundle.shipment import Shipment
from edgeproof.data.readers.listing import SPLITS
from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.db.tables.training import TrainingInfo
from edgeproof.queries.evidence import load_manifest
from edgeproof.queries.verdicts import require_verdict
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.writer import plain_study, study_text

STUDY, IMAGES, ENVIRONMENT = "study.yaml", "images.csv", "environment.json"
_HEADING = (
    "The study of this bundle's file alone. To make the file again: edgeproof repeat BUNDLE DATASET\n"
    f"Or copy this file and {IMAGES} into the dataset's folder, and run it there."
)
_SETTLED_BY_THE_LIST = {"masks", "every", "subfolders", "labels_from", "min_val_images", "block_size"}


class Origin(BaseModel):
    """What shapes a file besides its study and its images."""

    libraries: dict[str, str]
    devices: list[str]
    threads: int | None
    weights_sha256: str | None  # of those that training started from
    frame_aspect: float | None  # as measured on the dataset; it sets the shape of the input
    epochs: float  # passes over the training images
    by_the_clock: bool


def origin_of(db: Database, shipment: Shipment) -> tuple[str, list[dict[str, Any]], Origin]:
    """The text of a study of this file alone, a row for each of its images, and the rest."""
    adapted, (model, config, target, precision) = shipment.evidence.protocol.adapted, shipment.key
    run_id = adapted.run_id if adapted else shipment.evidence.run_id
    protocol = ResolvedStudy.model_validate(runs.read(db, run_id).protocol)
    manifests = {split: found for split in SPLITS if (found := load_manifest(db, run_id, split))}
    with db.read() as connection:
        query = text('SELECT path, "group" FROM images WHERE run_id = :run_id')
        groups = {row.path: row.group for row in connection.execute(query, {"run_id": run_id})}
    images = [
        item.model_dump() | {"split": split, "group": groups.get(item.path) or ""}
        for split, manifest in manifests.items()
        for item in manifest.images
    ]

    pairs = [*protocol.built_on(model, config), (model, config)]
    trainings = [
        TrainingInfo(**runs.info(db, run_id, "fine_tune", model=name, config=used, seed=shipment.seed) or {})
        for name, used in pairs
    ]
    environments = [*require_verdict(db, run_id).environments, *shipment.verdict.environments]
    origin = Origin(
        libraries={name: version for used in environments for name, version in used.libraries.items()},
        devices=sorted({used.device for used in environments if used.device}),
        threads=trainings[-1].threads,
        weights_sha256=trainings[-1].weights_sha256,
        frame_aspect=protocol.weights[model].frame_aspect,
        epochs=sum(training.epochs for training in trainings),
        by_the_clock=any(protocol.config(used).minutes for _, used in pairs),
    )

    keys = plain_study(protocol, model, config)
    keys.pop("pool", None)
    device = protocol.target(target).model_dump(mode="json", exclude_defaults=True, exclude={"ssh", "pool"})
    keys |= {
        "dataset": listed_dataset(protocol) | {"classes": manifests["test"].classes},
        "seeds": [shipment.seed],
        "targets": [device | {"precisions": [precision]}],
        "limits": keys.get("limits", {}) | {"training_threads": origin.threads or "auto"},
    }
    return study_text(privacy.without_paths(keys), _HEADING), images, origin


def listed_dataset(protocol: ResolvedStudy) -> dict[str, Any]:
    """The keys under which images.csv gives the same splits and folds as the dataset did."""
    keys = {key: v for key, v in protocol.study_keys()["dataset"].items() if key not in _SETTLED_BY_THE_LIST}
    if protocol.dataset.split_by != "copies":  # its blocks are the list's groups
        keys["split_by"] = "group"
    if protocol.dataset.folds and protocol.spares_validation:
        # Any minimum keeps the validation images out of the folds' tests. The old one could move more images.
        keys["min_val_images"] = 1
    return keys | {"path": IMAGES, "val_fraction": 0}
