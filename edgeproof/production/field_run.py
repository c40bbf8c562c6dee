"""The run that scores field photographs: its study, and reading back what it found."""

from pathlib import Path

from edgeproof.db.connect import Database
from edgeproof.errors import InputError
from edgeproof.production.field_schema import FieldReport
from edgeproof.queries.stored import load_json
from edgeproof.study.dataset import Dataset
from edgeproof.study.model_file import ModelFile
from edgeproof.study.requirements import Requirements
from edgeproof.study.resolved import ResolvedStudy


def field_protocol(
    file: ModelFile, made_by: ResolvedStudy, photographs: Path, *, here: bool, every: int | None = None
) -> ResolvedStudy:
    """`here` says that this machine reads the photographs. Otherwise the study's own pool does."""
    from edgeproof.data.photographs import list_photographs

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
        "name": f"{file.study[:58]}.field",
        "dataset": Dataset(path=photographs.absolute(), every=every),
        "targets": [target],
        "pool": None if here else made_by.pool,
        "baseline": None,
        "search": None,
        "requirements": Requirements(),
        "production": {file.target: file},
        "scores_the_field": True,
        "adapted": None,
    }
    return made_by.model_copy(update=changes)


def load_field_report(db: Database, run_id: int) -> FieldReport | None:
    """None for a study's run, and until the last stage has finished."""
    stored = load_json(db, run_id, "field_report", "report")
    return FieldReport.model_validate(stored) if stored else None
