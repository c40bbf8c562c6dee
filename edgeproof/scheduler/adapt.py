"""`export --application` for a run that had none, or another: a new run that judges its one file again."""

from sqlalchemy import select

from edgeproof.db import runs
from edgeproof.db.connect import Database
from edgeproof.db.tables.core import stage
from edgeproof.db.tables.training import export
from edgeproof.errors import InputError
from edgeproof.queries.evidence import load_manifest
from edgeproof.scheduler.freeze import check_dataset
from edgeproof.study.application import NO_OPENCV, Adapted, ApplicationName, has_opencv
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.verdict.evidence import Evidence, Key


def adapted_protocol(
    db: Database, evidence: Evidence, key: Key, seed: int, name: ApplicationName
) -> ResolvedStudy:
    """That candidate's seed alone, from its stored graph, with the same target and requirements."""
    protocol, place = evidence.protocol, {"model": key.model, "config": key.config, "seed": seed}
    if not has_opencv():
        raise InputError(NO_OPENCV)
    check_dataset(protocol, f"Run {evidence.run_id}'s images are needed to score it again")
    error = (
        select(export.c.logit_error)
        .join(stage, stage.c.result_id == export.c.result_id)
        .where(
            stage.c.run_id == evidence.run_id, *(stage.c[field] == value for field, value in place.items())
        )
    )
    earlier = protocol.adapted
    with db.read() as connection:
        adapted = Adapted(
            run_id=earlier.run_id if earlier else evidence.run_id,
            graph=str(runs.artifact(db, evidence.run_id, "export", "onnx", **place)),
            logit_error=connection.execute(error).scalar_one(),
            rivals=earlier.rivals if earlier else len(evidence.on(key.target)),
        )
    study = runs.read(db, adapted.run_id).study
    needs_fp32 = protocol.requirements.fp32_kept is not None
    precisions = list(dict.fromkeys(["fp32"] * needs_fp32 + [key.precision]))
    changes = {
        "name": f"{study[: 63 - len(name)]}.{name}",
        "application": name,
        "adapted": adapted,
        "search": None,
        "configs": list(
            {config.name: config for config in (*protocol.configs, *protocol.added_configs)}.values()
        ),
        "added_configs": [],
        "only": [f"{key.model}/{key.config}"],
        "seeds": [seed],
        "targets": [protocol.target(key.target).model_copy(update={"precisions": precisions})],
        "requirements": protocol.requirements.model_copy(update={"judge": "file"}),
        "baseline": protocol.baseline if protocol.baseline_is_production else None,
    }
    return protocol.model_copy(update=changes)


def dataset_warnings(db: Database, trained_in: int, adapted_in: int) -> list[str]:
    """The new run audited the dataset afresh. Raises InputError if it tested on training images."""

    def hashes(run_id: int, *splits: str) -> set[str]:
        manifests = filter(None, (load_manifest(db, run_id, split) for split in splits))
        return {item.sha256 for manifest in manifests for item in manifest.images}

    before, now = hashes(trained_in, "test"), hashes(adapted_in, "test")
    if learned := (now - before) & hashes(trained_in, "train", "val"):
        raise InputError(
            f"The dataset has changed since run {trained_in}: {len(learned)} of its training images are now "
            f"test images, so the scores of run {adapted_in} are too high. "
            "Set `application` in the study, and run it."
        )
    changed = f"The test images have changed since run {trained_in}, which moves the scores too."
    return [changed] if now != before else []
