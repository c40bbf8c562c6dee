"""Promoting a file, and what a study's later runs take from the file in production."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from edgeproof.db import releases, runs
from edgeproof.db.connect import Database
from edgeproof.db.store import Store
from edgeproof.errors import InputError
from edgeproof.report import words
from edgeproof.report.production import moved_warning
from edgeproof.study.folds import further_folds, in_fold
from edgeproof.study.model import Model, Weights
from edgeproof.study.model_file import PRODUCTION, ModelFile
from edgeproof.study.resolved import ResolvedStudy
from edgeproof.study.schema import Study
from edgeproof.system.scratch import scratch_folder
from edgeproof.verdict.production import moved_outputs
from edgeproof.verdict.schema import Decision


def release(db: Database, file: ModelFile, recommended: bool) -> tuple[ModelFile, ModelFile | None]:
    """The file as it is now in production, and the release before. They are equal if nothing has changed."""
    model, config, target, precision = file.candidate.split("/")
    place = {"model": model, "config": config, "seed": file.seed}
    # With these, `export` can make the file in another precision or for another application.
    folds = further_folds(runs.read(db, file.run_id).protocol["dataset"].get("folds"))
    also_keep = [
        *(
            runs.artifact(db, file.run_id, "export", "onnx", model=model, config=in_fold(config, n))
            for n in folds
        ),
        runs.artifact(db, file.run_id, "export", "onnx", **place),
        runs.artifact(db, file.run_id, "build", "engine", target=target, precision=precision, **place),
    ]
    with db.write() as connection:
        before = releases.in_production(connection, file.study).get(file.target)
        if before and before.identity == file.identity:
            return before, before
        return releases.add(connection, file, recommended, filter(None, also_keep)), before


def promotion_warnings(file: ModelFile, before: ModelFile | None, decision: Decision) -> Iterator[str]:
    if decision.candidate != file.candidate:
        yield f"Run {file.run_id} did not recommend this file. Its verdict: {decision.headline}"
    moves = moved_outputs(before.classes, file.classes) if before else []
    if moved := [move for move in moves if move.now is not None or move.before < len(file.classes)]:
        yield f"WARNING. {moved_warning(moved)}"
    if lost := [move.name for move in moves if move not in moved]:
        yield f"It has fewer outputs than the file that it replaces: it does not know {words.listed(lost)}."
    if before and before.preprocessing != file.preprocessing:
        yield f"It needs other preprocessing than the file that it replaces: {file.preprocessing.describe()}."
    if before and before.camera != file.camera:
        yield "It reads frames by other camera settings than the file that it replaces: see its camera.json."


def with_miniatures(
    db: Database, file: ModelFile, progress: Callable[[float, str], None]
) -> tuple[ModelFile, str | None]:
    """The file with small pictures of its training images, and a warning if some could not be made."""
    from edgeproof.data import miniatures
    from edgeproof.data.readers import image_folder
    from edgeproof.images.manifest import Manifest

    store, (own, *inherited) = Store(db), file.lessons
    images = [item for sha256 in own.manifests for item in Manifest.read(store.fetch(sha256)).images]
    if own.miniatures or not images:
        return file, None
    path = ResolvedStudy.model_validate(runs.read(db, file.run_id).protocol).dataset.path
    meaning = "Should one come back as a test image, it is recognized only if its bytes are the same."
    if len(images) > miniatures.MOST_IMAGES:
        return file, f"There are too many training images to keep a miniature of each. {meaning}"
    with scratch_folder() as scratch:
        lost = miniatures.write(scratch / "zip", image_folder(path), images, progress)
        if lost < len({item.sha256 for item in images}):
            own = own.model_copy(update={"miniatures": store.put(scratch / "zip")})
    warning = f"{lost:,} of its training images are no longer in {path}, as this machine sees it. {meaning}"
    return file.model_copy(update={"lessons": [own, *inherited]}), warning if lost else None


def in_production(db: Database, study: Study) -> dict[str, ModelFile]:
    """By target, in the study's order. A release on a target that the study has lost comes last."""
    with db.read() as connection:
        files = releases.in_production(connection, study.name)
    return {target.name: files[target.name] for target in study.targets if target.name in files} | files


def after_release(study: Study, production: Mapping[str, ModelFile], found: Sequence[str]) -> Study:
    """Production is the baseline, and its outputs keep their numbers, unless the study says otherwise."""
    if not production:
        return study
    # The classes `found` are listed too, or a new one that resembles one that has gone would be refused.
    names = [*study.dataset.classes, *next(iter(production.values())).classes, *found]
    dataset = study.dataset.model_copy(update={"classes": list(dict.fromkeys(names))})
    return study.model_copy(update={"dataset": dataset, "baseline": study.baseline or PRODUCTION})


def is_warm(model: Model) -> bool:
    return model.weights.strip().lower() == PRODUCTION


def warm_weights(model: Model, study: Study, production: Mapping[str, ModelFile]) -> Weights:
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
