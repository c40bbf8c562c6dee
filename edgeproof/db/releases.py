"""The history of what was promoted. For each study and target, the newest release is in production."""

from collections.abc import Iterable

from sqlalchemy import Connection, insert, select

from edgeproof.db.connect import now
from edgeproof.db.tables.core import blob
from edgeproof.db.tables.release import release, released_blob
from edgeproof.errors import InputError
from edgeproof.study.model_file import ModelFile


def history(connection: Connection, study: str) -> list[ModelFile]:
    """Of every target, the oldest first."""
    query = select(release.c.file).where(release.c.study == study).order_by(release.c.number)
    return [ModelFile.model_validate(file) for file in connection.scalars(query)]


def in_production(connection: Connection, study: str) -> dict[str, ModelFile]:
    """By target."""
    return {file.target: file for file in history(connection, study)}


def add(connection: Connection, file: ModelFile, recommended: bool, also_keep: Iterable[str]) -> ModelFile:
    """Returns the file with its release's number."""
    # Until this transaction ends, `gc` sees no use for the files that the promotion has just stored.
    own = {
        file.sha256,
        file.engine,
        file.graph,
        file.profile,
        *(images.miniatures for images in file.lessons),
    }
    if connection.scalar(select(blob.c.sha256).where(blob.c.sha256.in_(own), blob.c.state == "freed")):
        raise InputError(
            f"`edgeproof gc` has freed a part of run {file.run_id}'s file, so nothing was promoted. "
            "Wait until it ends and promote again. If this happens again, run the study first."
        )
    current = in_production(connection, file.study).get(file.target)
    file = file.model_copy(update={"release": (current.release or 0) + 1 if current else 1})
    connection.execute(
        insert(release).values(
            **file.model_dump(include=set(release.c.keys())),
            number=file.release,
            n_classes=len(file.classes),
            recommended=recommended,
            promoted_at=now(connection),
            file=file.model_dump(mode="json"),
        )
    )
    needed = file.artifacts.union(also_keep)
    needed -= set(
        connection.scalars(select(released_blob.c.sha256).where(released_blob.c.sha256.in_(needed)))
    )
    if needed:
        connection.execute(insert(released_blob), [{"sha256": sha256} for sha256 in needed])
    return file
