"""What a new run takes from the file in production: its class order, its checkpoint, or the file itself."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from edgeproof.db import releases, runs
from edgeproof.db.connect import Database
from edgeproof.errors import InputError
from edgeproof.study.model import Model, Weights
from edgeproof.study.release import PRODUCTION, ShippedFile
from edgeproof.study.requirements import Requirements
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.schema import Study


def in_production(db: Database, study: Study) -> dict[str, ShippedFile]:
    """By target, in the study's order. A release on a target that the study has lost comes last."""
    with db.read() as connection:
        files = releases.in_production(connection, study.name)
    return {target.name: files[target.name] for target in study.targets if target.name in files} | files


def with_pinned_classes(study: Study, production: Mapping[str, ShippedFile], found: Sequence[str]) -> Study:
    """Production's outputs keep their numbers, unless the study's own `dataset.classes` moves them."""
    if not production:
        return study
    # The classes `found` are listed too, or a new one that resembles one that has gone would be refused.
    names = [*study.dataset.classes, *next(iter(production.values())).classes, *found]
    dataset = study.dataset.model_copy(update={"classes": list(dict.fromkeys(names))})
    return study.model_copy(update={"dataset": dataset})


def is_warm(model: Model) -> bool:
    return model.weights.strip().lower() == PRODUCTION


def warm_weights(model: Model, study: Study, production: Mapping[str, ShippedFile]) -> Weights:
    file = next(iter(production.values()), None)
    if model.checkpoint or not model.pretrained:
        raise InputError('"production" brings its own weights. Remove `checkpoint` and `pretrained`.')
    if file is None:
        raise InputError(
            f"Nothing of {study.name} is in production yet, so there is no checkpoint to start from. "
            "Run the study with other weights first, then `edgeproof promote` it."
        )
    if not (file.checkpoint and file.weights):
        raise InputError(
            f"{file.name} was an ONNX file, which cannot be trained further. Name other weights."
        )
    changes = {
        "name": f"production ({file.name})",
        "origin": "production",
        "sha256": file.checkpoint,
        "labels": file.classes,
        "n_outputs": len(file.classes),
        "preprocessing": file.preprocessing,
        "sizes": "any" if file.weights.sizes == "any" else "fixed",
    }
    return file.weights.model_copy(
        update=changes | dict.fromkeys(("source", "published_top1", "published_top5"))
    )


def is_bundle(source: str) -> bool:
    return "/" in source or Path(source, "metrics.json").is_file()


def find_file(
    db: Database, source: str, target: str | None, candidate: str | None
) -> tuple[ShippedFile, ResolvedStudy]:
    """`source` is a run's id, a bundle, or a study's name: its production, or else its latest run."""
    from edgeproof.queries.bundles import read_bundle
    from edgeproof.queries.shipped import shipped_file, target_of

    if is_bundle(source):
        if target or candidate:
            raise InputError("A bundle holds one file. Leave out --target and --candidate.")
        return read_bundle(db, Path(source))
    try:
        run = runs.find(db, source)
    except InputError:
        if not Path(source).is_dir():
            raise
        return read_bundle(db, Path(source))  # which says what the folder lacks
    with db.read() as connection:
        production = releases.in_production(connection, run.study) if str(run.run_id) != source else {}
    protocol = ResolvedStudy.model_validate(run.protocol)
    if not candidate and (file := production.get(target_of(protocol, target))):
        made_by = ResolvedStudy.model_validate(runs.read(db, file.run_id).protocol)
        return file, _on_todays_machines(made_by, protocol, file.target)
    return shipped_file(db, run, target, candidate), protocol


def _on_todays_machines(made_by: ResolvedStudy, latest: ResolvedStudy, name: str) -> ResolvedStudy:
    """A board may have a new address or pool since the release. The study's latest run knows it."""
    then, today = made_by.target(name), latest.target(name)
    if then.runtime != today.runtime:
        return made_by
    target = then.model_copy(update={"ssh": today.ssh, "pool": today.pool})
    return made_by.model_copy(update={"targets": [target], "pool": latest.pool})


def field_protocol(
    file: ShippedFile, made_by: ResolvedStudy, photographs: Path, *, here: bool, every: int | None = None
) -> ResolvedStudy:
    """`here` says that this machine reads the photographs. Otherwise the study's own pool does."""
    from edgeproof.data.photographs import list_photographs
    from edgeproof.study.dataset import Dataset

    if every is not None and every < 1:
        raise InputError(f"--every is {every}. Write 1 for every frame of a video, or 10 for every tenth.")
    if here:
        list_photographs(photographs, file.classes)  # a mistake should show before any stage starts
    target = made_by.target(file.target)
    if file.engine is None:  # a bundle's ONNX file needs none of the machines that made it
        target = target.model_copy(update={"pool": None, "ssh": None})
    elif target.runtime != "onnxruntime" and not (target.pool or target.ssh):
        target = target.model_copy(update={"pool": made_by.pool})  # that is where its engine was built
    changes = {
        "name": field_study(file.study),
        "dataset": Dataset(path=photographs.absolute(), every=every),
        "targets": [target],
        "pool": None if here else made_by.pool,
        "baseline": None,
        "search": None,
        "requirements": Requirements(),
        "production": {file.target: file},
        "scores_the_field": True,
    }
    return made_by.model_copy(update=changes)


def field_study(study: str) -> str:
    """The name under which a study's scoring runs form a history of their own."""
    return f"{study[:58]}.field"
